"""All the numbers of a report. Each costly step takes as many rows as about half a second allows."""

from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.evaluation import Evaluation, evaluate_forecast
from sapwood.analysis.evidence import weigh
from sapwood.analysis.explain.dependence import Dependence, dependence_of
from sapwood.analysis.explain.importance import Importance, by_shap
from sapwood.analysis.explain.inputs import choose_rows, output_name, used_columns
from sapwood.analysis.explain.interactions import Interactions, interactions
from sapwood.analysis.explain.probes import Sketch, giveaways, sketch
from sapwood.analysis.explain.ranking import kept_ranking, rank_on_unseen_rows
from sapwood.analysis.explain.shap import ShapValues, shap_of
from sapwood.analysis.metrics import LOG_LOSS, MAE
from sapwood.analysis.problem import Problem, group_copies
from sapwood.data.fingerprint import recognise
from sapwood.data.table import Table
from sapwood.estimators.base import Estimator

_TOP_COLUMNS, _WORST_ROWS, _GRID_POINTS, _PAIR_POINTS = 6, 8, 30, 12
_PROBED_ROWS, _PROBED_COLUMNS = 10_000, 50
_RARE = 0.25


class Findings:
    """Each part is worked out when it is first asked for.

    Attributes:
        evidence: The most honest predictions that these rows allow.
        scores: The errors of the model, a linear model and a constant.
        focus: The one of two classes that the report speaks of: the second, unless the first is rare.
    """

    def __init__(self, model: Estimator, problem: Problem) -> None:
        self.model, self._trees = model, model.ensemble_.trees
        self.table = model.encode(problem.X)
        self.seen = recognise(model._fingerprint, self.table, problem.y)
        self.problem = problem if self.seen == "new" else group_copies(problem)
        self.evidence, self.scores = weigh(model, self.problem, self.seen)
        shares = np.bincount(problem.y.astype(np.intp), minlength=2) / problem.n_rows if self._is_binary else [1.0]
        self.has_rare_class = min(shares) < _RARE
        self.focus = int(np.argmin(shares)) if self.has_rare_class else 1

    @property
    def _is_binary(self) -> bool:
        return self.problem.classes is not None and self.problem.classes.size == 2

    def _shap(self, table: Table) -> ShapValues:
        shap = shap_of(self.model, table)
        if self.focus:
            return shap
        base = (self.model.ensemble_.link == "shares") - shap.base
        return replace(shap, by_output=-shap.by_output, base=base, output=output_name(self.model, True, 0))

    def _rows(self, affordable: float, fewest: int, most: int) -> np.ndarray:
        usable = self.problem.usable
        return usable[choose_rows(usable.size, int(np.clip(affordable, fewest, most)))]

    def _sample(self, affordable: float, fewest: int, most: int) -> Table:
        return self.table.take(self._rows(affordable, fewest, most))

    @cached_property
    def evaluation(self) -> Evaluation:
        return evaluate_forecast(self.model, self.evidence.rows, self.evidence.predicted, self.evidence.source)

    @cached_property
    def shap(self) -> ShapValues:
        width = self.model.ensemble_.n_outputs
        cost = max(self._trees.nodes.size + self._trees.pool.size / 8, 50 * self.table.n_columns * width)
        return self._shap(self._sample(2.5e8 / cost, 64, 1000))

    @cached_property
    def importances(self) -> list[Importance]:
        """By permutation where rows can be scored that the trees did not see, and by SHAP values."""
        kept = kept_ranking(self.model) if self.seen != "new" else None
        shuffled = kept or rank_on_unseen_rows(self.model, self.problem, self.seen)
        return [*filter(None, [shuffled]), by_shap(self.shap, self.table.n_rows)]

    @cached_property
    def ranking(self) -> list[int]:
        """The columns that the model uses, most important first."""
        used = set(used_columns(self.model.ensemble_).tolist())
        return [j for j in map(self.model.schema_.index, self.importances[0].table.index) if j in used]

    @cached_property
    def giveaways(self) -> dict[int, float]:
        rows = self._rows(_PROBED_ROWS, 1, _PROBED_ROWS)
        return giveaways(self.model, self.table.take(rows), self.problem.y[rows], self.ranking[:_TOP_COLUMNS])

    def _dependence(self, columns: list[Any], n_points: int) -> Dependence:
        most = int(np.clip(2e6 / (self._trees.n_trees * self.model.ensemble_.n_outputs**0.5), 200, 1000))
        found = dependence_of(self.model, self.table, columns, n_points, "average", "response", most // len(columns))
        if self.focus:
            return found
        return replace(found, effects=1 - found.effects, output=output_name(self.model, False, 0))

    @cached_property
    def effects(self) -> list[Dependence]:
        filled = (j for j in self.ranking if np.isfinite(self.table.column(j)).any())
        return [self._dependence([self.model.schema_.names[j]], _GRID_POINTS) for j in islice(filled, _TOP_COLUMNS)]

    @cached_property
    def interactions(self) -> Interactions | None:
        if len(self.effects) < 2:
            return None
        most = int(np.clip(1e6 / (self._trees.n_trees * self.model.ensemble_.n_outputs**0.5), 100, 500))
        return interactions(self.model, self.problem.X, [e.columns[0].name for e in self.effects], max_rows=most)

    @cached_property
    def joint_effect(self) -> Dependence | None:
        """The effect of the pair that interacts most strongly, if any does."""
        if self.interactions is None or self.interactions.table["h"].max() < 1e-6:
            return None
        pairs = self.interactions.table
        return self._dependence(pairs.loc[pairs["strength"].idxmax(), ["first", "second"]].tolist(), _PAIR_POINTS)

    @cached_property
    def sketch(self) -> Sketch:
        table = self._sample(3e7 / self._trees.n_trees, 2000, _PROBED_ROWS)
        columns = sorted(self.ranking[:_PROBED_COLUMNS]) or [0]
        return sketch(self.model, table, columns, self.focus if self.has_rare_class else None)

    @cached_property
    def thresholds(self) -> pd.DataFrame:
        """For a few thresholds on the probability of ``focus``, the shares ``flagged``, ``found`` and ``right``."""
        rows = self.evidence.rows
        if not (self._is_binary and np.ptp(rows.y)):
            return pd.DataFrame()
        stated, members = (
            np.asarray(self.evidence.predicted.proba)[0, :, self.focus],
            rows.weights * (rows.y == self.focus),
        )
        cuts = np.quantile(stated, [0.5, 0.8, 0.9, 0.95, 0.99]) if self.has_rare_class else [0.1, 0.3, 0.5, 0.7, 0.9]
        cuts = np.unique([float(f"{cut:.2g}") for cut in cuts])
        flags = stated >= cuts[:, None]
        flagged, found = pd.Series(flags @ rows.weights, cuts), pd.Series(flags @ members, cuts)
        shares = {"flagged": flagged / rows.weights.sum(), "found": found / members.sum(), "right": found / flagged}
        return pd.DataFrame(shares).dropna()

    @cached_property
    def worst(self) -> tuple[np.ndarray, ShapValues]:
        """The places in ``evidence`` of the rows that are predicted worst, and their SHAP values."""
        by_row: Any = (MAE if self.problem.classes is None else LOG_LOSS).by_row
        places = np.argsort(-by_row(self.evidence.rows.y, self.evidence.predicted)[0], kind="stable")[:_WORST_ROWS]
        return places, self._shap(self.table.take(self.evidence.positions[places]))
