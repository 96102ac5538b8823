"""Small trees that answer questions about a table or a model: does one column give the target away, and what
simple rules come near the model?
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.estimators.base import Estimator
from sapwood.estimators.tree import Tree, TreeClassifier, TreeRegressor

# The share of a constant's loss that one column must remove. Petal width removes 0.89 for the three irises.
_GIVEAWAY_OF_NUMBERS, _GIVEAWAY_OF_CLASSES = 0.95, 0.9
_READABLE_LEAVES, _MOST_LEAVES = 8, 16


class Sketch(NamedTuple):
    """A tree that a person can read, and how well it follows a model on ``n_checked`` rows that it did not see."""

    tree: Tree
    fidelity: float  # R² or, for classes, the share of rows on which the two agree
    n_checked: int


def only(table: Table, columns: Sequence[int]) -> Table:
    return Table([table.column(j) for j in columns], table.n_rows)


def ranks(values: np.ndarray) -> np.ndarray:
    """Return a target that no outlier upsets. Missing values come last."""
    _, positions, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[positions]


def probe_tree(schema: Schema, table: Table, columns: Sequence[int], y: np.ndarray, classes: np.ndarray | None) -> Tree:
    """Return a pruned tree on some columns of rows that are encoded already."""
    part, ones = replace(schema, columns=tuple(schema.columns[j] for j in columns)), np.ones(y.size)
    tree: Tree = (TreeRegressor if classes is None else TreeClassifier)(cv=3, n_jobs=1)
    return tree.fit_prepared(Training(part, only(table, columns), y, ones, classes, None, ones > 0, None))


def giveaways(model: Estimator, table: Table, y: np.ndarray, columns: Sequence[int]) -> dict[int, float]:
    """Return those columns that alone nearly give the target away, each with the share of the loss that it removes."""
    classes, found = getattr(model, "classes_", None), {}
    target, bar = (ranks(y), _GIVEAWAY_OF_NUMBERS) if classes is None else (y, _GIVEAWAY_OF_CLASSES)
    for j in columns:
        loss = probe_tree(model.schema_, table, [j], target, classes).path_.get("cv_loss")
        if loss is not None and loss.min() < (1 - bar) * loss.iloc[-1]:
            found[j] = 1 - loss.min() / loss.iloc[-1]
    return found


def sketch(model: Estimator, table: Table, columns: Sequence[int], rare: int | None = None) -> Sketch:
    """Fit a small tree to a model's predictions on three rows in four, and check it on the others.

    A ``rare`` class may never be the likeliest, so the tree then follows its probability.
    """
    if isinstance(model, Tree) and model.n_leaves_ <= _MOST_LEAVES:
        return Sketch(model, 1.0, 0)
    classes, predicted = getattr(model, "classes_", None) if rare is None else None, _predict(model, table, rare)
    checked, fitted = np.split(np.random.default_rng(0).permutation(table.n_rows), [table.n_rows // 4])
    tree = probe_tree(model.schema_, table.take(fitted), columns, predicted[fitted], classes)
    sizes = tree.path_["n_leaves"]
    most = min(max(_READABLE_LEAVES, 0 if classes is None else classes.size), _MOST_LEAVES, tree.n_leaves_)
    tree = tree.prune(n_leaves=int(sizes[sizes <= most].max()))
    if not checked.size:
        return Sketch(tree, np.nan, 0)
    ours, theirs = _predict(tree, only(table.take(checked), columns)), predicted[checked]
    if classes is not None:
        return Sketch(tree, float(np.mean(ours == theirs)), checked.size)
    return Sketch(tree, 1 - np.mean((ours - theirs) ** 2) / theirs.var() if np.ptp(theirs) else np.nan, checked.size)


def _predict(model: Estimator, table: Table, of_class: int | None = None) -> np.ndarray:
    response = model.ensemble_.respond(model.ensemble_.raw(table, model._threads))
    if of_class is not None:
        return response[:, of_class]
    return response if response.ndim == 1 else response.argmax(axis=1).astype(float)
