"""The arithmetic behind the choice of one split."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse, special

from sapwood.analysis.problem import infer_task
from sapwood.analysis.result import Result
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.estimators.parameters import check, one_of
from sapwood.estimators.tree import TreeClassifier, TreeRegressor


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
        return [f"Before the split: {', '.join(f'{name} {value:.4g}' for name, value in self.parent.items())}."]


def class_impurities(shares: np.ndarray) -> dict[str, np.ndarray]:
    """Return the Gini index, the entropy in bits and the error rate of each row of class shares."""
    entropy = special.entr(shares).sum(axis=-1) / np.log(2)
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
    from sapwood.views.outline import Outline

    check("task", task, one_of("regression", "classification", None))
    task = task or ({None: infer_task(y), "squared_error": "regression"}.get(criterion, "classification"))
    stump = (TreeRegressor if task == "regression" else TreeClassifier)(max_depth=1, min_samples_split=2, pruning=None)
    stump.set_params(min_samples_leaf=min_samples_leaf, multiway=multiway, categorical_features=categorical_features)
    stump.criterion = criterion or stump.criterion
    training = stump.prepare(X, y, sample_weight)
    parent, rows = _impurities(training, np.zeros(training.y.size, np.intp)), []
    for j, column in enumerate(training.schema.columns):
        alone = Table([training.table.column(j)], training.y.size)
        stump.fit_prepared(replace(training, schema=Schema((column,), True), table=alone))
        outline = Outline(stump)
        sides = [side for child, side in outline.children(0) if outline.rows[child]] if stump.n_leaves_ > 1 else []
        row: dict[str, Any] = {"split": " | ".join(side.text(most=4, name="") for side in sides) or "none"}
        for name, left in _impurities(training, stump.ensemble_.leaves(alone)[:, 0]).items():
            row |= {name: left, f"{name}_gain": parent[name] - left if left < parent[name] * (1 - 1e-12) else 0.0}
        rows.append(row)
    table = pd.DataFrame(rows, pd.Index(training.schema.names, name="column"))
    gains = table[f"{stump.criterion}_gain"].to_numpy() / (parent[stump.criterion] or 1)
    return SplitTable(table.iloc[np.argsort(-gains.round(9), kind="stable")], parent, stump.criterion)


def _impurities(training: Training, leaves: np.ndarray) -> dict[str, float]:
    """Return each measure's mean over the leaves, by their weights."""
    y, weight = training.y, training.weight
    leaves = (np.cumsum(np.bincount(leaves) > 0) - 1)[leaves]  # numbered without gaps
    sizes = np.bincount(leaves, weight)
    if training.classes is None:
        means = np.bincount(leaves, weight * (y - y[0])) / sizes
        return {"squared_error": float(np.average((y - y[0] - means[leaves]) ** 2, weights=weight))}
    shares = sparse.coo_array((weight, (leaves, y.astype(np.intp)))).toarray() / sizes[:, None]
    return {name: float(np.average(values, weights=sizes)) for name, values in class_impurities(shares).items()}
