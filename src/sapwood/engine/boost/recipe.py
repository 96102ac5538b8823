"""The default boosted model, which tunes itself.

Fold models grow side by side until their pooled out-of-fold loss stops falling. Each keeps the cuts that it found
on its own rows and has its leaves fitted on all rows. The model is their mean, times the factor that suits the
out-of-fold predictions best.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.engine.boost.losses import Custom
from sapwood.engine.boost.problem import Problem
from sapwood.engine.boost.state import HELD_OUT, TRAINS, Settings
from sapwood.engine.boost.stopping import Callback, Metric, Run
from sapwood.kernels.threads import thread_map
from sapwood.model.ensemble import Ensemble

MAX_TREES = 5000
X = dict(
    folds=6,
    rate=0.1,
    big_rate=0.1,
    tau=200,
    top=0.5,
    members="SM",
    big="S",
    keep=1.25,
    shift=True,
    repeats=1,
    sbins=254,
    mbins=64,
    S={},
    M={},
    levels=32,
    hold=100000,
    stop=1.25,
    wait=2.0,
    bigfolds=4,
    line=12000,
)

_COMMON = Settings(min_rows=1, l2=0.1, pull=20.0, level_prior=10.0)
_SHARP = _COMMON._replace(max_leaves=48, max_depth=16, tree_share=0.7, node_share=0.6)
_SMOOTH = _COMMON._replace(max_leaves=31, max_depth=12, subsample=0.8, node_share=0.5, random_cuts=True)


@dataclass(frozen=True, eq=False)
class Tuned:
    model: Ensemble
    n_rounds: int
    rate: float
    history: np.ndarray
    held_out: np.ndarray  # raw predictions of the problem's rows by models that held them out; NaN for the others


def fit_default(
    problem: Problem,
    cv: Any,
    given: dict[str, Any],
    rate: float | None,
    max_bins: int | None,
    metric: Metric | None,
    callback: Callback | None,
    seed: int,
    threads: int,
) -> Tuned:
    """``given`` holds the settings that the user chose, and ``cv``, ``rate`` and ``max_bins`` may be theirs too."""
    n = problem.training.y.size
    small = n < X["line"]
    roles = _roles(problem, cv, seed)
    has_eval_set = problem.y.size > n
    keys = np.random.default_rng([seed, 3]).integers(1 << 62, size=len(roles)).tolist()
    side_by_side = min(threads, len(roles))
    kinds = X["members"] if small else X["big"]

    def start(i: int) -> Any:
        kind = kinds[i % len(kinds)]
        settings = (_SHARP if kind == "S" else _SMOOTH)._replace(**X[kind])
        settings = settings._replace(vector_leaves=problem.training.n_classes > 2, refit=not has_eval_set)
        if problem.loss.objective.leaf_quantile >= 0:
            settings = settings._replace(min_rows=min(20, 1 + n // 20), pull=0.0, l2=0.0)
        bins = max_bins or X["sbins" if kind == "S" else "mbins"]
        shifted = X["shift"] and len(roles) > 1
        return problem.booster(
            roles[i], settings._replace(**given), bins, X["levels"], shifted, keys[i], threads // side_by_side
        )

    problem.task  # noqa: B018
    boosters = thread_map(start, range(len(roles)), side_by_side if n > 5000 else 1)
    run = Run(problem, boosters, side_by_side, metric, callback, least_gain=2e-4)
    most = max(1, MAX_TREES // len(roles))
    first_rate = rate or X["rate" if small else "big_rate"]
    rates = (
        np.full(most, rate)
        if rate
        else np.minimum(first_rate * (1 + np.arange(most) / most * 833 / X["tau"]), X["top"])
    )
    clock = np.concatenate([[0], np.cumsum(rates)])
    validated = any(rows.size for rows in run.held_rows)
    end = most if validated else 1
    while run.n_rounds < end and not run.stopped:
        run.advance(rates[run.n_rounds : min(run.n_rounds + max(4, run.n_rounds // 12), end)])
        run.check()
        end = min(int(np.searchsorted(clock, X["stop"] * clock[run.best_round] + X["wait"])), most if validated else 1)
    more = 1.0 if has_eval_set else X["keep"] if len(roles) > 1 else 1.1
    n_rounds = min(int(np.searchsorted(clock, more * clock[run.best_round] * (1 - 1e-9))), run.n_rounds)
    factor, held_out = (
        _temper(problem, run) if validated else (1.0, np.full((problem.y.size, problem.intercept.size), np.nan))
    )
    return Tuned(problem.model(boosters, n_rounds, factor), n_rounds, first_rate, run.history(n_rounds), held_out)


def _roles(problem: Problem, cv: Any, seed: int) -> list[np.ndarray]:
    n = problem.training.y.size
    if problem.y.size > n:
        return [problem.roles()] * (X["bigfolds"] if n < X["hold"] else 1)
    if cv is not None:
        folds = problem.training.folds(cv, seed)
    elif n >= X["hold"]:
        folds = problem.training.folds(10, seed)[:1]
    else:
        folds = [
            f
            for r in range(X["repeats"] if n < X["line"] else 1)
            for f in problem.training.folds(X["folds" if n < X["line"] else "bigfolds"], seed + r)
        ]
    return [(TRAINS * train + HELD_OUT * held).astype(np.uint8) for train, held in folds] or [problem.roles()]


def _temper(problem: Problem, run: Run) -> tuple[float, np.ndarray]:
    """Return the factor on the trees that suits the held-out rows best, and those rows' raw predictions."""
    task, n = problem.task, problem.y.size
    sums, counts = np.zeros((task.start.shape[0], n)), np.zeros(n)
    for rows, scores in zip(run.held_rows, run.best_scores, strict=True):
        sums[:, rows] += scores
        counts[rows] += 1
    rows = np.flatnonzero(counts)
    start = np.broadcast_to(task.start, sums.shape)[:, rows]
    change, y, weight = sums[:, rows] / counts[rows] - start, task.y[rows], task.weight[rows]
    factor = 1.0
    if not isinstance(task.loss, Custom) and not run.metric:
        some = slice(None, None, 1 + change.size // 200_000)
        factor = _least(
            lambda f: (weight[some] * task.loss.by_row(y[some], start[:, some] + f * change[:, some])).sum()
        )
    held_out = np.full(sums.shape, np.nan)
    held_out[:, rows] = start + factor * change
    return factor, problem.raw(held_out)


def _least(loss: Any) -> float:
    """Return where a convex function is least among the 64ths from 0 to 2; on a flat stretch, nearest to 1."""
    best, least = 1.0, loss(1.0)
    for step in 2.0 ** -np.arange(1, 7):
        for factor in (best - step, best + step):
            if (value := loss(factor)) < least - 1e-9 * abs(least):
                best, least = float(factor), value
                break
    return best
