"""Weakest-link pruning (Breiman et al., 1984) and its cross-validation, in near-linear time.

Each split has one alpha at which it collapses. So a node is a leaf of the pruned tree for one range of alpha,
and a sum over the leaves of every subtree on the path is one cumulative sum.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from sapwood.kernels.compile import i64, kernel, routine
from sapwood.model.nodes import LEAF, NODE, POOLED, Trees

_TIE = 1e-9
_LEAST_SHARE = 0.001  # stands in for a probability of 0 in a held-out deviance, as in R


@dataclass(frozen=True, eq=False)
class FullTree:
    """One unpruned tree or, to validate one, the trees of several folds.

    ``leaf_squares`` is each node's sum of squares if it is a leaf of a regression tree. ``residuals`` has each
    training row's leaf and its residual there, which a file does not hold.
    """

    tree: Trees
    n_outputs: int
    leaf_squares: np.ndarray | None
    residuals: tuple[np.ndarray, np.ndarray] | None = None
    _collapses: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @cached_property
    def left(self) -> np.ndarray:
        return self.tree.left

    @cached_property
    def is_link(self) -> np.ndarray:
        return self.tree.is_link

    @cached_property
    def parent(self) -> np.ndarray:
        """Each node's parent, passing over the links of a multiway split. A root has -1."""
        parent = np.full(self.left.size, -1)
        splits = np.flatnonzero(self.left >= 0)
        parent[self.left[splits]] = parent[self.left[splits] + 1] = splits
        for link in np.flatnonzero(self.is_link):
            parent[self.left[link] : self.left[link] + 2] = parent[link]
        return parent

    @cached_property
    def values(self) -> np.ndarray:
        """Each node's prediction. A leaf without rows has its parent's."""
        values = self.tree.values(self.n_outputs)
        empty = self.tree.rows == 0
        values[empty] = values[self.parent[empty]]
        return values

    @cached_property
    def shares(self) -> np.ndarray:
        return np.hstack([1 - self.values, self.values]) if self.n_outputs == 1 else self.values

    @cached_property
    def labels(self) -> np.ndarray:
        """Each node's commonest class. A tie goes to the parent's label if that is among the tied."""
        tied = self.shares >= self.shares.max(axis=1, keepdims=True) - _TIE
        labels = tied.argmax(axis=1)
        for node in np.flatnonzero((tied.sum(axis=1) > 1) & (self.parent >= 0)):
            if tied[node, labels[self.parent[node]]]:
                labels[node] = labels[self.parent[node]]
        return labels

    def costs(self, measure: str) -> np.ndarray:
        """Return each node's cost as a leaf: sum of squares, Brier score, deviance or errors."""
        if self.leaf_squares is not None:
            return self.sum_up((self.leaf_squares + self.tree.gain)[:, None])[:, 0]
        if measure == "entropy":
            return -2 * self.tree.weight * (self.shares * np.log(np.maximum(self.shares, 1e-300))).sum(axis=1) + 0.0
        purity = (self.shares**2).sum(axis=1) if measure == "gini" else self.shares.max(axis=1)
        return self.tree.weight * (1 - purity)

    def sum_up(self, by_node: np.ndarray) -> np.ndarray:
        """Add each node's row to those of all its ancestors, in place."""
        _sum_up(self.left, by_node)
        return by_node

    def collapse_alphas(self, measure: str) -> np.ndarray:
        """Return the total cost per leaf from which on each split is gone; -inf for the leaves."""
        if measure not in self._collapses:
            self._collapses[measure] = self._find_collapse_alphas(measure)
        return self._collapses[measure]

    def _find_collapse_alphas(self, measure: str) -> np.ndarray:
        splits = np.flatnonzero(self.left >= 0)
        drop = self.tree.gain.copy()
        if self.leaf_squares is None:
            costs = self.costs(measure)
            drop[splits] = costs[splits] - costs[self.left[splits]] - costs[self.left[splits] + 1]
            drop[drop < 1e-11 * self.tree.weight] = 0.0
        alphas = np.full(self.left.size, -np.inf)
        heap = np.full((self.left.size, 3), -1)
        _collapse(self.left, self.is_link, drop, np.ones(self.left.size), heap, alphas)
        return alphas

    def alphas(self, measure: str) -> np.ndarray:
        """Return the alpha at which each step of the path begins: -inf for the full tree, then rising."""
        collapse = self.collapse_alphas(measure)
        steps = np.unique(collapse[collapse > -np.inf])
        is_last_of_tie = np.append(steps[1:] > steps[:-1] * (1 + 2 * _TIE), True)[: steps.size]
        return np.concatenate([[-np.inf], steps[is_last_of_tie]])

    def _splits_at(self, measure: str, step: int) -> np.ndarray:
        return self.collapse_alphas(measure) > self.alphas(measure)[step] if step else self.left >= 0

    def tops(self, measure: str, step: int) -> np.ndarray:
        """Return, for each node, itself or the leaf that takes its place at a step of the path."""
        is_kept = self._splits_at(measure, step)[self.parent] | (self.parent < 0)
        tops = np.where(is_kept, np.arange(is_kept.size), self.parent)
        while not is_kept[tops].all():
            tops = tops[tops]
        return tops

    def held_out_losses(self, leaves: np.ndarray, y: np.ndarray, weight: np.ndarray, measure: str) -> np.ndarray:
        """Return, if each node were a leaf, the weighted sums of its rows' losses and of their squares."""
        losses = np.zeros((self.left.size, 2))
        if self.leaf_squares is not None:
            _add_losses(self.parent, leaves, y, weight, self.values, True, losses)
            return losses
        if measure == "entropy":
            table = -2 * np.log(np.where(self.shares > 1e-12, self.shares, _LEAST_SHARE))
        elif measure == "gini":
            table = 1 - 2 * self.shares + (self.shares**2).sum(axis=1, keepdims=True)
        else:
            table = (np.arange(self.shares.shape[1]) != self.labels[:, None]).astype(float)
        _add_losses(self.parent, leaves, y, weight, table, False, losses)
        return losses

    def leaf_steps(self, measure: str, alphas: np.ndarray, scale: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the range of the rising alphas, times its ``scale``, in which each node is a leaf."""
        first = np.searchsorted(alphas * (1 + _TIE), self.collapse_alphas(measure) / scale)
        return np.array([first, np.where(self.parent >= 0, first[self.parent], alphas.size)])

    def prune(self, measure: str, step: int) -> tuple[Trees, np.ndarray]:
        """Return the tree at a step of the path, and where each of its nodes was in this one."""
        if not step and np.count_nonzero(self.tree.rows) == self.tree.rows.size:
            return self.tree, np.arange(self.tree.rows.size)
        is_split = self._splits_at(measure, step)
        kept = np.flatnonzero(is_split[self.parent] | (self.parent < 0))
        nodes, is_leaf = self.tree.nodes[kept], ~is_split[kept]
        nodes["child"] = np.searchsorted(kept, nodes["child"])
        leaves, pool = np.zeros(is_leaf.sum(), NODE), self.tree.pool
        values = self.values[kept[is_leaf]]
        if self.n_outputs == 1:
            leaves["cut"], leaves["test"] = values[:, 0], LEAF
        else:
            leaf, output = np.nonzero(values)
            counts = np.bincount(leaf, minlength=leaves.size)
            first = np.cumsum(1 + 2 * counts) - 1 - 2 * counts
            listed = np.insert(
                np.column_stack([output, values[leaf, output]]).ravel(), first - np.arange(leaves.size), counts
            )
            leaves["cut"], leaves["test"] = pool.size + first, LEAF | POOLED
            pool = np.concatenate([pool, listed])
        nodes[is_leaf] = leaves
        gain = np.where(is_leaf, 0.0, self.tree.gain[kept])
        ends = np.array([0, kept.size]), np.array([0, pool.size])
        return Trees(nodes, self.tree.rows[kept], self.tree.weight[kept], gain, pool, *ends), kept


def leaf_sums(steps: np.ndarray, by_node: np.ndarray, n_steps: int) -> np.ndarray:
    """Return the sum of ``by_node`` over the leaves at each step, given ``leaf_steps``."""
    ever = steps[0] < steps[1]
    gained, lost = (np.bincount(at[ever], by_node[ever], n_steps + 1)[:-1] for at in steps)
    return np.cumsum(gained.astype(np.longdouble) - lost).astype(float)


@kernel
def _sum_up(left: np.ndarray, by_node: np.ndarray) -> None:
    for node in range(left.size - 1, -1, -1):
        if left[node] >= 0:
            for k in range(by_node.shape[1]):
                by_node[node, k] += by_node[left[node], k] + by_node[left[node] + 1, k]


@kernel
def _add_losses(
    parent: np.ndarray,
    leaves: np.ndarray,
    y: np.ndarray,
    weight: np.ndarray,
    table: np.ndarray,
    squared: bool,
    out: np.ndarray,
) -> None:
    for row in range(leaves.size):
        node = i64(leaves[row])
        while node >= 0:
            loss = (y[row] - table[node, 0]) ** 2 if squared else table[node, i64(y[row])]
            out[node, 0] += weight[row] * loss
            out[node, 1] += weight[row] * loss * loss
            node = parent[node]


@routine
def _merge(heap: np.ndarray, alphas: np.ndarray, a: int, b: int) -> int:
    """Merge two skew heaps, greatest alpha on top. Columns 0 and 1 of ``heap`` are a member's children."""
    top = last = -1
    while True:
        if a < 0 or (b >= 0 and alphas[b] > alphas[a]):
            a, b = b, a
        if last < 0:
            top = a
        else:
            heap[last, 0] = a
        if b < 0:
            return top
        last, a = a, heap[a, 1]
        heap[last, 1] = heap[last, 0]


@kernel
def _collapse(
    left: np.ndarray, is_link: np.ndarray, drop: np.ndarray, splits: np.ndarray, heap: np.ndarray, alphas: np.ndarray
) -> None:
    """From the leaves up, a split absorbs those below it that would outlast it: they can only go together.

    Column 2 of ``heap`` is the top of the heap of the groups of splits in a node's subtree.
    """
    for node in range(left.size - 1, -1, -1):
        if left[node] >= 0:
            top = _merge(heap, alphas, heap[left[node], 2], heap[left[node] + 1, 2])
            while not is_link[node] and top >= 0 and alphas[top] * splits[node] > drop[node]:
                drop[node] += drop[top]
                splits[node] += splits[top]
                top = _merge(heap, alphas, heap[top, 0], heap[top, 1])
            alphas[node] = np.inf if is_link[node] else drop[node] / splits[node]
            heap[node, 2] = _merge(heap, alphas, top, node)
    for node in range(left.size):
        if left[node] >= 0:
            for child in range(left[node], left[node] + 2):
                alphas[child] = min(alphas[child], alphas[node])
