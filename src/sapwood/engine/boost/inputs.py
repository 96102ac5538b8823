"""The byte codes that a booster learns from."""

from dataclasses import dataclass

import numpy as np

from sapwood.data.codes import Codes, padded
from sapwood.engine.boost.layout import ByRow, lay_out
from sapwood.engine.boost.state import COLUMN

MAX_BINS = 255


@dataclass(frozen=True, eq=False)
class Inputs:
    """A column's ``feature`` counts the lookups on from the table's columns."""

    columns: np.ndarray
    source: np.ndarray  # each one's column of the table
    edges: np.ndarray
    by_column: np.ndarray
    by_row: ByRow
    lookups: list[tuple[int, np.ndarray]]


def make_inputs(
    parts: list[Codes], lookups: list[tuple[int, np.ndarray]], directions: np.ndarray, threads: int
) -> Inputs:
    """Gather the table's columns that can be split and, from a second part, the numbers that replace some of them."""
    codes = parts[0]
    n, p = codes.n_rows, codes.columns.size
    source = np.array([*range(p), *(j for j, _ in lookups)])
    every = np.concatenate([part.columns for part in parts])
    every["first"][p:] += codes.edges.size
    kept = np.setdiff1d(np.arange(source.size), source[p:])
    if kept.size == p and not lookups:
        by_column = codes.data.reshape(p, padded(n))
    else:
        starts = every["start"][kept]
        by_column = np.array([parts[int(j >= p)].data[at : at + padded(n)] for j, at in zip(kept, starts, strict=True)])
    columns = np.zeros(kept.size, COLUMN)
    for name in ("n_bins", "first", "is_category"):
        columns[name] = every[name][kept]
    columns["feature"], columns["direction"] = kept, directions[source[kept]]
    by_row = lay_out(by_column, columns["n_bins"], n, threads)
    return Inputs(columns, source[kept], np.concatenate([part.edges for part in parts]), by_column, by_row, lookups)
