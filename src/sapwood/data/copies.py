"""Tables that were padded with copies of their own rows: by oversampling, a join, or a file appended twice.

A model that has learnt a row is right about its copy, so the copies must be held out together. Rows also repeat by
nature, and then new rows will repeat them too. Such tables, and doubtful ones, are left as they are.
"""

from functools import partial

import numpy as np

from sapwood.data.table import Table

_FIRST_COLUMNS, _COMPARED_COLUMNS, _JUDGED_ROWS = 3, 64, 50_000
_FEWEST_COPIES, _COPIED_SHARE = 10, 0.4  # of the table or of one class, which doubling takes to a half
_MOST_ROWS_EACH = 5  # on average; with more, the distinct rows are sooner the cells of a design
_AGREEING_SHARE, _COINCIDENCE = 0.95, 0.01


def find_copies(table: Table, y: np.ndarray, has_classes: bool, weight: np.ndarray) -> np.ndarray | None:
    """Return a number for each row that its copies share, or ``None`` if the table is not padded."""
    every = 1 + table.n_rows // _JUDGED_ROWS
    for most in (_FIRST_COLUMNS, _COMPARED_COLUMNS):  # a few columns of measurements settle it
        count = min(most, table.n_columns)
        columns = np.arange(count) * table.n_columns // count
        is_judged, hashes = map(np.concatenate, zip(*table.each(partial(_hash_some, columns, every)), strict=True))
        rows = np.flatnonzero(is_judged)
        rows, hashes = rows[weight[rows] > 0], hashes[weight[rows] > 0]
        _, firsts, kinds = np.unique(hashes, return_index=True, return_inverse=True)
        if rows.size - firsts.size < _FEWEST_COPIES and 2 * every * rows.size > table.n_rows:
            return None
    is_padded = _is_padded(y, has_classes, rows, rows[firsts][kinds])
    if not is_padded or _may_coincide(table, np.sort(rows[firsts]), columns):
        return None
    import pandas as pd

    return pd.factorize(np.concatenate([*table.each(partial(_hash_rows, columns))]))[0]


def _hash_some(columns: np.ndarray, every: int, table: Table) -> tuple[np.ndarray, np.ndarray]:
    """Return a mask of about one row in ``every``, which holds all of a row's copies or none, and their hashes."""
    hashes = _hash_rows(columns, table)
    is_judged = hashes <= (2**64 - 1) // every
    return is_judged, hashes[is_judged]


def _hash_rows(columns: np.ndarray, table: Table) -> np.ndarray:
    hashes = np.zeros(table.n_rows, np.uint64)
    for j in columns:
        hashes ^= table.column(j).astype(float, copy=False).view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> 32
    return hashes


def _is_padded(y: np.ndarray, has_classes: bool, rows: np.ndarray, originals: np.ndarray) -> bool:
    """Say whether many rows repeat an earlier one, target and all. A row that does not is its own original."""
    repeats = rows != originals
    copies = repeats & (y[rows] == y[originals])
    classes = y[rows].astype(np.intp) if has_classes else np.zeros(rows.size, np.intp)
    is_many = np.bincount(classes, copies) >= np.maximum(_COPIED_SHARE * np.bincount(classes), _FEWEST_COPIES)
    is_varied = rows.size <= _MOST_ROWS_EACH * np.count_nonzero(~repeats)
    return bool(is_many.any() and is_varied and copies.sum() >= _AGREEING_SHARE * repeats.sum())


def _may_coincide(table: Table, distinct: np.ndarray, columns: np.ndarray) -> bool:
    """Say whether a row could equal one of the ``distinct`` ones by chance, were the columns independent."""
    shares = (np.unique(x, return_counts=True)[1] / x.size for x in table.columns_at(distinct)(columns))
    return bool(distinct.size * np.prod([share @ share for share in shares]) > _COINCIDENCE)
