"""Quantile forests (Meinshausen, 2006): a row's distribution is the training targets that share its leaves.

Each tree lists its distinct in-bag rows leaf by leaf. A row is known only by the rank of its target, so that
nothing links a stored target to a training row.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.table import Table
from sapwood.kernels.compile import i64, kernel
from sapwood.kernels.machine import trailing_zeros
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.checks import require, require_vector
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import Trees
from sapwood.model.walk import NO_SUMS, Walker, walk_block


class LeafTargets(NamedTuple):
    targets: np.ndarray  # rising
    weights: np.ndarray  # of each target
    members: np.ndarray  # uint32 positions in `targets`; a leaf's start at its `child`, within its tree's part

    def check(self, trees: Trees) -> None:
        require_vector(self.targets, np.float64, None, "the list of targets")
        require_vector(self.weights, np.float64, self.targets.size, "the list of weights")
        sizes, leaves = trees.rows[trees.starts[:-1]].astype(np.int64), trees.is_leaf
        require_vector(self.members, np.uint32, sizes.sum(), "the list of members")
        ends = np.maximum.reduceat((trees.nodes["child"].astype(np.int64) + trees.rows) * leaves, trees.starts[:-1])
        require(trees.rows.all() and (ends <= sizes).all(), "a leaf's members are wrong")
        require(self.members.max() < self.targets.size and (self.weights > 0).all(), "a member is unknown")


def leaf_targets(y: np.ndarray, weight: np.ndarray, members: np.ndarray, threads: int) -> LeafTargets:
    """``members`` lists rows, and is overwritten."""
    order = np.argsort(y)
    rank = np.empty(y.size, np.uint32)
    rank[order] = np.arange(y.size)
    thread_map(lambda span: _renumber(members[slice(*span)], rank), spans(members.size, 1 << 20), threads)
    return LeafTargets(y[order], weight[order], members)


def predict_quantiles(
    forest: Ensemble, kept: LeafTargets, table: Table, levels: np.ndarray, threads: int
) -> np.ndarray:
    """Return, by row and level, the least target at which the row's distribution reaches the level."""
    trees, order, n = forest.trees, np.argsort(levels), kept.targets.size
    firsts = np.concatenate([[0], np.cumsum(trees.rows[trees.starts[:-1]], dtype=np.int64)])
    out = np.empty((table.n_rows, levels.size))

    def visit(walker: Walker, start: int, count: int) -> None:
        leaves = np.empty((count, trees.n_trees), np.int32)
        walk_block(trees, walker, count, NO_SUMS, leaves)
        marks = np.zeros(n // 64 + 1, np.int64), np.zeros(n // 4096 + 1, np.int64)
        _read_off(trees, kept, firsts, leaves, levels[order], np.zeros(n), *marks, out[start : start + count])

    forest.each_block(table, visit, threads)
    return out[:, np.argsort(order)]


@kernel
def _renumber(members: np.ndarray, rank: np.ndarray) -> None:
    for i in range(members.size):
        members[i] = rank[members[i]]


@kernel
def _read_off(
    trees: Trees,
    kept: LeafTargets,
    firsts: np.ndarray,
    leaves: np.ndarray,
    levels: np.ndarray,
    mass: np.ndarray,
    marks: np.ndarray,
    marked_words: np.ndarray,
    out: np.ndarray,
) -> None:
    """Two layers of bits mark the ranks that have mass, so they are met in order without a sort."""
    n_trees = leaves.shape[1]
    for row in range(leaves.shape[0]):
        for tree in range(n_trees):
            leaf = trees.starts[tree] + leaves[row, tree]
            first, total = firsts[tree] + trees.nodes[leaf].child, 0.0
            members = kept.members[first : first + trees.rows[leaf]]
            for member in members:
                total += kept.weights[member]
            for member in members:
                mass[member] += kept.weights[member] / total
                marks[member >> 6] |= 1 << (i64(member) & 63)
                marked_words[member >> 12] |= 1 << (i64(member >> 6) & 63)
        reached, level, rank = 0.0, 0, 0
        for top in range(marked_words.size):
            while marked_words[top]:
                word = 64 * top + trailing_zeros(marked_words[top])
                marked_words[top] &= marked_words[top] - 1
                while marks[word]:
                    rank = 64 * word + trailing_zeros(marks[word])
                    marks[word] &= marks[word] - 1
                    reached, mass[rank] = reached + mass[rank], 0.0
                    while level < levels.size and reached >= levels[level] * n_trees * (1 - 1e-12):
                        out[row, level] = kept.targets[rank]
                        level += 1
        for rest in range(level, levels.size):
            out[row, rest] = kept.targets[rank]
