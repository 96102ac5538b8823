"""Scoring several models on the same splits."""

import hashlib
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import lru_cache
from operator import call
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import UndefinedMetricWarning
from threadpoolctl import threadpool_limits

from sapwood.analysis.fitting import Trainer, forecasts
from sapwood.analysis.metrics import Metric
from sapwood.analysis.problem import Problem
from sapwood.analysis.splits import Split
from sapwood.analysis.stopwatch import working_seconds
from sapwood.estimators.base import Estimator
from sapwood.estimators.tree import Tree
from sapwood.kernels.progress import report_progress, watching
from sapwood.kernels.threads import thread_map

_ENOUGH_SPLITS = 5  # from here on their spread gives a standard error without a jackknife
_CELLS_OF_A_TINY_TREE = 5_000  # its fit is mostly Python, and threads would only queue for the interpreter
_CELLS_FOR_A_THREAD = 2_000_000  # larger fits take turns on all threads, so that only one is in memory
_CELLS_FOR_A_WORKER = 20_000_000  # larger fits take turns on a whole cluster, so that their rows stay in place


class Entry(NamedTuple):
    """One fit for each split. It stands for one candidate, or for one at each of the rising ``counts`` of trees."""

    model: Any
    counts: np.ndarray | None = None
    stand_in: Any = None  # a quicker model that takes its place in the trials

    @property
    def size(self) -> int:
        return 1 if self.counts is None else self.counts.size

    @property
    def tried(self) -> Any:
        return self.model if self.stand_in is None else self.stand_in

    def candidate(self, stage: int) -> Any:
        return self.model if self.counts is None else clone(self.model).set_params(n_estimators=int(self.counts[stage]))


@dataclass(frozen=True, eq=False)
class Scores:
    losses: np.ndarray  # by metric, candidate and split
    variances: np.ndarray  # of each of those, over fresh held-out rows
    seconds: np.ndarray  # of a fit, by candidate and split
    weights: np.ndarray  # of each split's held-out rows
    splits: list[Split]
    facts: dict[int, Any] = field(default_factory=dict)

    def on(self, splits: Any, candidates: Any = slice(None)) -> "Scores":
        """Return the scores on some splits. With a candidate for each, they are those of one mixed candidate."""
        at = np.asarray(splits, np.intp)
        cells = (candidates, at) if isinstance(candidates, slice) else (np.asarray(candidates, np.intp)[None], at[None])
        losses, variances, seconds = (array[..., *cells] for array in (self.losses, self.variances, self.seconds))
        return Scores(losses, variances, seconds, self.weights[at], [self.splits[i] for i in at])

    @property
    def loss(self) -> np.ndarray:
        """The mean over the splits on which it is defined, by metric and candidate."""
        return _mean(self.losses, self.weights)

    @property
    def se(self) -> np.ndarray:
        """The standard error of ``loss``.

        Splits share training rows, so their variance is scaled by 1 / splits + held / training rows (Nadeau and
        Bengio, 2003). A few splits can agree by chance, so it is at least what the held-out rows alone would give.
        """
        k = len(self.splits)
        within = _mean(self.variances, self.weights)
        if k < 2:
            return np.sqrt(within)
        held = np.concatenate([split.held for split in self.splits])
        known = np.count_nonzero(~np.isnan(self.losses), axis=2)
        known = np.where(known > 1, known, np.nan)
        between = _mean((self.losses - self.loss[..., None]) ** 2, self.weights) * known / (known - 1)
        overlap = held.size / sum(split.train.size for split in self.splits)
        return np.sqrt(
            np.fmax(between * (1 / known + overlap), within * held.size / k / np.count_nonzero(np.bincount(held)))
        )


def _mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    known = ~np.isnan(values)
    with np.errstate(invalid="ignore"):
        return np.where(known, values, 0) @ weights / (known @ weights)


def measure(metrics: Sequence[Metric], rows: Problem, staged: Any, variance: bool = True) -> np.ndarray:
    """Return, by metric, the loss and its variance at each stage of some forecasts."""
    truth = rows.truth
    return np.concatenate([[metric.measure(truth, run, variance) for metric in metrics] for run in staged], axis=2)


class _Trial(NamedTuple):
    """One fit, and all that it takes to score it, so that it can go to another machine."""

    trainer: Trainer
    entry: Entry
    tests: list[tuple[Problem, bool]]  # the rows, and whether they are scored out of bag
    metrics: Sequence[Metric]
    variance: bool
    inspect: Callable[[Any], Any] | None

    def run(self, threads: int) -> tuple[float, list[np.ndarray], Any]:
        began = working_seconds()
        model = self.trainer.fit(self.entry.tried, threads)
        seconds = working_seconds() - began
        staged = ((rows, forecasts(model, rows, self.entry.counts, oob, threads)) for rows, oob in self.tests)
        measured = [measure(self.metrics, *pair, self.variance) for pair in staged]
        return seconds, measured, self.inspect and self.inspect(model)


@dataclass(frozen=True, eq=False)
class Judge:
    problem: Problem
    metrics: Sequence[Metric]
    threads: int

    def run(
        self, entries: Sequence[Entry], splits: list[Split], what: str, inspect: Callable[[Any], Any] | None = None
    ) -> Scores:
        """Score each entry on each split. The scores' ``facts`` are ``inspect(fitted model)``, by split.

        Splits with the same training rows share their fits. Small fits get a thread each, here or on a cluster.
        """
        by_rows = defaultdict(list)
        for index, split in enumerate(splits):
            by_rows[hashlib.sha256(split.train.tobytes()).digest()].append(index)
        starts = np.cumsum([0, *(entry.size for entry in entries)])
        found = np.empty((len(self.metrics), 2, starts[-1], len(splits)))
        seconds, weights, facts = np.empty(found.shape[2:]), np.empty(len(splits)), {}
        jobs = [(sharing, e) for sharing in by_rows.values() for e in range(len(entries))]
        abreast, threads, do = self._share_out(entries, len(jobs), max((train.size for train, _ in splits), default=0))
        done: list[object] = []
        trainer = lru_cache(abreast + 1)(lambda index: Trainer(self.problem, splits[index].train))
        held_rows = lru_cache(2 * abreast + 2)(lambda index: self._held_rows(splits[index]))

        def run_job(job: tuple[list[int], int]) -> None:
            sharing, e = job
            report_progress(what, len(done), len(jobs))
            tests = [(held_rows(index), splits[index].held is None) for index in sharing]
            trial = _Trial(trainer(sharing[0]), entries[e], tests, self.metrics, len(splits) < _ENOUGH_SPLITS, inspect)
            with watching(lambda *_: None) if len(jobs) > 1 else nullcontext():
                took, measured, fact = do(trial.run, threads)
            candidates = slice(starts[e], starts[e + 1])
            for index, (rows, _), figures in zip(sharing, tests, measured, strict=True):
                found[:, :, candidates, index], seconds[candidates, index], facts[index] = figures, took, fact
                weights[index] = rows.n_rows if rows.weight is None else rows.weight.sum()
            done.append(job)

        # A linear fit would spin on every core. Finding the libraries to limit takes 4 ms, which our own models skip.
        are_ours = all(isinstance(entry.model, Estimator) for entry in entries)
        with warnings.catch_warnings(), nullcontext() if are_ours else threadpool_limits(threads, "blas"):
            warnings.simplefilter("ignore", UndefinedMetricWarning)
            thread_map(run_job, jobs, abreast)
        report_progress(what, len(jobs), len(jobs))
        return Scores(found[:, 0], found[:, 1], seconds, weights, splits, facts)

    def _share_out(self, entries: Sequence[Entry], n_jobs: int, n_rows: int) -> tuple[int, int, Callable[..., Any]]:
        """Return how many fits run at a time, the threads of each, and the function that runs one on so many."""
        frame = self.problem.frame
        cells = n_rows * frame.n_columns
        if frame.is_remote and n_jobs:
            from sapwood.cluster.jobs import Jobs

            jobs = Jobs(frame.parts().workers)
            if cells <= (_CELLS_FOR_A_WORKER if n_jobs >= jobs.n_seats else _CELLS_FOR_A_THREAD):
                return jobs.n_seats, max(1, jobs.n_seats // n_jobs), jobs.run
        elif cells <= _CELLS_OF_A_TINY_TREE and all(isinstance(entry.model, Tree) for entry in entries):
            return 1, 1, call
        elif n_jobs >= 3 * self.threads and cells <= _CELLS_FOR_A_THREAD:
            return self.threads, 1, call
        return 1, self.threads, call

    def _held_rows(self, split: Split) -> Problem:
        if isinstance(split.held, Problem):
            return split.held
        return self.problem.take(split.train if split.held is None else split.held)
