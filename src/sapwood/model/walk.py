"""Sending rows down trees of any size.

A few hundred rows take each step together. Their steps do not depend on each other and have no branch to
mispredict, so the processor overlaps their cache misses.
"""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, kernel, routine, u32, u64
from sapwood.model.features import Features, read_feature
from sapwood.model.nodes import FLAG_BITS, LEAF, Trees, add_leaf, goes_right

GROUP = 256  # rows that step together


class Walker(NamedTuple):
    """One thread's room for a block of rows."""

    x: np.ndarray  # features by rows; only the used features are ever filled
    active: np.ndarray  # int64: for each row under way, its node above bit 32 and its row below
    leaf: np.ndarray  # uint32: where each row ended
    rows: np.ndarray  # uint32: room for a caller's list of the rows that step together


def new_walker(n_features: int, n_rows: int) -> Walker:
    rows = n_rows + 8 * (n_rows >= 64)  # a power of two would put every feature in the same cache sets
    return Walker(
        np.empty((n_features, rows)), np.empty(GROUP, np.int64), np.empty(n_rows, np.uint32), np.empty(GROUP, np.uint32)
    )


@kernel
def read_block(layout: np.ndarray, features: Features, used: np.ndarray, start: int, count: int, x: np.ndarray) -> None:
    """Read ``count`` rows of the used features into ``x``."""
    for first in range(0, count, GROUP):
        for feature in used:
            read_feature(layout, features, feature, start + first, x[feature, first : min(first + GROUP, count)])


@routine
def descend(nodes: np.ndarray, pool: np.ndarray, walker: Walker, count: int) -> None:
    """Take the first ``count`` rows of ``walker.active`` from the root of one tree to its leaves."""
    x, active, leaf, _ = walker
    if nodes[0].test & LEAF:
        for i in range(count):
            leaf[active[i]] = 0
        return
    while count:
        kept = 0
        for i in range(count):
            row = u32(active[i])
            node = nodes[u64(active[i] >> 32)]
            test = i64(node.test)
            child = i64(node.child) + goes_right(node.cut, test, pool, x[u64(test >> FLAG_BITS), row])
            leaf[row] = child
            active[u64(kept)] = child << 32 | row
            kept += nodes[u64(child)].test & LEAF == 0
        count = kept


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
                walker.active[row - first] = row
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
