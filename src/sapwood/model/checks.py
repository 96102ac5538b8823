"""Proving that arrays from a file are trees, before a kernel without bounds checks reads them."""

from typing import Any

import numpy as np

from sapwood.data.schema import Schema
from sapwood.kernels.compile import i64, kernel, routine
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import Features
from sapwood.model.links import LINKS
from sapwood.model.nodes import CHAINED, FLAG_BITS, LEAF, MASK, MASK_LEVELS, NODE, POOLED, Trees


def require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)


def require_array(array: object, dtype: object, shape: tuple[int, ...], what: str) -> None:
    is_right = isinstance(array, np.ndarray) and array.dtype == dtype and array.shape == shape
    require(is_right, f"{what} has the wrong type or size")


def require_vector(array: Any, dtype: object, size: int | None, what: str) -> None:
    require_array(array, dtype, (np.size(array) if size is None else size,), what)


def check_ensemble(model: Ensemble) -> None:
    n_columns, (source, starts, numbers) = len(model.schema.columns), model.features
    require_vector(model.intercept, np.float64, None, "the intercept")
    require(model.n_outputs > 0 and np.isfinite(model.intercept).all(), "the intercept is not a number")
    require(isinstance(model.link, str) and model.link in LINKS, "the link is unknown")
    require(isinstance(model.divisor, int | float) and 1 <= model.divisor < 2**53, "the divisor is out of range")
    require_vector(source, np.int64, None, "the list of features")
    require_vector(numbers, np.float64, None, "the table of levels")
    _check_starts(starts, source.size, numbers.size)
    require(np.array_equal(source[:n_columns], np.arange(n_columns)), "a column has no feature")
    require(n_columns and 0 <= source.min() <= source.max() < n_columns, "a feature has no column")
    levels = model.schema.n_levels[source[n_columns:]]
    require(starts[n_columns] == 0 and levels.all(), "a number is looked up as a level")
    require(np.array_equal(np.diff(starts[n_columns:]), levels), "a table of levels has the wrong size")
    check_trees(model.trees, model.schema, model.features, model.n_outputs)


def check_trees(trees: Trees, schema: Schema, features: Features, n_outputs: int) -> None:
    require_vector(trees.nodes, NODE, None, "the list of nodes")
    for array, dtype in ((trees.rows, np.uint32), (trees.weight, np.float64), (trees.gain, np.float64)):
        require_vector(array, dtype, trees.nodes.size, "a figure of the nodes")
        require(array.size and 0 <= array.min() <= array.max() < np.inf, "a figure of the nodes is out of range")
    require_vector(trees.pool, np.float64, None, "the pool")
    _check_starts(trees.starts, trees.n_trees, trees.nodes.size)
    _check_starts(trees.pool_starts, trees.n_trees, trees.pool.size)
    require(np.diff(trees.starts).all() and trees.weight[trees.starts[:-1]].all(), "a tree is empty")
    n_levels = features.n_levels(schema.n_levels)
    wrong = _first_wrong_node(trees, n_levels, n_outputs, np.zeros(trees.nodes.size, np.uint8))
    require(wrong < 0, f"node {wrong} is not part of a tree")


def _check_starts(starts: np.ndarray, count: int, end: int) -> None:
    require_vector(starts, np.int64, count + 1, "an index")
    require(starts[0] == 0 and starts[-1] == end and (starts[1:] >= starts[:-1]).all(), "an index is out of order")


@routine
def _list_end(pool: np.ndarray, at: float, stride: int, limit: int, rising: bool) -> int:
    """Return the end of a count and that many entries, each led by a whole number below ``limit``; or -1."""
    if not (0 <= at < pool.size and 0 <= pool[i64(at)] * stride < pool.size - at):
        return -1
    first = i64(at) + 1
    end, last = first + stride * i64(pool[first - 1]), -1.0
    for i in range(first, end, stride):
        if not (last < pool[i] < limit and pool[i] == i64(pool[i]) and np.isfinite(pool[i + stride - 1])):
            return -1
        last = pool[i] if rising else -1.0
    return end


@kernel
def _first_wrong_node(trees: Trees, n_levels: np.ndarray, n_outputs: int, parents: np.ndarray) -> int:
    """Return -1 if all nodes are sound. ``parents`` starts as zeros, and marks each node that a split points at."""
    for tree in range(trees.starts.size - 1):
        root, end = trees.starts[tree], trees.starts[tree + 1]
        pool = trees.pool[trees.pool_starts[tree] : trees.pool_starts[tree + 1]]
        listed = 0  # no two nodes share a list, so this check takes linear time
        for index in range(root, end):
            node = trees.nodes[index]
            cut, test, left = node.cut, i64(node.test), root + node.child
            number = test >> FLAG_BITS
            if parents[index] != (index > root) or (test & CHAINED and (index == root or test & LEAF)):
                return index
            if test & LEAF:
                last = _list_end(pool, cut, 2, n_outputs, False) if test & POOLED else 0
                listed += last - i64(cut) if test & POOLED else 0
                if last < 0 or listed > pool.size or not np.isfinite(cut) or number >= n_outputs or test & MASK:
                    return index
                continue
            if not index < left < end - 1 or parents[left] or parents[left + 1] or number >= n_levels.size:
                return index
            parents[left] = parents[left + 1] = 1
            if test & MASK:
                is_right = test & POOLED == 0 and n_levels[number] <= MASK_LEVELS and 1 <= cut < 1 << n_levels[number]
            elif test & POOLED:
                others = _list_end(pool, cut, 1, n_levels[number], True)
                last = _list_end(pool, float(others), 1, n_levels[number], True)
                listed += last - i64(cut)
                is_right = others > i64(cut) + 1 and last >= 0 and listed <= pool.size
            else:
                is_right = cut == cut and n_levels[number] == 0
            if not is_right:
                return index
    return -1
