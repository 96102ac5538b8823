"""Choosing among candidates, and measuring the choice on rows that had no say in it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.analysis.baselines import constant_model, is_baseline, offset_alone
from sapwood.analysis.fitting import Trainer, forecast
from sapwood.analysis.metrics import BRIER, MAE, Metric, find_metric, pinball, plain_metric
from sapwood.analysis.problem import Problem
from sapwood.analysis.result import Result, figure
from sapwood.analysis.splits import Plan, thinned
from sapwood.analysis.stopwatch import working_seconds
from sapwood.analysis.trials import Entry, Judge, Scores, measure
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.boost import Boost
from sapwood.estimators.forest import Forest
from sapwood.estimators.parameters import COMMON, check
from sapwood.estimators.tree import Tree
from sapwood.kernels.threads import thread_count


def as_seed(random_state: Any) -> int:
    check("random_state", random_state, COMMON["random_state"])
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int.from_bytes((random_state or np.random.default_rng()).bytes(4))


def make_judge(problem: Problem, name: str | None, models: list[Any], n_jobs: int | None) -> Judge:
    """Return a judge by the named metric, and beside it by mean squared error or the error rate."""
    for model in models if problem.offset is not None else ():
        if not isinstance(model, Boost):
            raise InputError(f"offset is for boosted models, not a {type(model).__name__}.")
    metric = find_metric(name, problem.y, problem.classes, all(hasattr(model, "predict_proba") for model in models))
    if name is None:
        metric = _aim_of(models, problem.classes is not None) or metric
    limits = [n_jobs] if n_jobs is not None else [model.n_jobs for model in models if isinstance(model, Estimator)]
    for limit in limits:
        check("n_jobs", limit, COMMON["n_jobs"])
    return Judge(problem, [metric, plain_metric(problem.classes)], min(map(thread_count, [None, *limits])))


def _aim_of(models: list[Any], classify: bool) -> Metric | None:
    """Return the loss that the models aim at, where log loss or squared error would misjudge them.

    Pure leaves give probabilities of 0, and a few of those would make up a tree's or a forest's whole log loss.
    A quantile or a median is not meant to be the mean, which every other loss does estimate.
    """
    if classify:
        rivals = [model for model in models if not is_baseline(model)]
        return BRIER if rivals and all(isinstance(model, Tree | Forest) for model in rivals) else None
    boosted = [model for model in models if isinstance(model, Boost)]
    for model in boosted:
        model._check_parameters()
    if not boosted or any(model.loss not in ("quantile", "absolute_error", "huber") for model in boosted):
        return None
    level, *others = {model.quantile or 0.5 for model in boosted}
    return None if others else MAE if level == 0.5 else pinball(level)


def least(loss: np.ndarray, allowed: np.ndarray) -> int:
    """Return the allowed candidate of least loss: the first of equals, and the first if no loss is known."""
    return int(np.flatnonzero(allowed)[np.nan_to_num(loss[allowed], nan=np.inf).argmin()])


@dataclass(frozen=True, eq=False)
class Contest:
    """Each step is done when it is first asked for. ``choose`` picks one of the ``eligible`` candidates."""

    judge: Judge
    entries: list[Entry]
    plan: Plan
    eligible: np.ndarray
    choose: Callable[[Scores], int]
    what: str

    @property
    def has_choice(self) -> bool:
        return int(self.eligible.sum()) > 1

    @property
    def is_alone(self) -> bool:
        """Whether one candidate stands by itself, so that the final rows can score it at once."""
        return self.eligible.size == 1 and not self.plan.inner

    @cached_property
    def selection(self) -> Scores:
        scores = self.final if self.is_alone else self.judge.run(self.entries, self.plan.selection, self.what)
        if scores.splits and np.isnan(scores.loss[0]).all() and self.judge.metrics[0].by_row is None:
            raise InputError(f"{self.judge.metrics[0].name} is undefined on these held-out rows: they are too few.")
        return scores

    @cached_property
    def winner(self) -> int:
        return self.choose(self.selection) if self.has_choice else int(self.eligible.argmax())

    @property
    def _chosen(self) -> Any:
        stage = self.winner
        for entry in self.entries:
            if stage < entry.size:
                break
            stage -= entry.size
        return entry.candidate(stage)

    @property
    def _contenders(self) -> list[Entry]:
        """The entries, with a constant in place of each baseline, as no inner split can pick one."""
        if self.eligible.all():
            return self.entries
        idle = Entry(constant_model(self.judge.problem.classes is not None))
        return [entry if eligible else idle for entry, eligible in zip(self.entries, self.eligible, strict=True)]

    @cached_property
    def best(self) -> Any:
        problem, chosen = self.judge.problem, self._chosen
        model = Trainer(problem, np.arange(problem.n_rows, dtype=np.int32)).fit(chosen, self.judge.threads)
        if hasattr(chosen, "n_jobs"):
            model.n_jobs = chosen.n_jobs
        return model

    @property
    def _is_final_scored(self) -> bool:
        """Whether the final splits are among those that every candidate is scored on, as in nested folds."""
        plan = self.plan
        return bool(plan.inner) and all(a is b for a, b in zip(plan.final, plan.selection, strict=False))

    @cached_property
    def final(self) -> Scores:
        """The winner's scores on rows that neither trained nor chose it."""
        plan, what = self.plan, "Measuring the winner"
        if plan.final and isinstance(test := plan.final[0].held, Problem):
            began = working_seconds()
            model, seconds = self.best, working_seconds() - began
            found = measure(self.judge.metrics, test, [forecast(model, test)])[..., None]
            return Scores(found[:, 0], found[:, 1], np.full((1, 1), seconds), np.ones(1), plan.final)
        outer, is_scored = range(len(plan.final)), self._is_final_scored
        if not (plan.inner and self.has_choice):
            if is_scored:
                return self.selection.on(range(len(plan.selection)), [self.winner] * len(plan.selection))
            return self.judge.run([Entry(self._chosen)], plan.final, what)
        inner = [split for splits in plan.inner for split in splits]
        scores = self.judge.run(self._contenders, inner + ([] if is_scored else plan.final), what)
        ends = np.cumsum([0, *map(len, plan.inner)])
        picks = [self.choose(scores.on(range(ends[i], ends[i + 1]))) for i in outer]
        return self.selection.on(outer, picks) if is_scored else scores.on(len(inner) + np.array(outer), picks)

    @cached_property
    def constant(self) -> Scores:
        """A constant prediction's scores on the same rows as ``final``."""
        model = constant_model(self.judge.problem.classes is not None, self.judge.metrics[0].quantile)
        model = model if self.judge.problem.offset is None else offset_alone(self._chosen)
        return self.judge.run([Entry(model)], self.final.splits, "Measuring a constant")

    def baseline(self, candidate: int) -> Scores:
        """Return a baseline's scores on the same rows as ``final``, fitted on a sample if there are many rows."""
        if self._is_final_scored:
            n = len(self.final.splits)
            return self.selection.on(range(n), [candidate] * n)
        return self.judge.run([self.entries[candidate]], thinned(self.final.splits), "Measuring a baseline")


class Choice(Result):
    """A table of selection scores, with the winner and its honest error. Those two are worked out on first use."""

    def __init__(self, contest: Contest) -> None:
        self._contest = contest
        self.metric = contest.judge.metrics[0]

    @property
    def best_(self) -> Any:
        """The winner, fitted on all rows."""
        return self._contest.best

    @property
    def loss_(self) -> float:
        """The winner's loss on rows that neither trained nor chose it."""
        return float(self._contest.final.loss[0, 0])

    @property
    def se_(self) -> float:
        """The standard error of ``loss_``."""
        return float(self._contest.final.se[0, 0])

    @property
    def constant_loss_(self) -> float:
        """The loss of the training mean, the classes' shares or the offset alone, on the same rows as ``loss_``."""
        return float(self._contest.constant.loss[0, 0])

    @property
    def title(self) -> str:
        contest = self._contest
        rows = contest.plan.final_words if contest.is_alone else contest.plan.selection_words
        return f"{'Selection' if contest.has_choice else 'Held-out'} scores: {self.metric.words} on {rows}"

    def _columns(self) -> dict[str, np.ndarray]:
        scores, (_, plain, *more) = self._contest.selection, self._contest.judge.metrics
        loss = scores.loss
        columns = {"loss": loss[0], "se": scores.se[0]}
        if self.metric.words.startswith("1 −"):
            columns[self.metric.name] = self.metric.as_score(loss[0])
        columns |= {"error_rate": loss[1]} if plain.name == "accuracy" else {"rmse": np.sqrt(loss[1])}
        columns |= {"auc": 1 - loss[2]} if more else {}
        return columns | {"seconds": scores.seconds.sum(axis=1) / max(len(scores.splits), 1)}

    @property
    def _measured_on(self) -> str:
        contest = self._contest
        same_splits = contest.plan.inner and not contest.has_choice and contest.plan.selection[0].held is not None
        return contest.plan.selection_words if same_splits else contest.plan.final_words

    def _quote(self) -> str:
        if not self._contest.final.splits:
            return "There are too few rows, groups or times to hold any out, so the error is unknown."
        error = f" ± {figure(self.se_, 2)}" if np.isfinite(self.se_) else ""
        constant = "A constant's" if self._contest.judge.problem.offset is None else "That of the offset alone"
        return (
            f"On rows that neither trained nor chose it ({self._measured_on}), its {self.metric.words} is "
            f"{figure(self.loss_)}{error}. {constant} is {figure(self.constant_loss_)}."
        )
