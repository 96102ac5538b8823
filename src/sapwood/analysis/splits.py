"""Which rows train, which choose among models, and which measure the choice."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from sapwood.analysis.problem import Problem
from sapwood.data.folds import given_folds, shuffled_folds
from sapwood.errors import InputError
from sapwood.estimators.parameters import FOLDS, NONE, check, count, number

HELD_SHARE = 0.2
TEST_SIZE = count(1) | number("a share between 0 and 1", lambda v: 0 < v < 1)
REPEATS = count(1, 100_000)
BASELINE_ROWS = 20_000  # that train a linear model
_MOST_NESTED = 10  # splits that get inner splits, unless they are the folds of one partition


class Split(NamedTuple):
    train: np.ndarray  # rising positions
    held: Any  # positions, a Problem of separate test rows, or None for out of bag


@dataclass(frozen=True, eq=False)
class Plan:
    """``selection`` chooses a model, and ``final`` measures it.

    Where ``inner`` is given, each final split is scored by the model that its own inner splits choose.
    """

    selection: list[Split]
    selection_words: str
    final: list[Split]
    final_words: str
    inner: list[list[Split]] = field(default_factory=list)
    sampled: bool = False


def hold_out(problem: Problem, rows: np.ndarray, size: float, seed: Any) -> list[Split]:
    """Split off a share or a count of some rows: the latest, whole groups, or an even part of each class.

    The list is empty if the rows cannot be parted.
    """
    if rows.size < 2:
        return []
    wanted = min(max(int(size) if isinstance(size, Integral) else round(size * rows.size), 1), rows.size - 1)
    random = np.random.default_rng(seed)
    if problem.time is not None:
        held = _last_units(problem.time[rows], wanted)
    elif problem.groups is not None:
        held = _last_units(random.permutation(problem.groups.max() + 1)[problem.groups[rows]], wanted)
    else:
        order = random.permutation(rows.size)
        if problem.classes is not None:
            order = order[np.argsort(problem.y[rows[order]].astype(np.int16), kind="stable")]
        held = np.zeros(rows.size, bool)
        held[order[((np.arange(wanted) + random.random()) * rows.size / wanted).astype(np.intp)]] = True
    return [Split(rows[~held], rows[held])] if 0 < held.sum() < rows.size else []


def _last_units(units: np.ndarray, wanted: int) -> np.ndarray:
    """Return a mask of about ``wanted`` rows with the highest units, never parting the rows of one."""
    from_here_on = np.cumsum(np.bincount(units)[::-1])[::-1]
    misses = np.where(from_here_on < units.size, np.abs(from_here_on - wanted), units.size)
    return units >= misses.argmin()


def random_splits(problem: Problem, repeats: int, test_size: float, seed: int) -> list[Split]:
    check("repeats", repeats, REPEATS)
    check("test_size", test_size, TEST_SIZE)
    rows = problem.usable
    if test_size >= rows.size:
        raise InputError(f"test_size is {test_size}, but the table has only {rows.size:,} rows.")
    return [split for repeat in range(repeats) for split in hold_out(problem, rows, test_size, [seed, repeat])]


def folds(problem: Problem, cv: Any, seed: int) -> list[Split]:
    rows = problem.usable
    if isinstance(cv, Integral):
        strata = None if problem.classes is None else problem.y[rows].astype(np.int16)
        groups = None if problem.groups is None else np.unique(problem.groups[rows], return_inverse=True)[1]
        masks = shuffled_folds(min(int(cv), rows.size), rows.size, seed, strata, groups)
    else:
        masks = [(train[rows], held[rows]) for train, held in given_folds(cv, problem.y, problem.groups)]
    splits = [Split(rows[train], rows[held]) for train, held in masks if train.any() and held.any()]
    if not splits and not isinstance(cv, Integral):
        raise InputError("cv has no fold with both training rows and held-out rows.")
    return splits


def make_plan(
    problem: Problem, test: Problem | None, seed: int, cv: Any, repeats: int | None, test_size: float | None
) -> Plan:
    """Plan by the user's own ``cv``, ``repeats`` and ``test_size``, on all rows."""
    check("cv", cv, FOLDS | NONE)
    check("repeats", repeats, REPEATS | NONE)
    check("test_size", test_size, TEST_SIZE | NONE)
    if problem.time is not None:
        if repeats is not None or not isinstance(cv, Integral | None):
            raise InputError("With time, the latest rows are held out: repeats has no effect, and cv must be a count.")
        return hold_out_plan(problem, test, seed, test_size or HELD_SHARE, int(cv or 1))
    if cv is None:
        splits = first = random_splits(problem, repeats or 5, test_size or 0.25, seed)
        words = f"{len(splits)} random split{'s' * (len(splits) != 1)}"
    elif test_size is not None or (repeats is not None and not isinstance(cv, Integral)):
        raise InputError("cv sets the held-out rows, so test_size has no effect, nor has repeats unless cv is a count.")
    else:
        first = folds(problem, cv, seed)
        splits = first + [split for repeat in range(1, repeats or 1) for split in folds(problem, cv, seed + repeat)]
        words = f"{len(first)} folds" + (f", dealt {repeats} times" if repeats and repeats > 1 else "")
    words += _together(problem, "of")
    if test is not None:
        return Plan(splits, words, *on_test(problem, test))
    inner = _pairs_left_out(first) or [hold_out(problem, train, 0.25, seed) for train, _ in first[:_MOST_NESTED]]
    return Plan(splits, words, first[: len(inner)], "nested cross-validation", inner)


def thinned(splits: list[Split]) -> list[Split]:
    """Return splits that hold out the same rows, and train on no more than a baseline needs."""
    random = np.random.default_rng(0)
    return [Split(np.sort(random.permutation(train)[:BASELINE_ROWS]), held) for train, held in splits]


def on_test(problem: Problem, test: Problem) -> tuple[list[Split], str]:
    return [Split(problem.usable, test)], f"the {test.n_rows:,} test rows"


def _pairs_left_out(splits: list[Split]) -> list[list[Split]]:
    """If the splits are the folds of one partition, return each one's inner splits, which hold out a near fold too.

    Two folds then share one fit, so nesting five folds takes ten more fits, not twenty.
    """
    k = len(splits)
    held = np.concatenate([split.held for split in splits]) if k >= 3 else None
    if held is None or any(train.size + rows.size != held.size for train, rows in splits):
        return []
    if np.unique(held).size < held.size:
        return []
    near = [sorted({(fold + step) % k for step in (-2, -1, 1, 2)}) for fold in range(k)]
    return [
        [Split(np.setdiff1d(train, splits[other].held, assume_unique=True), splits[other].held) for other in others]
        for (train, _), others in zip(splits, near, strict=True)
    ]


def hold_out_plan(
    problem: Problem, test: Problem | None, seed: int, size: float, windows: int = 1, most_rows: int | None = None
) -> Plan:
    """Put rows aside for the end, and choose on a split of the others, or on ``windows`` of them back in time."""
    if test is None:
        final = hold_out(problem, problem.usable, size, [seed, 0])
        final_words = _describe(problem, final, "the latest {:,} rows", "{:,} held-out rows")
    else:
        final, final_words = on_test(problem, test)
    rows = final[0].train if final else problem.usable
    sampled = most_rows is not None and rows.size > most_rows
    if sampled:
        rows = np.sort(np.random.default_rng([seed, 1]).choice(rows, most_rows, replace=False))
    window = max(1, round(rows.size * min(0.25, 0.5 / windows)))
    selection: list[Split] = []
    for _ in range(windows):
        selection += hold_out(problem, selection[-1].train if selection else rows, window, [seed, 2])
    if final and not selection:  # one time or one group is left, and any choice within it beats a blind one
        problem = replace(problem, time=None, groups=None)
        selection = hold_out(problem, rows, 0.25, [seed, 2])
    words = _describe(problem, selection, "{:,} rows later than those that trained", "{:,} validation rows")
    return Plan(selection, words, final, final_words, sampled=sampled)


def _together(problem: Problem, preposition: str) -> str:
    if problem.groups is None:
        return ""
    return ", with copies of a row kept together" if problem.has_copies else f" {preposition} whole groups"


def _describe(problem: Problem, splits: list[Split], by_time: str, otherwise: str) -> str:
    words = otherwise + _together(problem, "in") if problem.time is None else by_time
    return words.format(sum(split.held.size for split in splits))
