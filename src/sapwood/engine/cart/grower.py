"""Growing deep trees, depth first, from an explicit stack.

The kernel keeps all its state in the room and returns after a share of the work, so Python can enlarge the
output, and Ctrl-C is heard, even in the middle of one huge tree.
"""

import numpy as np

from sapwood.engine.cart.classes import count_classes
from sapwood.engine.cart.keys import describe_keys, partition, read_codes
from sapwood.engine.cart.means import Finding, scale_targets
from sapwood.engine.cart.record import level_split, mean_leaf, numeric_cut, shares_leaf
from sapwood.engine.cart.sample import Sample
from sapwood.engine.cart.search import best_split, impurity
from sapwood.engine.cart.state import GINI, ClassRoom, LaneRoom, LevelRoom, Room, Rules, SumRoom, new_rooms
from sapwood.engine.scan import Terms
from sapwood.kernels.compile import Record, i64, inline, kernel, routine, u64
from sapwood.kernels.machine import prefetch
from sapwood.kernels.random import draw
from sapwood.kernels.threads import check_cancelled
from sapwood.model.nodes import CHAINED, FLAG_BITS, MISSING_LEFT, Trees, empty_trees

_SHIFT = 20_000_000  # cells searched between returns to Python: about 0.05 s
_NO_TREES = empty_trees(0, 0, 0)


class Grower:
    """One thread's grower."""

    def __init__(self, sample: Sample, rules: Rules) -> None:
        self._sample, self._rules = sample, rules
        self._rooms = new_rooms(sample, rules)
        self._out = _NO_TREES
        self._spare_pool = 2 * rules.n_classes + sample.most_levels + 8

    def grow(self, draws: np.ndarray, keys: np.ndarray, members: np.ndarray) -> Trees:
        """Return a tree for each row of ``draws``, which counts how often each training row is in it.

        ``members``, unless it is empty, receives each tree's distinct rows, leaf by leaf. A leaf's ``child`` is then
        the position of its first row among those of its tree.
        """
        most_nodes = (2 + self._rules.multiway) * int(np.count_nonzero(draws)) + keys.size
        out, progress = self._out, self._rooms[0].progress
        if out.nodes.size < most_nodes or out.n_trees < keys.size:
            out = empty_trees(keys.size, most_nodes + most_nodes // 8, max(out.pool.size, 16 * self._spare_pool))
        progress[0] = 0
        while not _grow(self._sample, self._rules, *self._rooms, draws, keys, self._spare_pool, out, members):
            check_cancelled()
            if progress["pooled"][0] + self._spare_pool > out.pool.size:
                out = out._replace(pool=np.concatenate([out.pool, np.empty(out.pool.size + 16 * self._spare_pool)]))
        self._out = out
        return out.part(0, keys.size).copy()


@kernel
def _grow(
    sample: Sample,
    rules: Rules,
    room: Room,
    lanes: LaneRoom,
    sums: SumRoom,
    levels: LevelRoom | None,
    classes: ClassRoom | None,
    draws: np.ndarray,
    keys: np.ndarray,
    spare_pool: int,
    out: Trees,
    members: np.ndarray,
) -> bool:
    """Work on, and return whether all the trees are done."""
    progress, codes, bits = room.progress[0], sample.codes, sample.count_bits
    terms, work = Terms(bits, rules.min_leaf, -1.0, 0.0, False, 0, -np.inf, np.inf), 0
    while progress.tree < keys.size:
        if work > _SHIFT or progress.pooled + spare_pool > out.pool.size:
            return False
        if progress.pending == 0:
            _plant(sample.weight, sample.weight_scale, bits, draws[progress.tree], room)
        progress.pending -= 1
        node = room.stack[progress.pending]
        n, rows, cells = node.stop - node.start, room.rows[node.start : node.stop], room.cells[2 * node.start :]
        root, pool = out.starts[progress.tree], out.pool[out.pool_starts[progress.tree] :]
        index, pooled = root + node.index, progress.pooled - out.pool_starts[progress.tree]
        record = out.nodes[index]
        out.rows[index], out.weight[index], out.gain[index] = n, (node.h >> bits) / sample.weight_scale, 0.0
        work += n * rules.max_features + 100

        if 16 < n <= 48:  # the leaves are near, and they read these
            for row in rows:
                prefetch(sample.y, row)
                prefetch(sample.weight, row)
        j, run, has_missing, finding = node.chain, 0, False, (0.0, 0, False, 0, 0)
        if j < 0 and _may_split(node, rows, sample.y, draws[progress.tree], rules):
            k = _prepare(node, rows, cells, sample.y, classes, rules, bits)
            unit = (node.unit if k == 0 else 1.0) / sample.weight_scale
            if node.index == 0 and rules.min_gain:
                progress.root_impurity = impurity(node, k, cells, classes, rules.criterion, bits) * unit
            rounding = 16.0 * n * n / (node.h >> bits)
            floor = max(rules.min_gain * progress.root_impurity / unit if rules.min_gain else 0.0, rounding)
            key = draw(keys[progress.tree], node.index)
            j, run, has_missing, finding = best_split(
                node, k, floor, key, sample.by_row, rules, terms, room, lanes, sums, levels, classes
            )
            out.gain[index] = finding[0] * unit

        if j < 0:
            if classes is not None and rules.n_classes > 2:
                pooled = shares_leaf(record, count_classes(rows, cells, sample.y, classes, bits), classes, pool, pooled)
            else:
                mean_leaf(record, rows, sample.y, sample.weight, draws[progress.tree])
            if members.size:
                record.child = node.start % codes.n_rows
                for i in range(n):
                    members[progress.members + i] = rows[i]
                progress.members += n
        else:
            column, source, row_keys, chain = codes.columns[j], room.sources[j], room.keys[run], -1
            if levels is not None and rules.multiway and column.is_category:
                finding, chain = _next_link(node, source, rows, cells, row_keys, j)
            _, cut, missing_left, left_g, left_h = finding
            if not has_missing:
                missing_left = not (rules.multiway and column.is_category) and 2 * left_h >= node.h
            if levels is not None and column.is_category:
                missing_left, pooled = level_split(
                    record,
                    column,
                    source,
                    rows,
                    row_keys,
                    cut,
                    missing_left,
                    rules.textbook,
                    sums.sorter,
                    levels,
                    pool,
                    pooled,
                )
            else:
                record.cut, record.test = numeric_cut(codes, j, source, rows, row_keys, cut), 0
            record.test |= j << FLAG_BITS | MISSING_LEFT * missing_left | CHAINED * (node.chain >= 0)
            record.child = progress.nodes
            n_left = left_h & ((1 << bits) - 1)
            start = partition(room, node.start, n, row_keys, cut, missing_left, n_left)
            _push_children(room, start, n_left, left_g, left_h, chain)

        progress.pooled = out.pool_starts[progress.tree] + pooled
        if progress.pending == 0:
            progress.tree += 1
            out.starts[progress.tree], out.pool_starts[progress.tree] = root + progress.nodes, progress.pooled
    return True


@routine
def _plant(weight: np.ndarray, scale: float, count_bits: int, draws: np.ndarray, room: Room) -> None:
    """Put the root of a new tree on the stack."""
    n = total = 0
    for row in range(draws.size):
        h = max(i64(weight[row] * scale + 0.5), 1) * draws[row] << count_bits | 1
        room.rows[u64(n)], room.cells[u64(2 * n + 1)] = row, h
        drawn = 1 if draws[row] else 0
        n += drawn
        total += h * drawn
    for j in range(room.order.size):
        room.order[j], room.sources[j].constant_until = j, 0
    node, progress = room.stack[0], room.progress[0]
    node.index, node.start, node.stop, node.depth, node.chain = 0, 0, n, 0, -1
    node.g, node.h, node.unit, node.coarse = 0, total, 0.0, 0.0
    progress.pending = progress.nodes = 1


@inline
def _may_split(node: Record, rows: np.ndarray, y: np.ndarray, draws: np.ndarray, rules: Rules) -> bool:
    """Return whether a node is large and mixed enough. If its scale has become too coarse, mark it so."""
    if rows.size < 2 * rules.min_leaf or node.depth >= rules.max_depth:
        return False
    if rows.size < rules.min_split:
        drawn = 0
        for row in rows:
            drawn += draws[row]
        if drawn < rules.min_split:
            return False
    first, spread = y[rows[0]], 0.0
    for row in rows:
        spread = max(spread, abs(y[row] - first))
        if spread > node.coarse:
            return True
    node.unit = 0.0
    return spread > 0


@inline
def _prepare(
    node: Record,
    rows: np.ndarray,
    cells: np.ndarray,
    y: np.ndarray,
    classes: ClassRoom | None,
    rules: Rules,
    bits: int,
) -> int:
    """Make the cells fit for a search. Return the classes that they hold, or 0 for targets."""
    if node.unit:
        return 0
    if classes is not None:
        k = count_classes(rows, cells, y, classes, bits)
        if k > 2 or rules.criterion != GINI or rules.textbook:
            return k
    span = scale_targets(node, rows, cells, y, bits)
    if rules.n_classes:  # two classes are left, and their Gini impurity is twice the variance of 0 and 1
        node.unit, node.coarse = node.unit * 2 / span**2, 0.0
    return 0


@routine
def _next_link(
    node: Record, source: Record, rows: np.ndarray, cells: np.ndarray, keys: np.ndarray, j: int
) -> tuple[Finding, int]:
    """Part the first level from the rest. Also return the column if that leaves a level to part, or else -1."""
    read_codes(source, rows, keys, 1)
    low, high, _, _ = describe_keys(source, keys, rows.size)
    g = h = 0
    for i in range(rows.size):
        if keys[i] == low:
            g, h = g + cells[2 * i], h + cells[2 * i + 1]
        keys[i] = 1 if keys[i] == low else 2
    return (0.0, 2, False, g, h), j if high > low else -1


@inline
def _push_children(room: Room, start: int, n_left: int, left_g: int, left_h: int, chain: int) -> None:
    """Replace the node just taken from the stack by its children, with the left on top."""
    progress = room.progress[0]
    right, left = room.stack[progress.pending], room.stack[progress.pending + 1]
    left.index, left.start, left.stop, left.depth = progress.nodes, start, start + n_left, right.depth + 1
    left.g, left.h, left.unit, left.coarse, left.chain = left_g, left_h, right.unit, right.coarse, -1
    right.index, right.start, right.stop = progress.nodes + 1, start + n_left, start + right.stop - right.start
    right.g, right.h, right.depth, right.chain = right.g - left_g, right.h - left_h, right.depth + (chain < 0), chain
    progress.nodes += 2
    progress.pending += 2
