"""Predictions for every pair of a row and a grid point, in one pass through each tree.

A set of rows and a set of points go down the tree together. A split on an overwritten column parts the points
and sends all the rows both ways; any other split parts the rows. So a leaf is met once, by just the pairs that end
in it, and their mean needs only the count of its rows. A leaf that all the points reach is added once, to a
spare point after the last.
"""

from typing import NamedTuple

import numpy as np

from sapwood.analysis.explain.inputs import Overwrite
from sapwood.data.table import Table
from sapwood.kernels.compile import i64, inline, kernel, u64
from sapwood.kernels.simd import load, store
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import FLAG_BITS, LEAF, POOLED, Trees, add_leaf, goes_right
from sapwood.model.walk import Walker


class _Room(NamedTuple):
    rows: np.ndarray  # uint32, in an order in which each node's rows are neighbours
    points: np.ndarray  # likewise
    stack: np.ndarray  # for each waiting node: itself, its range of rows and its range of points
    leaf: np.ndarray  # by output


def mean_predictions(model: Ensemble, table: Table, grid: Overwrite, threads: int, raw: bool = True) -> np.ndarray:
    """Return the rows' mean output at each point, by points and outputs."""
    each_row = not raw and model.link in ("log", "logit")

    def visit(walker: Walker, start: int, count: int) -> np.ndarray:
        if each_row:
            return _linked(model, _block(model, walker, count, grid, True)).sum(axis=0)
        return _block(model, walker, count, grid, False)[0]

    means = np.sum(model.each_block(table, visit, threads), axis=0) / table.n_rows
    return means if each_row else means / model.divisor + model.intercept


def row_predictions(model: Ensemble, table: Table, grid: Overwrite, threads: int, raw: bool = True) -> np.ndarray:
    """Return each row's output at each point, by rows, points and outputs."""
    curves = np.empty((table.n_rows, grid.values.shape[1], model.n_outputs))

    def visit(walker: Walker, start: int, count: int) -> None:
        sums = _block(model, walker, count, grid, True)
        curves[start : start + count] = sums / model.divisor + model.intercept if raw else _linked(model, sums)

    model.each_block(table, visit, threads)
    return curves


def _linked(model: Ensemble, sums: np.ndarray) -> np.ndarray:
    responses = model.respond(sums.reshape(-1, model.n_outputs) / model.divisor + model.intercept)
    return responses.reshape(*sums.shape[:2], -1)[..., -model.n_outputs :]


def _block(model: Ensemble, walker: Walker, count: int, grid: Overwrite, each_row: bool) -> np.ndarray:
    n_points = grid.values.shape[1]
    sums = np.zeros((count if each_row else 1, n_points + 1, model.n_outputs))
    stack = np.empty((count + n_points, 5), np.int64)  # each split on the way down has set a row or a point aside
    room = _Room(
        np.arange(count, dtype=np.uint32), np.arange(n_points + 1, dtype=np.uint32), stack, np.empty(model.n_outputs)
    )
    _sweep(model.trees, walker.x, grid, room, each_row, sums.ravel())
    return sums[:, :-1] + sums[:, -1:]


@inline
def _part(cut: float, test: int, pool: np.ndarray, values: np.ndarray, order: np.ndarray, start: int, stop: int) -> int:
    """Move those of ``order[start:stop]`` that go left to the front, without a branch, and return their end."""
    middle = start
    for i in range(start, stop):
        item = order[u64(i)]
        order[u64(i)] = order[u64(middle)]
        order[u64(middle)] = item
        middle += 1 - goes_right(cut, test, pool, values[item])
    return middle


@inline
def _push(stack: np.ndarray, top: int, node: int, rows: tuple[int, int], points: tuple[int, int]) -> int:
    if rows[0] == rows[1] or points[0] == points[1]:
        return top
    stack[top, 0], stack[top, 1], stack[top, 2], stack[top, 3], stack[top, 4] = node, *rows, *points
    return top + 1


@inline
def _add_vector(values: np.ndarray, out: np.ndarray, at: int) -> None:
    whole = values.size - values.size % 8
    for k in range(0, whole, 8):
        store(out, at + k, load(out, at + k, 8) + load(values, k, 8))
    for k in range(whole, values.size):
        out[u64(at + k)] += values[u64(k)]


@kernel
def _sweep(trees: Trees, x: np.ndarray, grid: Overwrite, room: _Room, each_row: bool, out: np.ndarray) -> None:
    """Add every tree to ``out``: flat by rows, points and outputs, or summed over the rows."""
    rows, points, stack, leaf = room
    spare, width = points.size - 1, leaf.size
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] :], trees.pool[trees.pool_starts[tree] :]
        top = _push(stack, i64(0), i64(0), (i64(0), rows.size), (i64(0), spare))
        while top:
            top -= 1
            node = nodes[stack[top, 0]]
            cut, test, left = node.cut, i64(node.test), i64(node.child)
            r0, r1, p0, p1 = stack[top, 1], stack[top, 2], stack[top, 3], stack[top, 4]
            if test & LEAF:
                share = 1.0 if each_row else 1.0 * (r1 - r0)
                if p1 - p0 == spare:
                    p0, p1 = spare, spare + 1
                is_dense = test & POOLED != 0 and pool[i64(cut)] > 4 + width // 8  # then vectors beat its pairs
                if is_dense:
                    leaf[:] = 0
                    add_leaf(cut, test, pool, share, leaf, 0)
                for i in range(r0, r1 if each_row else r0 + 1):
                    first = rows[i] * points.size * each_row
                    for point in points[p0:p1]:
                        if is_dense:
                            _add_vector(leaf, out, (first + point) * width)
                        else:
                            add_leaf(cut, test, pool, share, out, (first + point) * width)
            elif grid.slot[test >> FLAG_BITS] >= 0:
                middle = _part(cut, test, pool, grid.values[grid.slot[test >> FLAG_BITS]], points, p0, p1)
                top = _push(stack, top, left + 1, (r0, r1), (middle, p1))
                top = _push(stack, top, left, (r0, r1), (p0, middle))
            else:
                middle = _part(cut, test, pool, x[test >> FLAG_BITS], rows, r0, r1)
                top = _push(stack, top, left + 1, (middle, r1), (p0, p1))
                top = _push(stack, top, left, (r0, middle), (p0, p1))
