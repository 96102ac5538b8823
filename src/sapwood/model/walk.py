"""Sending rows down trees of any size.

A few hundred rows take each step together. Their steps do not depend on each other and have no branch to
mispredict, so the processor overlaps their cache misses.
"""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel, routine, u32, u64
from sapwood.kernels.machine import trailing_zeros
from sapwood.kernels.simd import bits, lane, lane_numbers, load, pick, resize, splat, store, view, where
from sapwood.model.features import Features, read_feature
from sapwood.model.nodes import FLAG_BITS, LEAF, MASK, MASK_LEVELS, MISSING_LEFT, POOLED, Trees, add_leaf, goes_right

GROUP = 256  # rows that step together


class Walker(NamedTuple):
    """One thread's room for a block of rows."""

    x: np.ndarray  # features by rows; only the used features are ever filled
    active: np.ndarray  # an int64 for each row under way
    leaf: np.ndarray  # uint32: where each row ended
    rows: np.ndarray  # uint32: the caller's list of the rows that step together
    lanes: np.ndarray  # uint32: for each walk, its row or tree, twice its node, its cell of `x` and twice its root


def new_walker(n_features: int, n_rows: int) -> Walker:
    rows = n_rows + 8 * (n_rows >= 64)  # a power of two would put every feature in the same cache sets
    leaf, listed, lanes = (np.empty(shape, np.uint32) for shape in (n_rows, GROUP, (4, GROUP + 16)))
    return Walker(np.empty((n_features, rows)), np.empty(GROUP + 8, np.int64), leaf, listed, lanes)


@kernel
def read_block(layout: np.ndarray, features: Features, used: np.ndarray, start: int, count: int, x: np.ndarray) -> None:
    """Read ``count`` rows of the used features into ``x``."""
    for first in range(0, count, GROUP):
        for feature in used:
            read_feature(layout, features, feature, start + first, x[feature, first : min(first + GROUP, count)])


@routine
def descend(nodes: np.ndarray, pool: np.ndarray, walker: Walker, count: int) -> None:
    """Take the first ``count`` of ``walker.rows`` from the root of one tree to its leaves, in ``walker.leaf``."""
    for i in range(count):
        walker.lanes[0, i], walker.lanes[1, i] = walker.rows[i], 0
    x, steps = walker.x, 0 if nodes[0].test & LEAF else 6
    _step_together(
        nodes.view(np.int64), pool, None, x, x.shape[1], walker.lanes, walker.active, walker.leaf, count, steps
    )


@inline
def _step_together(
    words: np.ndarray,
    pool: np.ndarray,
    pool_starts: np.ndarray | None,
    x: np.ndarray,
    stride: int,
    lanes: np.ndarray,
    tests: np.ndarray,
    leaf: np.ndarray,
    count: int,
    steps: int,
) -> None:
    """Walk many rows down one tree or, given the trees' ``pool_starts``, one row down many trees.

    A walk that has arrived marks time until the next roll call, so that a step has no branch and no store that
    depends on it. Nodes are read as two int64 ``words``: the cut, then the test and the child.
    """
    who, at, cells, roots = lanes[0], lanes[1], lanes[2], lanes[3]
    while count:
        store(who, count, splat(who[0], 8))
        store(at, count, splat(at[0], 8))
        store(roots, count, splat(roots[0], 8))
        for _ in range(steps):
            for i in range(0, count, 8):
                word = pick(words[1:], at, i, 8)
                test = resize(word, np.uint32)
                store(tests, i, word)
                cell = where(test & LEAF == 0, test >> FLAG_BITS, 0)
                store(cells, i, cell * stride + load(who, i, 8) if pool_starts is None else cell)
            for i in range(0, count, 8):
                word, cut = load(tests, i, 8), view(pick(words, at, i, 8), np.float64)
                if pool_starts is not None and bits(word & POOLED != 0):
                    cut = where(word & POOLED != 0, cut + pick(pool_starts, who, i, 8), cut)
                child = resize((word >> 32) + go_right(cut, word, pool, pick(x, cells, i, 8)) << 1, np.uint32)
                child = child if pool_starts is None else child + load(roots, i, 8)
                store(at, i, where(word & LEAF == 0, child, load(at, i, 8)))
        kept, steps = 0, 3
        for i in range(count):
            one, place = who[i], at[i]
            who[u64(kept)], at[u64(kept)], leaf[one] = one, place, place >> 1
            if pool_starts is not None:
                roots[u64(kept)] = roots[i]
            kept += words[u64(place + 1)] & LEAF == 0
        count = kept


@inline
def go_right(cut: np.ndarray, word: np.ndarray, pool: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return ``goes_right`` of eight splits and values, as 0 or 1."""
    missing_right = word & MISSING_LEFT ^ MISSING_LEFT
    right = where(x == x, where(x >= cut, splat(i64(1), 8), 0), missing_right)
    if bits(word & (MASK | POOLED) != 0):
        half = 2.0**52  # added to a smaller whole number, it leaves that number in the low bits
        levels = view(cut + half, np.int64)
        level = view(where(x >= 0.0, x, MASK_LEVELS) + half, np.int64) & 63
        right = where(word & MASK != 0, (levels & (1 << MASK_LEVELS) - 1) >> level & 1 ^ missing_right, right)
        listed = bits(word & (POOLED | LEAF) == POOLED)
        while listed:
            k = trailing_zeros(listed)
            listed &= listed - 1
            right = where(
                lane_numbers(right) == k, i64(goes_right(lane(cut, k), lane(word, k), pool, lane(x, k))), right
            )
    return right


@kernel
def walk_block(trees: Trees, walker: Walker, count: int, out: np.ndarray, leaves: np.ndarray) -> None:
    """Add each tree's values to ``out``, flat by rows and outputs, or write its leaf in ``leaves``.

    The one that is not wanted is empty.
    """
    width = out.size // count
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] :], trees.pool[trees.pool_starts[tree] :]
        for first in range(0, count, GROUP):
            stop = min(first + GROUP, count)
            for row in range(first, stop):
                walker.rows[row - first] = row
            descend(nodes, pool, walker, stop - first)
            for row in range(first, stop):
                if width:
                    node = nodes[walker.leaf[row]]
                    add_leaf(node.cut, i64(node.test), pool, 1.0, out, row * width)
                else:
                    leaves[row, tree] = walker.leaf[row]


class RowWalk(NamedTuple):
    """A model laid out for ``walk_rows``. Plain arrays, as Numba takes longer to check records than to walk."""

    words: np.ndarray
    starts: np.ndarray
    pool: np.ndarray
    pool_starts: np.ndarray  # as floats, like a cut
    intercept: np.ndarray
    divisor: float
    first_steps: int


ROW_ROOM = 4 * (GROUP + 16)  # int64


@kernel
def walk_rows(
    x: np.ndarray,
    room: np.ndarray,
    out: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    pool: np.ndarray,
    pool_starts: np.ndarray,
    intercept: np.ndarray,
    divisor: float,
    first_steps: int,
) -> None:
    """Write the raw predictions of a few rows of features."""
    size, n_trees = GROUP + 16, starts.size - 1
    tests, small = room[:size], room[size:].view(np.uint32)
    lanes, leaf = (small[:size], small[size:], small[2 * size :], small[3 * size :]), small[4 * size :]
    for row in range(out.shape[0]):
        sums = out[row]
        for first in range(0, n_trees, GROUP):
            count, group = min(GROUP, n_trees - first), words[2 * starts[first] :]
            for tree in range(count):
                lanes[0][tree] = tree
                lanes[1][tree] = lanes[3][tree] = 2 * (starts[u64(first + tree)] - starts[first])
            _step_together(group, pool, pool_starts[first:], x[row], 1, lanes, tests, leaf, count, first_steps)
            for tree in range(count):
                at = u64(2 * leaf[tree])
                cut, test = group.view(np.float64)[at], i64(u32(group[at + u64(1)]))
                add_leaf(cut + pool_starts[first + tree] if test & POOLED else cut, test, pool, 1.0, sums, 0)
        for k in range(sums.size):
            sums[k] = sums[k] / divisor + intercept[k]
