"""Sending rows down trees of any size.

A few hundred rows take each step together. Their steps do not depend on each other and have no branch to
mispredict, so the processor overlaps their cache misses.
"""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel, routine, u64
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
    lanes: np.ndarray  # uint32: for each row under way, the row, twice its node, and its cell of `x`


def new_walker(n_features: int, n_rows: int) -> Walker:
    rows = n_rows + 8 * (n_rows >= 64)  # a power of two would put every feature in the same cache sets
    leaf, listed, lanes = (np.empty(shape, np.uint32) for shape in (n_rows, GROUP, (3, GROUP + 16)))
    return Walker(np.empty((n_features, rows)), np.empty(GROUP + 8, np.int64), leaf, listed, lanes)


@kernel
def read_block(layout: np.ndarray, features: Features, used: np.ndarray, start: int, count: int, x: np.ndarray) -> None:
    """Read ``count`` rows of the used features into ``x``."""
    for first in range(0, count, GROUP):
        for feature in used:
            read_feature(layout, features, feature, start + first, x[feature, first : min(first + GROUP, count)])


@routine
def descend(nodes: np.ndarray, pool: np.ndarray, walker: Walker, count: int) -> None:
    """Take the first ``count`` of ``walker.rows`` from the root of one tree to its leaves, in ``walker.leaf``.

    A row that has arrived marks time until the next roll call, so that a step has no branch and no store that
    depends on it. Splits are read as two int64: the cut, then the test and the child.
    """
    words, (rows, at, cells) = nodes.view(np.int64), (walker.lanes[0], walker.lanes[1], walker.lanes[2])
    for i in range(count):
        rows[i], at[i] = walker.rows[i], 0
    steps = 0 if nodes[0].test & LEAF else 6
    while count:
        store(rows, count, splat(rows[0], 8))
        store(at, count, splat(at[0], 8))
        for _ in range(steps):
            for i in range(0, count, 8):
                word = pick(words[1:], at, i, 8)
                test = resize(word, np.uint32)
                store(walker.active, i, word)
                store(cells, i, where(test & LEAF == 0, test >> FLAG_BITS, 0) * walker.x.shape[1] + load(rows, i, 8))
            for i in range(0, count, 8):
                word, cut = load(walker.active, i, 8), view(pick(words, at, i, 8), np.float64)
                right = go_right(cut, word, pool, pick(walker.x, cells, i, 8))
                store(at, i, where(word & LEAF == 0, resize((word >> 32) + right << 1, np.uint32), load(at, i, 8)))
        kept, steps = 0, 3
        for i in range(count):
            row, place = rows[i], at[i]
            rows[u64(kept)], at[u64(kept)], walker.leaf[row] = row, place, place >> 1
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


@kernel
def walk_rows(
    trees: Trees, layout: np.ndarray, features: Features, used: np.ndarray, room: np.ndarray, out: np.ndarray
) -> None:
    """Add the trees' values for a few rows. Here it is the trees that step together."""
    n_trees = trees.starts.size - 1
    active, ends, x = room[:GROUP].view(np.int64), room[GROUP : 2 * GROUP].view(np.int64), room[2 * GROUP :]
    for row in range(out.shape[0]):
        for feature in used:
            read_feature(layout, features, feature, row, x[feature : feature + 1])
        for first in range(0, n_trees, GROUP):
            size, count = min(GROUP, n_trees - first), 0
            roots, pool_starts = trees.starts[first:], trees.pool_starts[first:]
            for tree in range(size):
                active[count], ends[tree] = tree, roots[tree]
                count += trees.nodes[roots[tree]].test & LEAF == 0
            while count:
                kept = 0
                for i in range(count):
                    slot = u64(active[i])
                    node, pool = trees.nodes[u64(ends[slot])], trees.pool[u64(pool_starts[slot]) :]
                    test = i64(node.test)
                    child = roots[slot] + i64(node.child) + goes_right(node.cut, test, pool, x[u64(test >> FLAG_BITS)])
                    ends[slot], active[u64(kept)] = child, slot
                    kept += trees.nodes[u64(child)].test & LEAF == 0
                count = kept
            for tree in range(size):
                node = trees.nodes[u64(ends[tree])]
                add_leaf(node.cut, i64(node.test), trees.pool[pool_starts[tree] :], 1.0, out[row], 0)
