"""A ranking of the columns that noise cannot top: each is shuffled among rows that the trees did not learn from.

The gain of the splits, which costs nothing, rewards a column for having many values to overfit on.
"""

from contextlib import suppress
from typing import Any

import numpy as np

from sapwood.analysis.evidence import refit
from sapwood.analysis.explain.importance import Importance, by_shuffling
from sapwood.analysis.explain.inputs import choose_rows, used_columns
from sapwood.analysis.explain.permutation import Rises, Sample, Shuffling, by_rows
from sapwood.analysis.problem import Problem
from sapwood.analysis.splits import BASELINE_ROWS, folds, hold_out, thinned
from sapwood.estimators.base import Estimator
from sapwood.estimators.forest import Forest

_MOST_COLUMNS = 60  # those with the most gain; the others count as zero
_VISITS = 4e8  # of a row to a tree, which take about half a second
_FEWEST_ROWS, _MOST_ROWS, _MOST_REPEATS = 500, 5000, 3
_FOLDED_ROWS = 1000  # beyond this, a third of the rows are enough to score on
_MOST_BAGGED_ROWS = 1_000_000  # beyond this, drawing the bags again takes longer than a fresh fit on a sample


def rank_on_unseen_rows(model: Estimator, problem: Problem, seen: str) -> Importance | None:
    """Rank on new rows, or out of bag. Return None if neither is at hand. ``seen`` is from ``model.recognise``."""
    is_random = problem.groups is None and problem.time is None and problem.n_rows <= _MOST_BAGGED_ROWS
    has_bags = isinstance(model, Forest) and seen == "training" and is_random and model.oob_error_ >= 0
    if seen != "new" and not has_bags:
        return None
    rises, n_rows = _shuffle(model, problem, problem.usable, has_bags)
    rows = "training rows, each predicted by the trees that left it out" if has_bags else "new rows"
    return by_shuffling(model, rises, f"Measured on {n_rows:,} {rows}.")


def rank_by_refitting(model: Estimator, problem: Problem) -> Importance | None:
    """Rank by fresh fits that hold rows out. Return None if the rows cannot be parted."""
    once = problem.time is not None or problem.usable.size > _FOLDED_ROWS
    splits = hold_out(problem, problem.usable, 1 / 3, 0) if once else folds(problem, 3, 0)
    if not splits:
        return None
    found, sizes = zip(
        *(_shuffle(refit(model, problem, train), problem, held, False, len(splits)) for train, held in thinned(splits)),
        strict=True,
    )
    se = np.linalg.norm([part.se for part in found], axis=0) / len(found)
    rises = Rises(np.mean([part.rises for part in found], axis=0), se, found[0].loss)
    fits = f"a fresh fit on {min(splits[0].train.size, BASELINE_ROWS):,} others" if once else "fresh fits"
    return by_shuffling(model, rises, f"Measured on {sum(sizes):,} rows held out of {fits}.")


def _shuffle(model: Estimator, problem: Problem, rows: np.ndarray, bags: bool, n_fits: int = 1) -> tuple[Rises, int]:
    """Return the rises on as many of ``rows`` as time allows, and how many those are."""
    ensemble = model.ensemble_
    used = used_columns(ensemble)
    columns = np.sort(used[np.argsort(-ensemble.gain_by_column()[used], kind="stable")[:_MOST_COLUMNS]])
    affordable = _VISITS / (n_fits * ensemble.trees.n_trees * max(columns.size, 1))
    rows = rows[choose_rows(rows.size, int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)))]
    repeats = int(np.clip(affordable / rows.size, 1, _MOST_REPEATS))
    part = problem.take(rows)
    if part.classes is not None:  # a fit on some rows may lack a class, and cannot be scored on it
        known = np.isin(part.classes, model.classes_)
        if not (is_known := known[part.y.astype(np.intp)]).any():
            return Rises(zeros := np.zeros(model.n_features_in_), zeros, "loss"), 0
        rows, part = rows[is_known], part.take(np.flatnonzero(is_known))
    y = model.encode_target(part.labels, part.n_rows)
    sample = Sample(model.encode(part.X), y, part.weights, part.offset, rows if bags else None)
    return by_rows(model, sample, columns, Shuffling(repeats, np.random.default_rng(0))), rows.size


def keep_ranking(model: Estimator, ranking: Importance) -> None:
    """Put a ranking in the model's notes, so that it is saved with it."""
    table = ranking.table.reindex(model.schema_.names)[["importance", "se"]].reset_index(drop=True).fillna(0)
    rows = [[j, *figures] for j, *figures in table[table.any(axis=1)].itertuples()]
    model.notes_["ranking"] = {"loss": ranking.unit.removeprefix("Rise in "), "basis": ranking.basis, "columns": rows}


def kept_ranking(model: Estimator) -> Importance | None:
    with suppress(LookupError, TypeError, ValueError):  # a model's notes may hold anything, or nothing
        kept: Any = model.notes_["ranking"]
        rises, se = np.zeros((2, model.n_features_in_))
        for j, *figures in kept["columns"]:
            rises[j], se[j] = figures
        return by_shuffling(model, Rises(rises, se, str(kept["loss"])), str(kept["basis"]))
    return None
