"""A model as other engines can hold it: scores, each a sum of trees with one number in a leaf.

There is a score for each output. A branch that adds nothing to a score is a leaf of zero in it, so a tree that serves
one class is written once, and a tree with vector leaves once for each class that it adds to.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.column import Column
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.tree import TreeClassifier
from sapwood.model.nodes import FLAG_BITS, MASK, MISSING_LEFT, POOLED, Trees


class Score(NamedTuple):
    """All three are rising positions in the model's nodes, with ``values`` beside ``leaves``."""

    splits: np.ndarray
    leaves: np.ndarray
    roots: np.ndarray
    values: np.ndarray


class Scores:
    """A classification tree has one more score than outputs: the position of its leaf's class, which settles ties."""

    def __init__(self, model: Any) -> None:
        if not isinstance(model, Estimator):
            raise InputError(f"Only sapwood's own models can be exported, and this is a {type(model).__name__}.")
        self.ensemble = ensemble = model._model
        self.classes = _plain_classes(model.classes_) if hasattr(model, "classes_") else None
        self.has_labels = isinstance(model, TreeClassifier)
        trees = ensemble.trees
        self.left, self.feature, self.cut = trees.left, trees.feature, trees.nodes["cut"]
        self.missing_left = trees.nodes["test"] & MISSING_LEFT > 0
        self.is_set = (trees.nodes["test"] & (MASK | POOLED) > 0) & ~trees.is_leaf
        self._terms = _leaf_terms(trees, ensemble.n_outputs)
        if isinstance(model, TreeClassifier):
            leaves = np.flatnonzero(trees.is_leaf)
            self._terms.append((leaves, model.full_tree_.labels[model.full_nodes_][leaves].astype(float)))

    def column(self, feature: int) -> Column:
        return self.ensemble.schema.columns[self.ensemble.features.source[feature]]

    def level_numbers(self, feature: int) -> np.ndarray:
        """Return the number that a feature gives to each level of its column."""
        lookup = self.ensemble.features.lookup(feature)
        return lookup if lookup.size else np.arange(len(self.column(feature).levels), dtype=float)

    def split(self, limit: int, reason: str) -> list[Score]:
        """Return the scores, unless they have more than ``limit`` splits between them."""
        scores, n_splits = [], 0
        for score in self._each_score():
            scores.append(score)
            n_splits += score.splits.size
            if n_splits > limit:
                raise InputError(f"The model comes to more than {limit:,} splits, {reason}")
        return scores

    def _each_score(self) -> Iterator[Score]:
        left, roots = self.left, self.ensemble.trees.starts[:-1]
        parent = np.full(left.size, -1)
        inner = np.flatnonzero(left >= 0)
        parent[left[inner]] = parent[left[inner] + 1] = inner
        for nodes, values in self._terms:
            adds, front = np.zeros(left.size, bool), nodes[values != 0]
            while front.size:
                adds[front] = True
                front = parent[front]
                front = np.unique(front[(front >= 0) & ~adds[front]])
            splits = inner[adds[inner]]
            tops = roots[adds[roots]] if adds.any() else roots[:1]
            is_leaf = np.zeros(left.size, bool)
            is_leaf[np.concatenate([tops, left[splits], left[splits] + 1])] = True
            is_leaf[splits] = False
            leaves = np.flatnonzero(is_leaf)
            yield Score(splits, leaves, tops, np.bincount(nodes, values, left.size)[leaves].astype(float))


def has_text_levels(column: Column) -> bool:
    return not column.levels or any(isinstance(level, str) for level in column.levels)


def _leaf_terms(trees: Trees, n_outputs: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return, for each output, the leaves that add to it and what they add."""
    cut, test = trees.nodes["cut"], trees.nodes["test"]
    plain, pooled = (np.flatnonzero(trees.is_leaf & (test & POOLED == flag)) for flag in (0, POOLED))
    heads = trees.pool_starts[trees.tree_of_node[pooled]] + cut[pooled].astype(np.int64)
    counts = trees.pool[heads].astype(np.int64)
    pairs = np.repeat(heads + 1 - 2 * (np.cumsum(counts) - counts), counts) + 2 * np.arange(counts.sum())
    nodes = np.concatenate([plain, np.repeat(pooled, counts)])
    outputs = np.concatenate([test[plain] >> FLAG_BITS, trees.pool[pairs].astype(np.uint32)])
    values = np.concatenate([cut[plain], trees.pool[pairs + 1]])
    ends = np.cumsum(np.bincount(outputs, minlength=n_outputs))
    return [(nodes[part], values[part]) for part in np.split(np.argsort(outputs, kind="stable"), ends[:-1])]


def _plain_classes(classes: np.ndarray) -> list[Any]:
    """Return classes as numbers or booleans if they all are, and else as text."""
    if classes.dtype.kind not in "mM" and all(isinstance(label, int | float) for label in classes.tolist()):
        return classes.tolist()
    return [str(label) for label in classes]
