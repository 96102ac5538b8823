"""The steps of a boosted model's fit: pose the problem, boost, and calibrate intervals."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sapwood.cluster import place
from sapwood.data.codes import place_bins
from sapwood.data.table import Table
from sapwood.data.target import as_numbers, as_vector, as_weights, class_positions
from sapwood.data.training import Training
from sapwood.engine.boost.inputs import MAX_BINS
from sapwood.engine.boost.losses import SquaredError
from sapwood.engine.boost.problem import Problem
from sapwood.engine.boost.recipe import fit_default
from sapwood.engine.boost.state import Settings
from sapwood.engine.boost.stopping import Fitted, Run, fit_plain
from sapwood.errors import InputError
from sapwood.estimators import boost_options as options
from sapwood.estimators.intervals import Calibration, calibrate
from sapwood.kernels.memory import require_memory
from sapwood.kernels.random import stream_keys
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import join_trees

_MOST_CELLS = 300_000  # of a histogram: 48 leaves in each of four folds then take 1 GB


def pose(model: Any, training: Training, eval_set: Any, offset: Any) -> Problem:
    """Return what a model's parameters and the arguments of its ``fit`` ask for."""
    options.refuse_idle_parameters(model, eval_set is not None)
    loss = options.choose_loss(model, training)
    loss.check(training.spread(training.y, 1))
    offsets = (
        np.zeros(1) if offset is None else as_offset(offset, training.kept.size, training.n_outputs)[training.kept]
    )
    directions = options.monotone_directions(model.monotonic_cst, training)
    groups = options.interaction_groups(model.interaction_cst, training.schema)
    kind = _problem_kind(model, training)
    problem = kind(training, loss, training.table, training.y, training.weight, offsets, directions, groups)
    if eval_set is not None:
        problem = _add_eval_set(problem, eval_set, offset is not None)
    code_bytes = 0 if training.table.is_remote else 2 * training.table.n_columns
    require_memory(problem.y.size * (code_bytes + 16 * training.n_outputs), "Boosting this table")
    return _carry_on(problem, model) if model._carries_on else problem


def _problem_kind(model: Any, training: Training) -> Callable[..., Problem]:
    if not training.table.is_remote:
        return Problem
    from sapwood.cluster.boosting import ClusterProblem

    return partial(ClusterProblem, n_jobs=model.n_jobs)


def as_offset(offset: Any, n_rows: int, n_outputs: int) -> np.ndarray:
    if n_outputs > 1:
        raise InputError("offset needs a number or two classes as the target.")
    return as_numbers(as_vector(np.full(n_rows, offset) if np.isscalar(offset) else offset, n_rows, "offset"), "offset")


def _add_eval_set(problem: Problem, eval_set: Any, has_offset: bool) -> Problem:
    eval_set = eval_set[0] if isinstance(eval_set, list) and len(eval_set) == 1 else eval_set
    if not isinstance(eval_set, tuple | list) or not 2 <= len(eval_set) <= 4 or isinstance(eval_set[0], tuple):
        raise InputError("eval_set must be one pair (X, y), optionally followed by weights and offsets.")
    X, y, weight, offset = (*eval_set, None, None)[:4]
    training = problem.training
    if training.table.is_remote:
        X, y, weight, offset = place(X, y, weight, offset)
    table = training.schema.encode(X, "eval_set")
    n = table.n_rows
    y = as_vector(y, n, "eval_set's y")
    y = as_numbers(y, "eval_set's y") if training.classes is None else class_positions(y, training.classes)
    problem.loss.check(y)
    weight = np.ones(n) if weight is None else as_weights(weight, n)
    if not weight.any():
        raise InputError("eval_set has no row of positive weight.")
    if (offset is not None) != has_offset:
        raise InputError("eval_set needs offsets, as its fourth item, just if the training rows have them.")
    return replace(
        problem,
        table=problem.table.append(table),
        y=np.concatenate([problem.y, y]),
        weight=np.concatenate([problem.weight, weight / weight.mean()]),
        offset=np.concatenate([problem.offset, as_offset(offset, n, 1)]) if has_offset else problem.offset,
    )


def _carry_on(problem: Problem, model: Any) -> Problem:
    if int(model.n_estimators) < model.n_estimators_ or problem.loss.link != model.ensemble_.link:
        raise InputError(f"warm_start needs the same loss, and {model.n_estimators_} rounds or more.")
    if model.round_ends_[0] != problem.training.n_outputs or model.held_out_prediction_ is not None:
        raise InputError("warm_start cannot carry on from an automatic model.")
    return replace(problem, earlier=model.ensemble_, earlier_rounds=model.n_estimators_)


def boost(model: Any, problem: Problem, seed: int, threads: int) -> Fitted:
    """Run the automatic recipe, or the rounds that a plain model still lacks."""
    training, rate = problem.training, model.learning_rate and float(model.learning_rate)
    given = options.given_settings(model, training.table.n_columns)
    metric = options.stopping_metric(model.metric, problem.loss.link, problem.y, problem.weight, training.n_classes)
    if model.n_estimators == "auto":
        given = ({"max_leaves": 16} if training.table.n_columns > _MOST_CELLS // 16 else {}) | given
        max_bins = int(model.max_bins or 0) or _affordable_bins(training, threads)
        return fit_default(problem, model.cv, given, rate, max_bins, metric, model.callback, seed, threads)
    key, bins = int(stream_keys(seed, 1)[0]), int(model.max_bins or MAX_BINS)
    booster = problem.booster(problem.roles(), Settings(**given), bins, MAX_BINS, False, key, threads)
    run = Run(problem, [booster], 1, metric, model.callback, rounds_before=problem.earlier_rounds)
    patience = int(model.early_stopping_rounds or 0) or None
    return fit_plain(run, rate or 0.1, int(model.n_estimators) - problem.earlier_rounds, patience)


def _affordable_bins(training: Training, threads: int) -> int | None:
    """Return fewer bins for a wide table, where the histograms of all leaves and folds would fill the memory."""
    if training.table.n_columns * MAX_BINS <= _MOST_CELLS:
        return None
    found = place_bins(training.table, training.schema.n_levels, MAX_BINS, threads).columns["n_bins"]
    return next((bins for bins in (MAX_BINS, 127, 63, 31) if np.minimum(found, bins).sum() <= _MOST_CELLS), 15)


def calibrate_intervals(problem: Problem, result: Fitted, seed: int) -> Calibration | None:
    guides = [result.model.respond(result.held_out)]
    found = calibrate(result.model, problem.table, problem.y, problem.weight, guides, partial(_fit_sizes, seed), seed)
    # Fold models learn from fewer rows than the final one, so their errors are larger: uncorrected, 90% intervals
    # covered up to 93%. The part of the loss that more rows remove is taken as half the gap to the training loss.
    train_loss, held_loss, _ = result.history[-1]
    gap = 1 - train_loss / held_loss if 0 <= train_loss < held_loss else 0.0
    shrink = np.sqrt(1 - min(result.refit_share, 0.25) * gap / 2)
    return found and found._replace(
        scores=found.scores * shrink, is_signed=found.is_signed or bool(problem.offset.any())
    )


def _fit_sizes(seed: int, sizes: Training) -> tuple[Ensemble, np.ndarray]:
    """Boost each half of the shuffled rows. Return the mean of the two, and each row's prediction by the other half."""
    p = sizes.table.n_columns
    free = np.zeros(p, np.int64), np.zeros((0, p), np.uint8)

    def fit(rows: np.ndarray, table: Table) -> Ensemble:
        weight = sizes.weight[rows] / sizes.weight[rows].mean()
        half = replace(sizes, table=table, y=sizes.y[rows], weight=weight, kept=sizes.kept[rows])
        problem = Problem(half, SquaredError(), half.table, half.y, half.weight, np.zeros(1), *free)
        settings = Settings(max_leaves=4, min_rows=max(15, half.y.size // 60), subsample=0.7, node_share=0.5)
        booster = problem.booster(problem.roles(), settings, 32, MAX_BINS, False, seed, 1)
        return fit_plain(Run(problem, [booster], 1), 0.15, min(8 + half.y.size // 100, 60), None).model

    halves = np.array_split(np.arange(sizes.y.size), 2)
    tables = [sizes.table.take(half) for half in halves]
    first, second = map(fit, halves, tables)
    trees, intercept = join_trees([first.trees, second.trees]), (first.intercept + second.intercept) / 2
    crossed = np.concatenate([second.raw(tables[0]), first.raw(tables[1])])[:, 0]
    return replace(first, trees=trees, intercept=intercept, divisor=2.0), crossed
