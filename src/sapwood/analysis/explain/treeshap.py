"""Exact path-dependent TreeSHAP, for 32 rows at a time.

Take a leaf, and a column on the way to it. Let ``q`` be the share of the training weight that passes that
column's splits on the way, and ``s`` be 1 if the row passes them and 0 if not. The leaf adds to the column's value

    leaf value × the integral from 0 to 1 of  P(t) × (s - q) / (q + t (s - q)),

where ``P`` is the product of ``q + t (s - q)`` over all the columns on the way. With ``d`` columns the integrand
is a polynomial of degree ``d - 1``, so Gauss-Legendre quadrature with ``d / 2`` points is exact; its terms are all
of one sign, so it stays accurate at any depth. ``P`` is carried down the tree. Rows differ only in ``s``, so they
share every division and fill the lanes of a vector.
"""

from functools import cache
from typing import NamedTuple

import numpy as np

from sapwood.data.table import Table
from sapwood.kernels.compile import i64, inline, kernel, routine
from sapwood.kernels.memory import aligned
from sapwood.kernels.progress import report_progress
from sapwood.kernels.simd import load, splat, store, where
from sapwood.kernels.threads import check_cancelled, spans, thread_map
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import FLAG_BITS, LEAF, POOLED, Trees, add_leaf, goes_right
from sapwood.model.walk import Walker

LANES = 32
_NODES_A_CALL = 500_000  # about 0.1 s, after which Ctrl-C is noticed

# A step of the way from the root. `earlier` is the last step before it on the same column, or 0: the root.
_STEP = np.dtype([(name, np.int64) for name in ("column", "earlier", "left", "sides")] + [("q", "f8"), ("cover", "f8")])


class _Way(NamedTuple):
    """The way from the root to the current node, by depth."""

    steps: np.ndarray
    right: np.ndarray  # by lanes: 1 if the split at this depth sends the row right
    passes: np.ndarray  # by lanes: s
    product: np.ndarray  # by points and lanes: P, times the point's weight
    rises: np.ndarray  # by points: (s - q) / (q + t (s - q)) where s is 1
    met: np.ndarray  # by column: the last leaf that added to it


class _Plan(NamedTuple):
    """A run of trees, and the quadrature that is exact for all of them."""

    trees: Trees
    depth: int
    points: np.ndarray
    weights: np.ndarray


def tree_shap(model: Ensemble, table: Table, threads: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the values by rows, columns and outputs, and each output's base value."""
    used, slots = np.unique(model.features.source[model.used], return_inverse=True)
    slot = np.zeros(model.features.source.size, np.int64)
    slot[model.used] = slots
    plans = _plan(model)
    values = np.zeros((table.n_rows, len(model.schema.columns), model.n_outputs))

    def visit(walker: Walker, start: int, count: int) -> np.ndarray:
        def explain(span: tuple[int, int]) -> np.ndarray:
            sums, base = aligned((used.size, model.n_outputs, LANES), float), np.zeros(model.n_outputs)
            for plan in plans:
                check_cancelled()
                _add_trees(plan, slot, walker.x, *span, _new_way(plan, used.size), sums, base)
            values[start + span[0] : start + span[1], used] = sums.transpose(2, 0, 1)[: span[1] - span[0]]
            return base

        bases = thread_map(explain, spans(count, LANES), threads if model.trees.nodes.size > 1000 else 1)
        report_progress("Explaining rows", start + count, table.n_rows)
        return bases[0]

    base = model.each_block(table, visit, 1)[0]
    values /= model.divisor
    return values, model.intercept + base / model.divisor


def _plan(model: Ensemble) -> list[_Plan]:
    trees, plans = model.trees, []
    for span in spans(trees.n_trees, max(1, _NODES_A_CALL * trees.n_trees // trees.nodes.size)):
        part = trees.part(*span)
        scratch = np.zeros((2, np.diff(part.starts).max()), np.int64), np.zeros(len(model.schema.columns), np.int64)
        depth, columns = _measure_ways(part, model.features.source, *scratch)
        plans.append(_Plan(part, depth, *_quadrature(columns // 2 + columns % 2 or 1)))
    return plans


@cache
def _quadrature(n_points: int) -> tuple[np.ndarray, np.ndarray]:
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return (points + 1) / 2, weights / 2


def _new_way(plan: _Plan, n_columns: int) -> _Way:
    depths, n_points = plan.depth + 1, plan.points.size
    way = _Way(
        np.zeros(depths, _STEP),
        aligned((depths, LANES), float),
        aligned((depths, LANES), float),
        aligned((depths, n_points, LANES), float),
        np.empty((depths, n_points)),
        np.full(n_columns, -1),
    )
    way.steps[0]["q"] = way.steps[0]["cover"] = way.passes[0] = 1
    way.product[0] = plan.weights[:, None]
    return way


@kernel
def _measure_ways(trees: Trees, source: np.ndarray, stack: np.ndarray, splits: np.ndarray) -> tuple[int, int]:
    """Return the most splits, and the most distinct columns, on the way to any leaf."""
    deepest = widest = 0
    for root in trees.starts[:-1]:
        depth = columns = stack[0, 0] = stack[1, 0] = 0
        while depth >= 0:
            node, sides = trees.nodes[root + stack[0, depth]], stack[1, depth]
            if node.test & LEAF:
                deepest, widest, depth = max(deepest, depth), max(widest, columns), depth - 1
                continue
            column = source[node.test >> FLAG_BITS]
            columns -= splits[column] > 0
            splits[column] += 1 - sides
            columns += splits[column] > 0
            stack[1, depth] += 1
            depth += 1 if sides < 2 else -1
            if sides < 2:
                stack[0, depth], stack[1, depth] = node.child + sides, 0
    return deepest, widest


@kernel
def _add_trees(
    plan: _Plan, slot: np.ndarray, x: np.ndarray, start: int, stop: int, way: _Way, sums: np.ndarray, base: np.ndarray
) -> None:
    """Add to ``sums``, by used columns, outputs and lanes, the values of the rows from ``start`` to ``stop``."""
    trees, steps = plan.trees, way.steps
    for tree in range(trees.starts.size - 1):
        root, pool = trees.starts[tree], trees.pool[trees.pool_starts[tree] :]
        depth, index = i64(0), root
        while True:
            node = trees.nodes[index]
            cut, test = node.cut, i64(node.test)
            steps[depth].sides = 0
            if test & LEAF:
                add_leaf(cut, test, pool, steps[depth].cover, base, 0)
                _add_leaf(cut, test, pool, index, depth, plan.points, way, sums)
                depth -= 1
                while depth >= 0 and steps[depth].sides == 2:
                    depth -= 1
                if depth < 0:
                    break
            else:
                right, values = way.right[depth], x[test >> FLAG_BITS, start:stop]
                for lane in range(values.size):
                    right[lane] = goes_right(cut, test, pool, values[lane])
                step = steps[depth + 1]
                steps[depth].left, step.column, step.earlier = root + node.child, slot[test >> FLAG_BITS], depth
                while step.earlier and steps[step.earlier].column != step.column:
                    step.earlier -= 1
            left, side = steps[depth].left, steps[depth].sides
            both = trees.weight[left] + trees.weight[left + 1]
            steps[depth].sides += 1
            depth, index = depth + 1, left + side
            _take_step(depth, side, trees.weight[index] / both if both > 0 else 0.5, plan.points, way)


@inline
def _take_step(depth: int, side: int, share: float, points: np.ndarray, way: _Way) -> None:
    """Go down to ``depth`` on one side of a split, which took ``share`` of the training weight."""
    step = way.steps[depth]
    before = way.steps[step.earlier].q
    step.q, step.cover = before * share, way.steps[depth - 1].cover * share
    passed = load(way.passes, step.earlier * LANES, LANES)
    passes = where(load(way.right, (depth - 1) * LANES, LANES) == side, passed, 0.0)
    store(way.passes, depth * LANES, passes)
    for i in range(points.size):
        t, at = points[i], (depth * points.size + i) * LANES
        old, new = before + t * (1 - before), step.q + t * (1 - step.q)
        both = 1 / (old * new)
        way.rises[depth, i] = (1 - step.q) * old * both
        failing = where(passed > 0, splat(step.q * (1 - t) * new * both, LANES), share)
        factor = where(passes > 0, new * new * both, failing)
        store(way.product, at, factor * load(way.product, at - points.size * LANES, LANES))


@routine
def _add_leaf(
    cut: float, test: int, pool: np.ndarray, leaf: int, depth: int, points: np.ndarray, way: _Way, sums: np.ndarray
) -> None:
    first, width = depth * points.size * LANES, sums.shape[1]
    failing = splat(0.0, LANES)  # where s is 0, q cancels, so all columns share one integral
    for i in range(points.size):
        failing += load(way.product, first + i * LANES, LANES) * (1 / (points[i] - 1))
    for last in range(depth, 0, -1):
        column = way.steps[last].column
        if way.met[column] == leaf:
            continue
        way.met[column] = leaf
        passing, rises = splat(0.0, LANES), way.rises[last]
        for i in range(points.size):
            passing += load(way.product, first + i * LANES, LANES) * rises[i]
        integral = where(load(way.passes, last * LANES, LANES) > 0, passing, failing)
        if test & POOLED == 0:
            at = (column * width + (test >> FLAG_BITS)) * LANES
            store(sums, at, load(sums, at, LANES) + integral * cut)
        else:
            for pair in range(i64(cut) + 1, i64(cut) + 1 + 2 * i64(pool[i64(cut)]), 2):
                at = (column * width + i64(pool[pair])) * LANES
                store(sums, at, load(sums, at, LANES) + integral * pool[pair + 1])
