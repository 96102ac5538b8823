"""Sending rows down trees of any size.

A few hundred rows take each step together, and leave the list as they arrive. Their steps do not depend on each
other and have no branch to mispredict, so the processor overlaps their cache misses.
"""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel, routine, u32, u64
from sapwood.kernels.lookup import gather, pick_pairs
from sapwood.kernels.machine import count_ones, on_stack, prefetch, retyped, trailing_zeros
from sapwood.kernels.masks import CHOSEN_FIRST
from sapwood.kernels.simd import bits, lane, lane_numbers, load, pick, resize, splat, store, view, where
from sapwood.model.features import Features, read_feature
from sapwood.model.nodes import FLAG_BITS, LEAF, MASK, MASK_LEVELS, MISSING_LEFT, POOLED, Trees, add_leaf, goes_right

GROUP = 256  # rows that step together
_SIZE = GROUP + 8
# Where each list starts in the room for a group. A walk's name is its row or its tree, and nodes count in int64.
_NAMES, _NODES, _ROOTS, _CELLS, _ENDED_NAMES, _ENDED_NODES, _CUTS, _, _TESTS, _, _ROOM = range(0, 11 * _SIZE, _SIZE)
NO_SUMS, NO_LEAVES = np.empty(0), np.empty((0, 0), np.int32)


class Walker(NamedTuple):
    """One thread's room for a block of rows."""

    x: np.ndarray  # features by rows; only the used features are ever filled
    active: np.ndarray  # an int64 for each row under way
    leaf: np.ndarray  # uint32: where each row ended
    rows: np.ndarray  # uint32: the caller's list of the rows that step together
    lanes: np.ndarray  # uint32: the lists of the walks under way


def new_walker(n_features: int, n_rows: int) -> Walker:
    rows = n_rows + 8 * (n_rows >= 64)  # a power of two would put every feature in the same cache sets
    leaf, listed, lanes = (np.empty(shape, np.uint32) for shape in (n_rows, GROUP, _ROOM))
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
    for i in range(0, count, 8):
        store(walker.lanes, _NAMES + i, load(walker.rows, i, 8))
        store(walker.lanes, _NODES + i, splat(u32(0), 8))
    _step_together(retyped(nodes, np.int64), pool, None, walker.x, walker.x.shape[1], walker.lanes, walker.leaf, count)


@inline
def _step_together(
    words: np.ndarray,
    pool: np.ndarray,
    pool_starts: np.ndarray | None,
    x: np.ndarray,
    stride: int,
    lanes: np.ndarray,
    leaf: np.ndarray,
    count: int,
) -> None:
    """Walk many rows down one tree or, given the trees' ``pool_starts``, one row down many trees.

    Nodes are read as two int64 ``words``: the cut, then the test and the child. They are fetched in a loop of their
    own, because some processors hold back every load until they know where the stores before it go.
    """
    ended = 0
    while count:
        store(lanes, _NAMES + count, splat(u32(0), 8))  # the last eight are filled up with harmless walks
        store(lanes, _NODES + count, splat(u32(0), 8))
        for i in range(0, count, 8):
            cut, word = pick_pairs(words, lanes, _NODES + i)
            store(lanes, _CUTS + 2 * i, view(cut, np.uint32))
            store(lanes, _TESTS + 2 * i, view(word, np.uint32))
            test = resize(word, np.uint32)
            cell = where(test & LEAF == 0, test >> FLAG_BITS, 0)
            store(lanes, _CELLS + i, cell * stride + load(lanes, _NAMES + i, 8) if pool_starts is None else cell)
        kept = 0
        for i in range(0, count, 8):
            cut = view(load(lanes, _CUTS + 2 * i, 16), np.float64)
            word = view(load(lanes, _TESTS + 2 * i, 16), np.int64)
            if stride > 1000:  # so many rows are read at once only for trees that outgrow the cache
                for k in range(8):
                    prefetch(words, 2 * lanes[u64(_TESTS + 2 * (i + k) + 1)])
            if pool_starts is not None and bits(word & (POOLED | LEAF) == POOLED):
                cut = where(word & POOLED != 0, cut + pick(pool_starts, lanes, _NAMES + i, 8), cut)
            right = go_right(cut, word, pool, pick(x, lanes, _CELLS + i, 8))
            child, names = resize(((word >> 32) + right) << 1, np.uint32), load(lanes, _NAMES + i, 8)
            real = 255 if i + 8 <= count else 255 >> (i + 8 - count)  # a bit for each lane that holds a walk
            going = bits(word & LEAF == 0) & real
            if pool_starts is None and going == 255 and kept == i:  # as near the root
                store(lanes, _NODES + i, child)
                kept += 8
                continue
            onward, arrived = load(CHOSEN_FIRST, 8 * going, 8), load(CHOSEN_FIRST, 8 * (going ^ real), 8)
            store(lanes, _ENDED_NAMES + ended, gather(names, arrived))
            store(lanes, _ENDED_NODES + ended, gather(load(lanes, _NODES + i, 8), arrived))
            if pool_starts is not None:
                child += load(lanes, _ROOTS + i, 8)
                store(lanes, _ROOTS + kept, gather(load(lanes, _ROOTS + i, 8), onward))
            store(lanes, _NAMES + kept, gather(names, onward))
            store(lanes, _NODES + kept, gather(child, onward))
            kept, ended = kept + count_ones(going), ended + count_ones(going ^ real)
        count = kept
    for i in range(ended):
        leaf[lanes[u64(_ENDED_NAMES + i)]] = lanes[u64(_ENDED_NODES + i)] >> 1


@inline
def go_right(cut: np.ndarray, word: np.ndarray, pool: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Return ``goes_right`` of eight splits and values, as 0 or 1."""
    missing_right = (word & MISSING_LEFT) ^ MISSING_LEFT
    right = where(x == x, where(x >= cut, splat(i64(1), 8), 0), missing_right)
    if bits(word & (MASK | POOLED) != 0):
        half = 2.0**52  # added to a smaller whole number, it leaves that number in the low bits
        levels = view(cut + half, np.int64)
        level = view(where(x >= 0.0, x, MASK_LEVELS) + half, np.int64) & 63
        is_named = ((levels & ((1 << MASK_LEVELS) - 1)) >> level) & 1
        right = where(word & MASK != 0, is_named ^ missing_right, right)
        listed = bits(word & (POOLED | LEAF) == POOLED)
        while listed:
            k = trailing_zeros(listed)
            listed &= listed - 1
            way = goes_right(lane(cut, k), lane(word, k), pool, lane(x, k))
            right = where(lane_numbers(right) == k, i64(way), right)
    return right


@kernel
def walk_block(trees: Trees, walker: Walker, count: int, out: np.ndarray, leaves: np.ndarray) -> None:
    """Add each tree's values to ``out``, flat by rows and outputs, or write its leaf in ``leaves``.

    The one that is not wanted is ``NO_SUMS`` or ``NO_LEAVES``.
    """
    width = out.size // count
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] :], trees.pool[trees.pool_starts[tree] :]
        size = trees.starts[tree + 1] - trees.starts[tree]
        for i in range(0, size if size < 32 * count else 0, 4):  # the rows will need most of it, in no order
            prefetch(nodes, i)
        for first in range(0, count, GROUP):
            stop = min(first + GROUP, count)
            for row in range(first, stop):
                walker.rows[row - first] = row
            descend(nodes, pool, walker, stop - first)
            for row in range(first, stop):
                node = nodes[walker.leaf[u64(row)]]
                if width == 1 and not node.test & POOLED:  # with an address that waits for no load
                    out[u64(row)] += node.cut
                elif width:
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


@kernel
def walk_rows(
    x: np.ndarray,
    out: np.ndarray,
    words: np.ndarray,
    starts: np.ndarray,
    pool: np.ndarray,
    pool_starts: np.ndarray,
    intercept: np.ndarray,
    divisor: float,
) -> None:
    """Write the raw predictions of a few rows of features."""
    n_trees, room, leaf = starts.size - 1, on_stack(_ROOM, np.uint32), on_stack(GROUP, np.uint32)
    for row in range(out.shape[0]):
        sums, only = out[row], 0.0  # a single output is added up in a register
        for k in range(sums.size):
            sums[k] = 0.0
        first = 0
        while first < n_trees:
            count, group = min(GROUP, n_trees - first), words[2 * starts[first] :]
            while count > 1 and starts[first + count] - starts[first] > 1 << 31:  # their words count in 32 bits
                count //= 2
            for tree in range(count):
                room[u64(_NAMES + tree)] = tree
                room[u64(_NODES + tree)] = room[u64(_ROOTS + tree)] = 2 * (starts[u64(first + tree)] - starts[first])
            _step_together(group, pool, pool_starts[first:], x[row], 1, room, leaf, count)
            for tree in range(count):
                at = u64(2 * leaf[tree])
                cut, test = retyped(group, np.float64)[at], i64(u32(group[at + u64(1)]))
                if test & POOLED:
                    sums[0] += only
                    add_leaf(cut + pool_starts[first + tree], test, pool, 1.0, sums, 0)
                    only, sums[0] = sums[0], 0.0
                elif test >> FLAG_BITS:
                    sums[test >> FLAG_BITS] += cut
                else:
                    only += cut
            first += count
        sums[0] = only
        for k in range(sums.size):
            sums[k] = sums[k] / divisor + intercept[k]
