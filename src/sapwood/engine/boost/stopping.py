"""Advancing boosters side by side, and watching their held-out rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from operator import methodcaller

import numpy as np

from sapwood.engine.boost.booster import Booster
from sapwood.engine.boost.problem import Problem, Share
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import thread_map
from sapwood.model.ensemble import Ensemble

Metric = Callable[[np.ndarray, np.ndarray], float]  # of the held-out rows' positions and raw predictions; lower wins
Callback = Callable[[int, float, float], object]  # of the round and its two losses; true stops the fit


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Ensemble
    round_ends: np.ndarray
    rate: float
    history: np.ndarray
    held_out: np.ndarray  # raw predictions of the problem's rows by models that held them out; NaN for the others
    refit_share: float = 0.0  # of the rows that the model learnt from and those models did not


@dataclass(eq=False)
class Run:
    """Boosters in step. Each scores the rows that it holds out, and ``check`` keeps the best of those scores."""

    problem: Problem
    boosters: list[Booster]
    threads: int  # that take a booster each
    metric: Metric | None = None
    callback: Callback | None = None
    least_gain: float = 0.0  # as a share of the loss, that a new best must bring
    rounds_before: int = 0  # that the callback has heard of

    stopped: bool = False
    best_round: int = 0
    first: float | None = None
    best: float = np.inf
    best_scores: list[np.ndarray] = field(default_factory=list)
    metric_by_round: dict[int, float] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.held_rows = [booster.held_rows for booster in self.boosters]

    @property
    def n_rounds(self) -> int:
        return self.boosters[0].n_rounds

    def advance(self, rates: np.ndarray, total: int | None = None) -> None:
        """Run a round at each rate, unless the callback stops the fit first."""
        size = 1 if self.callback else self.boosters[0].rounds_per_call * 4
        for first in range(0, rates.size, size):
            thread_map(methodcaller("advance", rates[first : first + size]), self.boosters, self.threads)
            report_progress("Boosting", self.n_rounds, total)
            if self.callback:
                train_loss, held_loss = self.problem.mean_losses(self.boosters)[-1].tolist()
                self.stopped = bool(self.callback(self.rounds_before + self.n_rounds, train_loss, held_loss))
                if self.stopped:
                    return

    def check(self) -> None:
        """Score the held-out rows as they stand."""
        if self.metric:
            raw = self.problem.raw(np.hstack(self.held_scores()))
            value = self.metric_by_round[self.n_rounds] = self.metric(np.concatenate(self.held_rows), raw)
        else:
            value = sum(booster.losses[-1, 1] for booster in self.boosters)
        self.first = value if self.first is None else self.first
        size = min(abs(value), 100 * abs(self.first - value))  # outliers can make most of a loss a constant
        if not self.best_scores or value < self.best - self.least_gain * size:
            self.best, self.best_round, self.best_scores = value, self.n_rounds, self.held_scores()

    def finish(self) -> None:
        for booster in self.boosters:
            booster.release()

    def held_scores(self) -> list[np.ndarray]:
        return [booster.held_scores() for booster in self.boosters]

    def history(self, n_rounds: int) -> np.ndarray:
        """Return each round's training loss, held-out loss and metric, NaN where there is none."""
        metric = [self.metric_by_round.get(done, np.nan) for done in range(1, n_rounds + 1)]
        return np.column_stack([self.problem.mean_losses(self.boosters)[1 : n_rounds + 1], metric])


def mean_history(histories: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Average several runs' histories. One that has ended stays at its last figures."""
    rounds = np.arange(max(map(len, histories)))
    return np.average([history[np.minimum(rounds, len(history) - 1)] for history in histories], 0, weights + 1e-12)


def fit_plain(run: Run, rate: float, n_rounds: int, patience: int | None) -> Fitted:
    """Boost one model for a number of rounds, or until ``patience`` of them bring no new best."""
    if patience or run.metric:
        while run.n_rounds < min(n_rounds, run.best_round + (patience or n_rounds)) and not run.stopped:
            run.advance(np.array([rate]), n_rounds)
            run.check()
    else:
        run.advance(np.full(n_rounds, rate), n_rounds)
    if not patience:
        run.best_scores = run.held_scores()
    run.finish()
    kept, (rows,), problem = run.best_round if patience else run.n_rounds, run.held_rows, run.problem
    held_out = np.full((problem.y.size, problem.intercept.size), np.nan)
    held_out[rows] = problem.raw(run.best_scores[0])
    return Fitted(*problem.model([Share(run.boosters[0], kept)]), rate, run.history(kept), held_out)
