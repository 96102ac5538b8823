"""How much a model, and its test error, depend on the split."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sapwood.analysis.contest import as_seed, make_judge
from sapwood.analysis.fitting import Trainer, task_of
from sapwood.analysis.metrics import plain_metric
from sapwood.analysis.problem import group_copies, make_problem
from sapwood.analysis.result import Result, figure
from sapwood.analysis.splits import random_splits
from sapwood.analysis.trials import Entry, Judge, Scores
from sapwood.cluster import place
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator

_SIZES = ("n_leaves", "max_features", "n_estimators")  # what a tree, a forest and boosting choose for themselves


class Stability(Result):
    """A row for each split: the test ``loss``, the size that the model chose, and the ``first_column`` it split on.

    Attributes:
        loss_, se_: The mean loss, and a standard error that allows for the splits' overlap.
        splits: The positions of each split's training rows and test rows.
        typical_index_, typical_: The split whose loss is nearest the mean plus sd / √repeats, and its model.
    """

    _drawn_by = "selection_plots.draw_stability"

    def __init__(self, model: Any, judge: Judge, scores: Scores) -> None:
        self._model, self._judge, self.metric, self.splits = model, judge, judge.metrics[0], scores.splits
        self._losses, self._facts = scores.losses[0, 0], scores.facts
        self.size_name = next((name for name in _SIZES if name in scores.facts[0]), None)
        self.loss_, self.se_ = float(scores.loss[0, 0]), float(scores.se[0, 0])

    @cached_property
    def table(self) -> pd.DataFrame:
        rows = [{"loss": loss, **self._facts[at]} for at, loss in enumerate(self._losses)]
        return pd.DataFrame(rows).rename_axis("split")

    @cached_property
    def typical_index_(self) -> int:
        aim = self.table["loss"].mean() + np.nan_to_num(self.table["loss"].sem())
        return int(np.nan_to_num(np.abs(self._losses - aim), nan=np.inf).argmin())

    @cached_property
    def typical_(self) -> Any:
        return Trainer(self._judge.problem, self.splits[self.typical_index_].train).fit(self._model)

    @property
    def title(self) -> str:
        return f"Test {self.metric.words} on {len(self.table):,} random splits"

    def shown_tables(self) -> list[pd.DataFrame]:
        return [self.table.filter(["loss", *_SIZES]).describe().drop(index="count").T]

    @property
    def notes(self) -> list[str]:
        notes = [f"The mean is {figure(self.loss_)} ± {figure(self.se_, 2)}, allowing for the splits' overlap."]
        for column, words in ((self.size_name, self.size_name), ("first_column", "first column")):
            if column in self.table:
                shares = self.table[column].value_counts(normalize=True, dropna=False).head(3)
                notes.append(
                    f"The commonest {words}: {', '.join(f'{v} ({share:.0%})' for v, share in shares.items())}."
                )
        return notes


def stability(
    model: Any,
    X: Any,
    y: Any,
    repeats: int = 100,
    test_size: float = 0.5,
    *,
    metric: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Stability:
    """Split the rows at random, fit and test, many times over. The loss is mean squared error or the error rate."""
    X, y, sample_weight, groups = place(X, y, sample_weight, groups)
    problem, seed = group_copies(make_problem(X, y, task_of(model), sample_weight, groups)), as_seed(random_state)
    splits = random_splits(problem, repeats, test_size, seed)
    if not splits:
        raise InputError("There are too few rows or groups to hold any out.")
    model = clone(model)  # unseeded, it could not be fitted again as `typical_`
    unseeded = [name for name, value in model.get_params().items() if name.endswith("random_state") and value is None]
    model.set_params(**dict.fromkeys(unseeded, seed % 2**32))
    metric = metric or plain_metric(problem.classes).name
    judge = make_judge(problem, metric, [model], n_jobs)
    scores = judge.run([Entry(model)], splits, "Repeating the split", _facts)
    return Stability(model, judge, scores)


def _facts(model: Any) -> dict[str, Any]:
    """Return the size that a model chose, and the column at its root or, in an ensemble, at most of its roots."""
    facts = {name: getattr(model, f"{name}_") for name in _SIZES if hasattr(model, f"{name}_")}
    if isinstance(model, Estimator):
        trees = model.ensemble_.trees
        roots = trees.feature[trees.starts[:-1]]
        columns = model.ensemble_.features.source[roots[roots >= 0]]
        facts["first_column"] = model.schema_.names[np.bincount(columns).argmax()] if columns.size else None
    return facts
