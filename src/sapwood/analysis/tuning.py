"""A grid of settings, scored out of bag or by cross-validation."""

import itertools
import math
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from sapwood.analysis.contest import Choice, Contest, as_seed, least, make_judge
from sapwood.analysis.fitting import task_of
from sapwood.analysis.problem import group_copies, make_problem, with_test
from sapwood.analysis.splits import Plan, Split, make_plan
from sapwood.analysis.trials import Entry, Scores
from sapwood.cluster import place
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.forest import Forest
from sapwood.estimators.parameters import check, one_of

MAX_FITS, MAX_CELLS = 100_000, 2_000_000
_SIMPLER_WHEN_LARGER = ("min_", "regularization", "alpha")
_CHEAP_SECONDS = 2  # of fitting in the grid, up to which printing runs the nested cross-validation unasked


class Tuning(Choice):
    """A row for each cell: its settings, ``loss``, ``se``, the ``rmse`` or ``error_rate``, and a fit's ``seconds``.

    Attributes:
        best_index_, best_params_: The chosen row, and its settings.
        best_: The model with those settings, fitted on all rows.
        loss_, se_: The loss of the whole search on rows that took no part in it, and the standard error.
        constant_loss_: A constant's loss on those rows.
    """

    _drawn_by = "selection_plots.draw_grid"

    def __init__(self, contest: Contest, cells: pd.DataFrame, rule: str) -> None:
        super().__init__(contest)
        columns = self._columns()
        self._cells, self.rule, self.best_index_ = cells, rule, contest.winner
        self.best_params_ = cells.iloc[[contest.winner]].to_dict("records")[0]
        settings = cells.rename(columns=lambda name: f"param_{name}" if name in columns else name)  # `loss` is both
        self.table, self.parameters = settings.assign(**columns), settings.columns.tolist()

    def shown_tables(self) -> list[pd.DataFrame]:
        return [self.table if len(self.table) <= 30 else self.table.nsmallest(10, "loss").reset_index(drop=True)]

    @property
    def notes(self) -> list[str]:
        contest = self._contest
        settings = ", ".join(f"{name}={value!r}" for name, value in self.best_params_.items())
        notes = [f"These are the best 10 of {len(self.table):,} cells."] if len(self.table) > 30 else []
        reason = "The simplest cell within one standard error of the best" if self.rule == "1se" else "Chosen"
        if "final" in vars(contest) or contest.selection.seconds.sum() / contest.entries[0].size < _CHEAP_SECONDS:
            return [*notes, f"{reason}: {settings}. {self._quote()}"]
        return [*notes, f"{reason}: {settings}. Its score flatters it; .loss_ gives its error on other rows."]


def tune(
    model: Any,
    X: Any,
    y: Any,
    grid: Mapping[str, Any],
    rule: str = "min",
    *,
    cv: Any = None,
    repeats: int | None = None,
    test_size: float | None = None,
    metric: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    offset: Any = None,
    test: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Tuning:
    """Score every combination of the values in ``grid``, a dict of lists, and pick one.

    A forest is scored out of bag and any other model on five folds, unless ``cv``, ``repeats``, ``test_size`` or
    ``time`` say otherwise. Those and the other keywords are as in ``compare``.

    Args:
        rule: ``"min"`` picks the least loss, and ``"1se"`` the simplest cell within a standard error of it. Smaller
            numbers are simpler, except for minimum sizes and penalties.
    """
    check("rule", rule, one_of("min", "1se"))
    X, y, sample_weight, groups, time, offset = place(X, y, sample_weight, groups, time, offset)
    problem, test = with_test(make_problem(X, y, task_of(model), sample_weight, groups, time, offset), test)
    problem = group_copies(problem, cv)
    cells, entries = _expand(model, _checked(grid))
    by_default = cv is None and repeats is None and test_size is None
    plan = make_plan(
        problem, test, as_seed(random_state), (5 if time is None else 3) if by_default else cv, repeats, test_size
    )
    if by_default and time is None and isinstance(model, Forest):
        plan = _out_of_bag(plan, problem.usable)
    everyone = np.ones(len(cells), bool)

    def choose(scores: Scores) -> int:
        loss = scores.loss[0]
        best = least(loss, everyone)
        near = np.flatnonzero(loss <= loss[best] + scores.se[0, best]) if rule == "1se" else np.empty(0, np.intp)
        return int(near[np.lexsort([loss[near], _complexity(cells)[near]])[0]]) if near.size else best

    judge = make_judge(problem, metric, [entry.model for entry in entries], n_jobs)
    return Tuning(Contest(judge, entries, plan, everyone, choose, "Trying settings"), cells, rule)


def _checked(grid: Any) -> dict[str, list[Any]]:
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("grid must be a dict of lists, such as {'max_depth': [2, 4, 8]}.")
    lists = {}
    for name, values in grid.items():
        listed = [values] if isinstance(values, str | Mapping) or not isinstance(values, Iterable) else values
        lists[name] = [v.item() if isinstance(v, np.generic) else v for v in itertools.islice(listed, MAX_CELLS + 1)]
        if not lists[name]:
            raise InputError(f"grid has no values for {name!r}.")
    return lists


def _expand(model: Any, grid: dict[str, list[Any]]) -> tuple[pd.DataFrame, list[Entry]]:
    """Return the cells, and the fits that they take: one serves all the counts of trees."""
    trees = grid.get("n_estimators", [None])
    is_staged = isinstance(model, Estimator) and all(isinstance(count, Integral) and int(count) > 0 for count in trees)
    counts = np.unique(trees) if is_staged else None
    fitted = grid | ({"n_estimators": [max(trees)]} if is_staged else {})
    n_fits, stages = math.prod(map(len, fitted.values())), 1 if counts is None else counts.size
    if n_fits > MAX_FITS or n_fits * stages > MAX_CELLS:
        raise InputError(f"The grid is too large. The limit is {MAX_FITS:,} fits and {MAX_CELLS:,} cells.")
    settings = [dict(zip(fitted, values, strict=True)) for values in itertools.product(*fitted.values())]
    entries = [Entry(_with(model, setting), counts) for setting in settings]
    cells = pd.DataFrame({name: _column([setting[name] for setting in settings]) for name in grid})
    if counts is not None:
        cells = cells.loc[cells.index.repeat(stages)].assign(n_estimators=np.tile(counts, n_fits))
    return cells.reset_index(drop=True), entries


def _column(values: list[Any]) -> pd.Series:
    """A count stays apart from a share, and ``None`` from a missing number."""
    return pd.Series(values, dtype=None if {type(value) for value in values} in ({int}, {float}, {bool}) else object)


def _with(model: Any, setting: dict[str, Any]) -> Any:
    try:
        model = clone(model).set_params(**setting)
    except ValueError:
        known = model.get_params()
        unknown = next((name for name in setting if name not in known), None)
        raise InputError(f"{type(model).__name__} has no parameter {unknown!r}. It has {', '.join(known)}.") from None
    if isinstance(model, Estimator):
        model._check_parameters()
    return model


def _out_of_bag(plan: Plan, rows: np.ndarray) -> Plan:
    inner = [[Split(train, None)] for train, _ in plan.final] if plan.inner else []
    return replace(plan, selection=[Split(rows, None)], selection_words="out-of-bag rows", inner=inner)


def _complexity(cells: pd.DataFrame) -> np.ndarray:
    """Return the sum of each cell's ranks. ``None`` is no limit, and words have no order."""
    total = np.zeros(len(cells))
    for name, values in cells.items():
        if values.dtype == object:
            values = values.map(lambda v: float(v) if isinstance(v, Real) else np.inf if v is None else np.nan)
        rising = not any(part in str(name) for part in _SIMPLER_WHEN_LARGER)
        total += values.rank(method="dense", ascending=rising, pct=True).fillna(0.5).to_numpy()
    return total
