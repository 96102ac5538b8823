"""Tables that were padded with copies of their own rows: by oversampling, a join, or a file appended twice.

A model that has learnt a row is right about its copy, so the copies must be held out together. Rows also repeat by
nature, and then new rows will repeat them too. Such tables, and doubtful ones, are left as they are.
"""

from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.problem import Problem
from sapwood.data.survey import infer_schema
from sapwood.data.table import Table
from sapwood.errors import InputError

_COMPARED_COLUMNS, _JUDGED_ROWS = 64, 50_000
_FEWEST_COPIES, _COPIED_SHARE = 10, 0.4  # of the table or of one class, which doubling takes to a half
_MOST_ROWS_EACH = 5  # on average; with more, the distinct rows are sooner the cells of a design
_AGREEING_SHARE, _COINCIDENCE = 0.95, 0.01


def group_copies(problem: Problem, cv: Any = None) -> Problem:
    """Make each row and its copies a group, unless groups, times or the user's own folds part the rows."""
    if problem.groups is not None or problem.time is not None or not isinstance(cv, Integral | None):
        return problem
    try:
        table = infer_schema(problem.frame, None).encode(problem.frame)
    except InputError:  # another library's model may take columns that ours do not
        return problem
    columns = np.unique(np.linspace(0, table.n_columns - 1, min(table.n_columns, _COMPARED_COLUMNS)).astype(np.intp))
    hashes = np.concatenate([*table.each(lambda part: _hash_rows(part, columns))])
    rows = np.flatnonzero((hashes % (1 + hashes.size // _JUDGED_ROWS) == 0) & (problem.weights > 0))  # copies alike
    _, firsts, kinds = np.unique(hashes[rows], return_index=True, return_inverse=True)
    if not _is_padded(problem, rows, rows[firsts][kinds]) or _may_coincide(table, np.sort(rows[firsts]), columns):
        return problem
    return replace(problem, groups=pd.factorize(hashes)[0], has_copies=True)


def _hash_rows(table: Table, columns: np.ndarray) -> np.ndarray:
    hashes = np.zeros(table.n_rows, np.uint64)
    for j in columns:
        hashes ^= table.column(j).astype(float, copy=False).view(np.uint64)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
        hashes ^= hashes >> 32
    return hashes


def _is_padded(problem: Problem, rows: np.ndarray, originals: np.ndarray) -> bool:
    """Say whether many rows repeat an earlier one, target and all. A row that does not is its own original."""
    y, repeats = problem.y[rows], rows != originals
    copies = repeats & (y == problem.y[originals])
    classes = np.zeros(rows.size, np.intp) if problem.classes is None else y.astype(np.intp)
    is_many = np.bincount(classes, copies) >= np.maximum(_COPIED_SHARE * np.bincount(classes), _FEWEST_COPIES)
    is_varied = rows.size <= _MOST_ROWS_EACH * np.count_nonzero(~repeats)
    return bool(is_many.any() and is_varied and copies.sum() >= _AGREEING_SHARE * repeats.sum())


def _may_coincide(table: Table, distinct: np.ndarray, columns: np.ndarray) -> bool:
    """Say whether a row could equal one of the ``distinct`` ones by chance, were the columns independent."""
    shares = (np.unique(x, return_counts=True)[1] / x.size for x in table.columns_at(distinct)(columns))
    return bool(distinct.size * np.prod([share @ share for share in shares]) > _COINCIDENCE)
