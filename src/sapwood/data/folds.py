"""Which rows are held out from which."""

import warnings
from typing import Any

import numpy as np

from sapwood.data.target import as_labels, as_vector
from sapwood.errors import InputError

Fold = tuple[np.ndarray, np.ndarray]  # masks of the rows that train, and of those held out


def shuffled_folds(
    n_folds: int, n_rows: int, seed: int, strata: np.ndarray | None, groups: np.ndarray | None
) -> list[Fold]:
    """Deal out the rows, keeping each group together or, without groups, the strata even."""
    order = np.random.default_rng([seed, 2]).permutation(n_rows if groups is None else int(groups.max()) + 1)
    keys = strata if groups is None else -np.bincount(groups)
    if keys is not None:
        order = order[np.argsort(keys[order], kind="stable")]
    ids = np.empty(order.size, np.int64)
    ids[order] = np.arange(order.size) % n_folds
    return _from_ids(ids if groups is None else ids[groups])


def given_folds(cv: Any, y: np.ndarray, groups: np.ndarray | None) -> list[Fold]:
    """Return the folds of a splitter, a list of index pairs, or a fold id for each row (-1: never held out)."""
    if hasattr(cv, "split"):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The groups parameter is ignored")  # checked below
            cv = list(cv.split(np.empty((y.size, 1)), y, groups))
    if isinstance(cv, list | tuple) and all(isinstance(pair, list | tuple) for pair in cv):
        folds = [(_mask(train, y.size), _mask(test, y.size)) for train, test in cv]
    else:
        names, ids = as_labels(as_vector(cv, y.size, "cv"), "cv")
        folds = _from_ids(ids - (names[0] == -1))
    for train, test in folds:
        if (train & test).any():
            raise InputError("cv has a fold whose held-out rows are also among its training rows.")
        if groups is not None and np.isin(groups[test], groups[train]).any():
            raise InputError("cv parts the rows of a group. Give a count, or a splitter such as GroupKFold.")
    return folds


def _from_ids(ids: np.ndarray) -> list[Fold]:
    return [(ids != fold, ids == fold) for fold in range(ids.max() + 1)]


def _mask(rows: Any, n_rows: int) -> np.ndarray:
    mask = np.zeros(n_rows, bool)
    try:
        mask[rows] = True
    except IndexError as error:
        raise InputError(f"cv does not suit the table's {n_rows:,} rows: {error}") from None
    return mask
