"""The values of a grown tree's leaves, and the tree as the model's nodes."""

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.gradients import fill_block, weights_at
from sapwood.engine.boost.grower import bound_children
from sapwood.engine.boost.state import TRAINS, Data, Desk, Objective, Settings
from sapwood.kernels.compile import i64, inline, routine, u64
from sapwood.kernels.simd import interleave, load, splat, store, where
from sapwood.model.nodes import FLAG_BITS, LEAF, MASK, MASK_LEVELS, MISSING_LEFT, POOLED, Trees

G, H, WEIGHT, ROWS = range(4)


@inline
def tally(
    objective: Objective,
    data: Data,
    scores: np.ndarray,
    given: np.ndarray,
    leaves: np.ndarray,
    first_output: int,
    last_role: int,
    start: int,
    stop: int,
    block: np.ndarray,
    out: np.ndarray,
) -> None:
    """Sum g, h, weight and rows by output and leaf, over a stripe's rows with a role up to ``last_role``."""
    spread = block[4:]
    for at in range(0, out.size, 4):
        store(out, at, splat(0.0, 4))
    for row in range(start, stop, BLOCK):
        for k in range(out.shape[0]):
            fill_block(objective, data.y, scores, given, first_output + k, row, block)
            for i in range(0, BLOCK, 8):
                weight, role = weights_at(data, row + i)
                used = (role >= TRAINS) & (role <= last_role)
                g, h = (
                    where(used, load(block, i, 8) * weight, 0.0),
                    where(used, load(block, BLOCK + i, 8) * weight, 0.0),
                )
                weight, one = where(used, weight, 0.0), where(used, splat(1.0, 8), 0.0)
                store(spread, 4 * i, interleave(interleave(g, weight), interleave(h, one)))
            for i in range(BLOCK):
                at = 4 * (k * out.shape[1] + i64(leaves[u64(row + i)]))
                store(out, at, load(out, at, 4) + load(spread, 4 * i, 4))


@routine
def total_nodes(nodes: np.ndarray, tallies: np.ndarray, totals: np.ndarray) -> None:
    """Sum the stripes' tallies into the leaves, and the leaves into the other nodes."""
    _, width, n_leaves, _ = tallies.shape
    for index in range(nodes.size - 1, -1, -1):
        node = nodes[index]
        for k in range(width):
            summed = splat(0.0, 4)
            if node.left < 0:
                for stripe in range(tallies.shape[0]):
                    summed += load(tallies, 4 * ((stripe * width + k) * n_leaves + node.leaf), 4)
            else:
                summed = load(totals, 4 * (node.left * width + k), 4) + load(
                    totals, 4 * ((node.left + 1) * width + k), 4
                )
            store(totals, 4 * (index * width + k), summed)


@inline
def total_cells(nodes: np.ndarray, count_bits: int, scales: np.ndarray, unweighted: bool, totals: np.ndarray) -> None:
    """Read the totals of the drawn rows from the nodes' cells, which do not know the rows' weights."""
    for index in range(nodes.size):
        node, out = nodes[index], totals[index, 0]
        out[G], out[H] = node.g / scales[0], (node.h >> count_bits) / scales[1]
        if unweighted:
            out[WEIGHT] = out[ROWS] = node.h & (1 << count_bits) - 1


@routine
def settle(n_nodes: int, objective: Objective, settings: Settings, columns: np.ndarray, desk: Desk) -> None:
    """Work out the values from the root down: a Newton step, pulled towards the parent's and kept in bounds."""
    nodes, totals, values = desk.nodes, desk.totals, desk.values
    for k in range(values.shape[1]):
        nodes[0].low, nodes[0].high = -objective.max_step, objective.max_step
        values[0, k] = totals[0, k, G] / max(totals[0, k, H] + settings.l2, 1e-300)
        for index in range(n_nodes):
            node, left = nodes[index], nodes[index].left
            value = values[index, k] = min(max(values[index, k], node.low), node.high)
            if left >= 0:
                pull = settings.pull * totals[index, k, H] / totals[index, k, ROWS]
                a, b = (
                    max(totals[left, k, H] + pull + settings.l2, 1e-300),
                    max(totals[left + 1, k, H] + pull + settings.l2, 1e-300),
                )
                u = values[left, k] = (totals[left, k, G] + pull * value) / a
                v = values[left + 1, k] = (totals[left + 1, k, G] + pull * value) / b
                direction = columns[desk.splits[index].column].direction
                share = b / (a + b) if direction * (v - u) < 0 else 0.5
                bound_children(node, direction, nodes[left], nodes[left + 1], u, v, share)


@routine
def add_values(values: np.ndarray, leaves: np.ndarray, scores: np.ndarray) -> None:
    for row in range(scores.size):
        scores[row] += values[leaves[row]]


@routine
def write_tree(
    n_nodes: int, tree: int, output: int, rate: float, unit: float, data: Data, desk: Desk, out: Trees
) -> None:
    """Append the tree to ``out``. ``unit`` turns the cells' gains into the loss's."""
    root, pool, at = out.starts[tree], out.pool[out.pool_starts[tree] :], 0
    width = desk.values.shape[1]
    for index in range(n_nodes):
        node, split, record = desk.nodes[index], desk.splits[index], out.nodes[root + index]
        out.rows[root + index], out.weight[root + index] = desk.totals[index, 0, ROWS], desk.totals[index, 0, WEIGHT]
        out.gain[root + index], record.child = 0.0, 0
        if node.left < 0 and width == 1:
            record.cut, record.test = rate * desk.values[index, 0], LEAF | output << FLAG_BITS
        elif node.left < 0:
            record.cut, record.test, pool[at] = at, LEAF | POOLED, width
            for k in range(width):
                pool[at + 1 + 2 * k], pool[at + 2 + 2 * k] = k, rate * desk.values[index, k]
            at += 1 + 2 * width
        else:
            column = data.columns[split.column]
            record.test, record.child = column.feature << FLAG_BITS | MISSING_LEFT * split.missing_left, node.left
            out.gain[root + index] = -node.gain * unit
            if not column.is_category:
                record.cut = data.edges[column.first + split.cut - 1]
                continue
            count = mask = 0
            for code in range(1, column.n_bins + 1):
                against = split.levels[code >> 3] >> (code & 7) & 1 == split.missing_left
                pool[at + 1 + count] = code - 1
                count += against
                mask |= i64(against) << (code - 1 & 63)
            if column.n_bins <= MASK_LEVELS:
                record.cut, record.test = mask, record.test | MASK
            else:
                record.cut, record.test, pool[at], pool[at + 1 + count] = at, record.test | POOLED, count, 0
                at += count + 2
    out.starts[tree + 1], out.pool_starts[tree + 1] = root + n_nodes, out.pool_starts[tree] + at
    out.weight[root] = max(out.weight[root], 1e-300)  # a draw of rows can be empty
