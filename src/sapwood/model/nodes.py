"""Trees as flat arrays.

A node is 16 bytes. ``test`` holds its flags and, above them, a feature or an output.

* A split sends a row to node ``child`` (left) or ``child + 1`` (right), counted from the tree's root, and
  always later than itself. Missing values go left if ``MISSING_LEFT``. Otherwise ``x < cut`` goes left, so
  a cut of -inf parts the missing from the rest.
* A category split names the levels that do not go the way of the missing values. With ``MASK`` they are
  the bits of the whole number ``cut``. With ``POOLED``, ``cut`` is a position in the tree's part of
  ``pool``, which holds a count and that many rising levels; then, likewise, any levels that are known to
  have gone the other way.
* A ``LEAF`` adds ``cut`` to one output. With ``POOLED``, ``cut`` is a position in the pool, which holds a
  count and that many pairs of an output and a value.
* ``CHAINED`` marks a split that carries on its parent's multiway split.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel, u64
from sapwood.kernels.machine import select
from sapwood.kernels.memory import require_memory
from sapwood.kernels.threads import thread_map

MISSING_LEFT, LEAF, MASK, POOLED, CHAINED = 1, 2, 4, 8, 16
FLAG_BITS = 5
MASK_LEVELS = 52  # the bits of a float64's fraction

NODE = np.dtype([("cut", np.float64), ("test", np.uint32), ("child", np.uint32)])


class Trees(NamedTuple):
    nodes: np.ndarray
    rows: np.ndarray  # uint32: training rows that reached each node
    weight: np.ndarray  # their weight, with repeated draws
    gain: np.ndarray  # the fall in impurity or loss at each split
    pool: np.ndarray
    starts: np.ndarray  # of each tree in `nodes`, and the end of the last
    pool_starts: np.ndarray  # likewise in `pool`

    @property
    def n_trees(self) -> int:
        return self.starts.size - 1

    @property
    def is_leaf(self) -> np.ndarray:
        return self.nodes["test"] & LEAF > 0

    @property
    def is_link(self) -> np.ndarray:
        """Which splits carry on their parent's multiway split."""
        return self.nodes["test"] & (CHAINED | LEAF) == CHAINED

    @property
    def feature(self) -> np.ndarray:
        """Each split's feature, and -1 at the leaves."""
        return np.where(self.is_leaf, -1, (self.nodes["test"] >> FLAG_BITS).astype(np.int32))

    @property
    def tree_of_node(self) -> np.ndarray:
        return np.repeat(np.arange(self.n_trees), np.diff(self.starts))

    @property
    def left(self) -> np.ndarray:
        """Each split's left child as a position in ``nodes``, and -1 at the leaves."""
        return np.where(self.is_leaf, -1, self.nodes["child"] + self.starts[self.tree_of_node])

    def part(self, first: int, stop: int) -> "Trees":
        """Return a run of the trees, sharing their memory."""
        starts, pool_starts = self.starts[first : stop + 1], self.pool_starts[first : stop + 1]
        at, pool = slice(starts[0], starts[-1]), self.pool[pool_starts[0] : pool_starts[-1]]
        per_node = self.nodes[at], self.rows[at], self.weight[at], self.gain[at]
        return Trees(*per_node, pool, starts - starts[0], pool_starts - pool_starts[0])

    def copy(self) -> "Trees":
        nodes = self.nodes.view(np.int64).copy().view(NODE)  # records copy slowly
        return Trees(nodes, *map(np.ndarray.copy, self[1:]))

    def take(self, order: np.ndarray) -> "Trees":
        """Return a copy with the trees in another order."""
        (at, starts), (pooled, pool_starts) = _runs(self.starts, order), _runs(self.pool_starts, order)
        per_node = self.nodes.take(at), self.rows.take(at), self.weight.take(at), self.gain.take(at)
        return Trees(*per_node, self.pool[pooled], starts, pool_starts)

    def levels(self, node: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the levels that a category split sends against the missing values, and those seen with them."""
        cut, test, _ = self.nodes[node].item()
        if test & MASK:
            return np.flatnonzero(int(cut) >> np.arange(MASK_LEVELS) & 1), np.empty(0, np.int64)
        pool = self.pool[self.pool_starts[np.searchsorted(self.starts, node, "right") - 1] + int(cut) :]
        others = pool[1 + int(pool[0]) :]
        return pool[1 : 1 + int(pool[0])].astype(np.int64), others[1 : 1 + int(others[0])].astype(np.int64)

    def splits_by_feature(self, n_features: int) -> np.ndarray:
        """Return each feature's number of splits and the sum of their gains."""
        sums = np.zeros((n_features + 1, 2))
        _count_splits(self.nodes, self.gain, sums)
        return sums[:-1]

    def values(self, n_outputs: int) -> np.ndarray:
        """Return what each node adds to each output: at a split, the weighted mean over its leaves."""
        require_memory(8 * self.nodes.size * n_outputs, "Each node's value for each class")
        values = np.zeros((self.nodes.size, n_outputs))
        _fill_values(self, values)
        return values


def _runs(bounds: np.ndarray, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions in some runs, one run after another, and their new bounds."""
    sizes = np.diff(bounds)[order]
    new = np.concatenate([[0], np.cumsum(sizes)])
    return np.arange(new[-1]) + np.repeat(bounds[order] - new[:-1], sizes), new


def empty_trees(n_trees: int, n_nodes: int, n_pooled: int) -> Trees:
    """Return room for a grower to write trees in."""
    per_node = np.empty(n_nodes, NODE), np.empty(n_nodes, np.uint32), np.empty(n_nodes), np.empty(n_nodes)
    return Trees(*per_node, np.empty(n_pooled), np.zeros(n_trees + 1, np.int64), np.zeros(n_trees + 1, np.int64))


def join_trees(parts: Sequence[Trees], threads: int = 1) -> Trees:
    """Return a copy of several runs of trees as one."""
    firsts = [0, *accumulate(part.nodes.size for part in parts)]
    pool_firsts = [0, *accumulate(part.pool.size for part in parts)]
    out = empty_trees(0, firsts[-1], pool_firsts[-1])

    def copy(i: int) -> None:
        part, nodes = parts[i], slice(firsts[i], firsts[i + 1])
        out.nodes[nodes].view(np.uint8)[:] = part.nodes.view(np.uint8)  # records copy slowly
        out.rows[nodes], out.weight[nodes], out.gain[nodes] = part.rows, part.weight, part.gain
        out.pool[pool_firsts[i] : pool_firsts[i + 1]] = part.pool

    thread_map(copy, range(len(parts)), threads if firsts[-1] > 200_000 else 1)
    starts = np.concatenate([[0], *(part.starts[1:] + first for part, first in zip(parts, firsts, strict=False))])
    pool_starts = [part.pool_starts[1:] + first for part, first in zip(parts, pool_firsts, strict=False)]
    return out._replace(starts=starts, pool_starts=np.concatenate([[0], *pool_starts]))


@inline
def goes_right(cut: float, test: int, pool: np.ndarray, x: float) -> bool:
    """Return the way that a split sends a value. ``pool`` starts at the split's tree."""
    missing_right = test & MISSING_LEFT == 0
    if test & (MASK | POOLED) == 0:
        return (x >= cut) | ((x != x) & missing_right)
    if test & MASK:
        level = i64(x if x >= 0 else MASK_LEVELS)
        return ((i64(cut) >> level) & 1 != 0) != missing_right
    at = u64(cut) + u64(1)
    span = u64(pool[at - u64(1)])
    while span > 1:
        half = span >> u64(1)
        at = u64(select(pool[at + half] <= x, at + half, at))
        span -= half
    return (pool[at] == x) != missing_right


@inline
def add_leaf(cut: float, test: int, pool: np.ndarray, share: float, out: np.ndarray, at: int) -> None:
    """Add ``share`` of a leaf's values to the outputs that start at ``out[at]``."""
    if test & POOLED == 0:
        out[u64(at + (test >> FLAG_BITS))] += share * cut
    else:
        first = i64(cut) + 1
        for pair in range(first, first + 2 * i64(pool[first - 1]), 2):
            out[u64(at + i64(pool[u64(pair)]))] += share * pool[u64(pair + 1)]


@kernel
def _count_splits(nodes: np.ndarray, gain: np.ndarray, sums: np.ndarray) -> None:
    for index in range(nodes.size):
        test = nodes[index].test
        feature = u64(select(test & LEAF != 0, sums.shape[0] - 1, test >> FLAG_BITS))
        sums[feature, 0] += 1
        sums[feature, 1] += gain[index]


@kernel
def _fill_values(trees: Trees, values: np.ndarray) -> None:
    for tree in range(trees.starts.size - 1):
        root, pool = trees.starts[tree], trees.pool[trees.pool_starts[tree] :]
        for index in range(trees.starts[tree + 1] - 1, root - 1, -1):
            node = trees.nodes[index]
            if node.test & LEAF:
                add_leaf(node.cut, node.test, pool, 1.0, values[index], 0)
                continue
            left = root + node.child
            both = trees.weight[left] + trees.weight[left + 1]
            share = trees.weight[left + 1] / both if both > 0 else 0.5
            for k in range(values.shape[1]):
                values[index, k] = values[left, k] + share * (values[left + 1, k] - values[left, k])
