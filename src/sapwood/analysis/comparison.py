"""Several models side by side on the same splits."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

import sapwood
from sapwood.analysis.baselines import BASELINES, Linear, constant_model, linear_model
from sapwood.analysis.contest import Choice, Contest, as_seed, least, make_judge
from sapwood.analysis.fitting import task_of
from sapwood.analysis.metrics import AUC, as_root
from sapwood.analysis.problem import Problem, group_copies, infer_task, make_problem, with_test
from sapwood.analysis.splits import HELD_SHARE, Plan, hold_out_plan, make_plan
from sapwood.analysis.trials import Entry
from sapwood.cluster import place
from sapwood.errors import InputError
from sapwood.estimators.forest import Forest

_FAMILIES = {"tree": "Tree", "bagging": "Forest", "forest": "Forest", "boosting": "Boost", "boost": "Boost"}

# Nested five-fold cross-validation costs ten fits of each model on all rows, and three-fold costs three.
_FIVE_FOLD_ROWS, _FIVE_FOLD_CELLS, _THREE_FOLD_ROWS = 1_000, 200_000, 5_000
_SAMPLE_ROWS, _SAMPLE_CELLS = 20_000, 600_000
_MOST_FINAL_ROWS = 100_000
_FULL_FOREST_CELLS, _TRIAL_TREES = 30_000, 100


def named_model(name: str, task: str, random_state: Any = 0) -> Any:
    """Return the unfitted estimator that a name in ``compare`` stands for."""
    classify = task == "classification"
    if name in _FAMILIES:
        kind = getattr(sapwood, _FAMILIES[name] + ("Classifier" if classify else "Regressor"))
        return kind(random_state=random_state, **({"max_features": None} if name == "bagging" else {}))
    if name not in BASELINES:
        raise InputError(f"There is no model {name!r}. The names are {', '.join([*_FAMILIES, *BASELINES])}.")
    return constant_model(classify) if name == "constant" else linear_model(classify)


class Comparison(Choice):
    """A row for each model: ``loss``, its ``se``, the ``rmse`` or ``error_rate``, and the ``seconds`` of a fit.

    Two classes add the ``auc``.

    Attributes:
        best_name_: The winner's row.
        best_: The winner, fitted on all rows, with ``summary()`` in its ``notes_["comparison"]``.
        loss_, se_: Its loss on rows that neither trained nor chose it, and the standard error.
        constant_loss_: A constant's loss on those rows.
    """

    _drawn_by = "selection_plots.draw_comparison"

    def __init__(self, contest: Contest, names: list[str]) -> None:
        super().__init__(contest)
        self.table = pd.DataFrame(self._columns(), pd.Index(names, name="model"))
        self.best_name_ = names[contest.winner]
        self.task = "regression" if contest.judge.problem.classes is None else "classification"

    @cached_property
    def best_(self) -> Any:
        model = self._contest.best
        if hasattr(model, "notes_"):
            model.notes_["comparison"] = self.summary()
        return model

    @property
    def sample_rows(self) -> int | None:
        """The size of the sample that the models were compared on, or ``None`` if there was no need for one."""
        plan = self._contest.plan
        if not plan.sampled or self._contest.is_alone or not plan.selection:
            return None
        return plan.selection[0].train.size + plan.selection[0].held.size

    @property
    def notes(self) -> list[str]:
        loss, name, notes = self.table["loss"], self.best_name_, []
        if self.sample_rows:
            notes.append(
                f"Compared on a sample of {self.sample_rows:,} of the {self._contest.judge.problem.n_rows:,} rows."
            )
        if any(entry.stand_in is not None for entry in self._contest.entries):
            notes.append(f"Forests were compared at {_TRIAL_TREES} trees; a winner is refitted with all of its own.")
        notes.append(f"{'Chosen' if self._contest.has_choice else 'Model'}: {name}. {self._quote()}")
        if loss.min() < loss[name]:
            notes.append(f"The {loss.idxmin()} baseline scored better than {name}.")
        return notes

    @cached_property
    def _linear(self) -> dict[str, float | None] | None:
        contest = self._contest
        found = [i for i, entry in enumerate(contest.entries) if isinstance(entry.model, Linear)]
        return _figures(contest.baseline(found[0]), self.task) if found else None

    def summary(self) -> dict[str, Any]:
        """Return the comparison as plain data, with ``None`` for a figure that is unknown.

        ``winner``, ``constant`` and ``linear`` hold figures from the same rows, which neither trained nor chose.
        ``models`` is the table.
        """
        contest = self._contest
        return {
            "task": self.task,
            "metric": self.metric.name,
            "loss_name": self.metric.words,
            "title": self.title,
            "models": [{"model": name, **_plain(row)} for name, row in self.table.to_dict("index").items()],
            "best": self.best_name_,
            "winner": _figures(contest.final, self.task),
            "constant": _figures(contest.constant, self.task),
            "linear": self._linear,
            "measured_on": self._measured_on,
            "rows": contest.judge.problem.n_rows,
            "sample_rows": self.sample_rows,
            "has_offset": contest.judge.problem.offset is not None,
            "notes": self.notes,
        }


def _figures(scores: Any, task: str) -> dict[str, float | None]:
    (loss, plain, *more), (se, plain_se, *more_se) = scores.loss[:, 0], scores.se[:, 0]
    figures = {"loss": loss, "se": se}
    if task == "regression":
        return _plain(figures | dict(zip(("rmse", "rmse_se"), as_root(plain, plain_se), strict=True)))
    figures |= {"error_rate": plain, "error_rate_se": plain_se}
    return _plain(figures | ({"auc": 1 - more[0], "auc_se": more_se[0]} if more else {}))


def _plain(figures: dict[str, Any]) -> dict[str, float | None]:
    return {name: float(value) if np.isfinite(value) else None for name, value in figures.items()}


def compare(
    X: Any,
    y: Any,
    models: Any = None,
    *,
    task: str | None = None,
    repeats: int | None = None,
    test_size: float | None = None,
    cv: Any = None,
    metric: str | None = None,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    offset: Any = None,
    test: Any = None,
    random_state: Any = 0,
    n_jobs: int | None = None,
) -> Comparison:
    """Score models on the same held-out rows, and pick the best.

    Args:
        models: Names, estimators, or a dict of either. The names are ``"tree"``, ``"bagging"``, ``"forest"`` and
            ``"boosting"``, and the baselines ``"linear"`` (or ``"logistic"``) and ``"constant"``, which are shown
            but not picked.
        task: ``"regression"`` or ``"classification"``; by default what the models, or else the target, suggest.
        repeats, test_size: So many random splits, each holding out this share or count of the rows.
        cv: A number of folds (dealt ``repeats`` times), a splitter, or a fold id for each row. Without these three,
            a small table is cross-validated and a large one is compared on a sample.
        metric: A scikit-learn scorer's name. The default is mean squared error or log loss; but the Brier score
            among trees and forests alone, and the absolute error or pinball loss if boosting is given such a loss.
        groups: A group's rows stay together wherever rows are held out.
        time: A number or date for each row. Held-out rows are then always the latest.
        offset: Added to each row's raw prediction, as in boosting's ``fit``. Every model must then be boosted.
        test: ``(X, y)``, and perhaps weights and offsets, that measure the winner and neither train nor choose it.
    """
    given, seed = _by_name(models), as_seed(random_state)
    tasks = {task_of(model) for model in given.values() if not isinstance(model, str)} | ({task} if task else set())
    if len(tasks) > 1:
        raise InputError("The models, and task if it is given, must all be for regression or all for classification.")
    X, y, sample_weight, groups, time, offset = place(X, y, sample_weight, groups, time, offset)
    task = tasks.pop() if tasks else infer_task(y)
    problem, test = with_test(make_problem(X, y, task, sample_weight, groups, time, offset), test)
    problem = group_copies(problem, cv)
    usual = ["linear" if task == "regression" else "logistic", "tree", "bagging", "forest"] if offset is None else []
    given = given or _by_name([*usual, "boosting"])
    entries = [Entry(named_model(model, task, seed) if isinstance(model, str) else model) for model in given.values()]
    eligible = np.array([not (isinstance(model, str) and model in BASELINES) for model in given.values()])
    eligible |= not eligible.any()
    judge = make_judge(problem, metric, [entry.model for entry in entries], n_jobs)
    if problem.classes is not None and problem.classes.size == 2:
        judge = replace(judge, metrics=[*judge.metrics, AUC])
    if cv is None and repeats is None and test_size is None:
        plan = _plan_by_size(problem, test, seed)
        if eligible.sum() > 1 and problem.n_rows * problem.frame.n_columns > _FULL_FOREST_CELLS:
            entries = [_with_fewer_trees(name, entry) for name, entry in zip(given, entries, strict=True)]
    else:
        plan = make_plan(problem, test, seed, cv, repeats, test_size)
    contest = Contest(
        judge, entries, plan, eligible, lambda scores: least(scores.loss[0], eligible), "Comparing models"
    )
    return Comparison(contest, list(given))


def _by_name(models: Any) -> dict[str, Any]:
    if models is None:
        return {}
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        listed = models if isinstance(models, list | tuple) else [models]
        pairs = [(model if isinstance(model, str) else type(model).__name__, model) for model in listed]
    if not pairs:
        raise InputError("models is empty.")
    named: dict[str, Any] = {}
    for number, (name, model) in enumerate(pairs, 1):
        named[f"{name} {number}" if name in named else name] = model
    return named


def _with_fewer_trees(name: str, entry: Entry) -> Entry:
    """Full forests would take nine tenths of the time, for a mean squared error about 1% lower."""
    if _FAMILIES.get(name) == "Forest" and isinstance(entry.model, Forest) and entry.model.n_estimators > _TRIAL_TREES:
        return entry._replace(stand_in=clone(entry.model).set_params(n_estimators=_TRIAL_TREES))
    return entry


def _plan_by_size(problem: Problem, test: Problem | None, seed: int) -> Plan:
    n = problem.usable.size
    if n <= _THREE_FOLD_ROWS:
        is_small = n <= _FIVE_FOLD_ROWS and n * problem.frame.n_columns <= _FIVE_FOLD_CELLS
        return make_plan(problem, test, seed, 5 if is_small and problem.time is None else 3, None, None)
    sample = max(_THREE_FOLD_ROWS, min(_SAMPLE_ROWS, _SAMPLE_CELLS // problem.frame.n_columns))
    return hold_out_plan(problem, test, seed, min(round(HELD_SHARE * n), _MOST_FINAL_ROWS), most_rows=sample)
