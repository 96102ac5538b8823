"""The default boosted model, which tunes itself.

It blends a few *members*, each a style of tree. A member's fold models grow side by side until their pooled
out-of-fold loss stops falling. Each keeps the cuts that it found on its own rows and has its leaves fitted on all
rows. The members' weights are those that suit the out-of-fold predictions best, and need not sum to 1.
"""

from typing import Any, NamedTuple

import numpy as np

from sapwood.engine.boost.blending import blend
from sapwood.engine.boost.booster import Booster
from sapwood.engine.boost.inputs import MAX_BINS
from sapwood.engine.boost.problem import Problem, Share
from sapwood.engine.boost.state import HELD_OUT, TRAINS, Settings
from sapwood.engine.boost.stopping import Callback, Fitted, Metric, Run, mean_history
from sapwood.kernels.threads import thread_map

MAX_TREES = 5000
_FOLDS = 4
_FEW_ROWS, _ONE_FOLD_ROWS = 12_000, 100_000


class Member(NamedTuple):
    settings: Settings
    rate: float  # of the first round
    most_levels: int  # of a category that is split into sets directly; one with more is split by its target means


def choose_members(n_rows: int, n_classes: int) -> list[Member]:
    """Sharp trees try every cut. Smooth ones try two at random, which pays where rows are few or classes many."""
    common = Settings(min_rows=1, max_depth=20, l2=0.1, pull=20.0, level_prior=10.0)
    if n_rows < _FEW_ROWS:
        sharp = common._replace(max_leaves=48, subsample=0.85, tree_share=0.7, node_share=0.45)
        smooth = common._replace(max_leaves=16, subsample=0.8, node_share=0.5, pull=40.0, random_cuts=True)
        return [Member(sharp, 0.07, 32), Member(smooth, 0.1, 32)]
    leaves = min(int(80 * (n_rows / 20_000) ** 0.3), 192)
    large = common._replace(max_leaves=leaves, tree_share=0.7, node_share=0.75, l2=0.01)
    if n_classes > 2:
        leaves = max(leaves, min(8 * n_classes, 192))
        large = large._replace(max_leaves=leaves, tree_share=1.0, pull=60.0, random_cuts=True)
    return [Member(large, 0.07, 12)]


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
) -> Fitted:
    """``given`` holds the settings that the user chose, and ``cv``, ``rate`` and ``max_bins`` may be theirs too."""
    n, roles = problem.training.y.size, _roles(problem, cv, seed)
    refit = problem.y.size == n
    forced = {"vector_leaves": problem.training.n_classes > 2, "refit": refit} | given
    if problem.loss.objective.leaf_quantile >= 0:  # the quantile of a few rows is biased, and no pull mends that
        forced = {"min_rows": min(20, 1 + n // 20), "pull": 0.0, "l2": 0.0} | forced
    members = choose_members(n, problem.training.n_classes)
    keys = np.random.default_rng([seed, 3]).integers(1 << 62, size=(len(members), len(roles))).tolist()
    side_by_side = min(threads, len(roles))
    overshoot = 1.0 if not refit else 1.5 if len(roles) > 1 else 1.1
    runs: list[Run] = []
    kept: list[int] = []
    for member, member_keys in zip(members, keys, strict=True):

        def start(fold: int, member: Member = member, keys: list[int] = member_keys) -> Booster:
            settings, bins = member.settings._replace(**forced), max_bins or MAX_BINS
            shifted = len(roles) > 1
            return problem.booster(
                roles[fold], settings, bins, member.most_levels, shifted, keys[fold], threads // side_by_side
            )

        boosters = thread_map(start, range(len(roles)), side_by_side if n > 5000 else 1)
        run = Run(problem, boosters, side_by_side, metric, callback, 2e-4, sum(run.n_rounds for run in runs))
        most = max(1, (MAX_TREES // len(roles) - sum(kept)) // (len(members) - len(runs)))
        rates = np.full(most, rate) if rate else _rising_rates(member.rate, most)
        kept.append(_run_to_best(run, rates, overshoot))
        runs.append(run)
        if run.stopped:
            break
    weights, held_out = blend(problem, runs)
    used = [i for i, weight in enumerate(weights) if weight > 0] or [0]
    shares = [Share(booster, kept[i], weights[i] / len(roles)) for i in used for booster in runs[i].boosters]
    history = mean_history([runs[i].history(kept[i]) for i in used], weights[used])
    refit_share = float(np.mean([role[:n] != TRAINS for role in roles]))
    return Fitted(*problem.model(shares), rate or members[used[0]].rate, history, held_out, refit_share)


def _rising_rates(first: float, most: int) -> np.ndarray:
    """Easy tables stop while the rate is low, and hard ones still finish within the limit on trees."""
    return np.minimum(first * (1 + np.arange(most) / most * 5), 0.5)


def _run_to_best(run: Run, rates: np.ndarray, overshoot: float) -> int:
    """Boost until well past the best held-out score, and return the rounds to keep.

    Time is the sum of the rates. A mean of models with refitted leaves overfits later than one fold's model does,
    so it keeps ``overshoot`` times the best time.
    """
    clock = np.concatenate([[0], np.cumsum(rates)])
    end = most = rates.size if any(rows.size for rows in run.held_rows) else 1
    while run.n_rounds < end and not run.stopped:
        run.advance(rates[run.n_rounds : min(run.n_rounds + max(5, run.n_rounds // 10), end)])
        run.check()
        end = min(int(np.searchsorted(clock, max(overshoot, 1.2) * clock[run.best_round] + 1.5)), most)
    run.finish()
    return min(int(np.searchsorted(clock, overshoot * clock[run.best_round] * (1 - 1e-9))), run.n_rounds)


def _roles(problem: Problem, cv: Any, seed: int) -> list[np.ndarray]:
    n = problem.training.y.size
    if problem.y.size > n:
        return [problem.roles()] * (_FOLDS if n < _ONE_FOLD_ROWS else 1)
    if cv is None and n >= _ONE_FOLD_ROWS:
        folds = problem.training.folds(10, seed)[:1]
    else:
        folds = problem.training.folds(_FOLDS if cv is None else cv, seed)
    return [(TRAINS * train + HELD_OUT * held).astype(np.uint8) for train, held in folds] or [problem.roles()]
