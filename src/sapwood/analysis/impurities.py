"""The arithmetic behind the choice of one split."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.problem import infer_task
from sapwood.analysis.result import Result, figure
from sapwood.data.schema import Schema
from sapwood.data.training import Training
from sapwood.engine.cart.grower import Grower
from sapwood.engine.cart.sample import make_sample
from sapwood.engine.cart.state import CRITERIA, Rules
from sapwood.engine.cart.validation import as_ensemble
from sapwood.estimators.parameters import check, one_of
from sapwood.estimators.tree import TreeClassifier, TreeRegressor
from sapwood.kernels.threads import thread_map
from sapwood.model.features import make_features
from sapwood.model.nodes import Trees, join_trees

_ROWS_FOR_THREADS = 10_000


class SplitTable(Result):
    """A row for each column, best first: its ``split``, and by each measure the children's impurity and the gain.

    ``parent`` holds the impurities before the split. Entropy is in bits, so its gain is the information gain.
    """

    _drawn_by = "textbook_plots.draw_splits"

    def __init__(self, table: pd.DataFrame, parent: dict[str, float], criterion: str) -> None:
        self.table, self.parent, self.criterion = table, parent, criterion

    @property
    def title(self) -> str:
        return f"Each column's best split by {self.criterion.replace('_', ' ')}"

    @property
    def notes(self) -> list[str]:
        return [f"Before the split: {', '.join(f'{name} {figure(value)}' for name, value in self.parent.items())}."]


def class_impurities(shares: np.ndarray) -> dict[str, np.ndarray]:
    """Return the Gini index, the entropy in bits and the error rate of each row of class shares."""
    entropy = 0.0 - (shares * np.log2(np.where(shares > 0, shares, 1))).sum(axis=-1)
    return {"gini": 1 - (shares**2).sum(axis=-1), "entropy": entropy, "error": 1 - shares.max(axis=-1)}


def split_table(
    X: Any,
    y: Any,
    multiway: bool = False,
    *,
    task: str | None = None,
    criterion: str | None = None,
    min_samples_leaf: int = 1,
    sample_weight: Any = None,
    categorical_features: Any = None,
) -> SplitTable:
    """Find each column's best split of these rows by ``criterion``: squared error or, for classes, Gini by default."""
    from sapwood.views.conditions import children

    check("task", task, one_of("regression", "classification", None))
    task = task or ({None: infer_task(y), "squared_error": "regression"}.get(criterion, "classification"))
    kind = TreeRegressor if task == "regression" else TreeClassifier
    tree = kind(min_samples_leaf=min_samples_leaf, multiway=multiway, categorical_features=categorical_features)
    tree.criterion = criterion = criterion or tree.criterion
    training = tree.prepare(X, y, sample_weight)
    rules = Rules(CRITERIA[criterion], training.n_classes, 1, 1, 2, int(min_samples_leaf), 0.0, bool(multiway), True)
    stumps, texts, features = _grow_stumps(training, rules, tree._threads), [], make_features(1)
    whole = as_ensemble(training, stumps[0])
    for column, stump in zip(training.schema.columns, stumps, strict=True):
        model = replace(whole, schema=Schema((column,), True), features=features, trees=stump)
        sides = children(model, 0) if stump.nodes.size > 1 else []
        texts.append(" | ".join(side.text(most=4, name="") for child, side in sides if stump.rows[child]) or "none")
    parent, columns = {}, {"split": np.array(texts, object)}
    for name, (before, after) in _impurities(training, join_trees(stumps)).items():
        after = np.where(after > before * 1e-12, after, 0.0)
        parent[name], gain = float(before), np.where(after < before * (1 - 1e-12), before - after, 0.0)
        columns |= {name: after, f"{name}_gain": gain}
    order = np.argsort(-(columns[f"{criterion}_gain"] / (parent[criterion] or 1)).round(9), kind="stable")
    index = pd.Index([training.schema.names[j] for j in order], name="column")
    return SplitTable(pd.DataFrame({name: cells[order] for name, cells in columns.items()}, index), parent, criterion)


def _grow_stumps(training: Training, rules: Rules, threads: int) -> list[Trees]:
    """Return a tree of one split on each column. Numbers are measured from the first, which keeps their digits."""
    codes, n = training.codes(None, threads), training.y.size
    y = training.y if training.n_classes else training.y - training.y[0]
    draws, keys = np.ones((1, n), np.uint8), np.zeros(1, np.int64)

    def grow(j: int) -> Trees:
        sample = make_sample(codes._replace(columns=codes.columns[j : j + 1]), y, training.weight, n, 1)
        return Grower(sample, rules).grow(draws, keys, np.empty(0, np.uint32))

    return thread_map(grow, range(codes.columns.size), threads if n > _ROWS_FOR_THREADS else 1)


def _impurities(training: Training, stumps: Trees) -> dict[str, tuple[float, np.ndarray]]:
    """Return by each measure the impurity of all rows, and its mean over each stump's leaves, by their weights."""
    values, weight = stumps.values(training.n_outputs), stumps.weight * stumps.is_leaf

    def over_leaves(by_node: np.ndarray) -> np.ndarray:
        return np.add.reduceat(weight * by_node, stumps.starts[:-1]) / np.add.reduceat(weight, stumps.starts[:-1])

    if training.classes is None:
        y = training.y - training.y[0]
        mean = np.average(y, weights=training.weight)
        before = np.average((y - mean) ** 2, weights=training.weight)
        return {"squared_error": (before, before - over_leaves((values[:, 0] - mean) ** 2))}
    shares = np.hstack([1 - values, values]) if training.n_outputs == 1 else values
    return {name: (by_node[0], over_leaves(by_node)) for name, by_node in class_impurities(shares).items()}
