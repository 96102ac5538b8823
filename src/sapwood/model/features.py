"""What splits look at: the user's columns, and numbers looked up by a column's level.

Feature ``j`` is column ``j``. Further features give each level of a many-level category a number, such as its
target mean. A cut on one is still a set of levels, but thousands of splits can share the one table.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sapwood.data.table import read_column
from sapwood.kernels.compile import i64, routine


class Features(NamedTuple):
    source: np.ndarray  # each feature's column
    starts: np.ndarray  # of each feature's table in `numbers`, and the end of the last; a plain one is empty
    numbers: np.ndarray  # by level; a missing or unseen level stays missing

    def lookup(self, feature: int) -> np.ndarray:
        return self.numbers[self.starts[feature] : self.starts[feature + 1]]

    def n_levels(self, by_column: np.ndarray) -> np.ndarray:
        """Return each feature's number of levels, given each column's. One that looks up a number has none."""
        return np.concatenate([by_column, np.zeros(self.source.size - by_column.size, np.int64)])

    def extend(self, rows: np.ndarray) -> np.ndarray:
        """Return rows of columns as rows of features."""
        n_columns = rows.shape[1]
        if n_columns == self.source.size:
            return rows
        levels = rows[:, self.source[n_columns:]]
        numbers = self.numbers[self.starts[n_columns:-1] + np.where(levels >= 0, levels, 0).astype(np.int64)]
        return np.ascontiguousarray(np.hstack([rows, np.where(levels >= 0, numbers, np.nan)]))


def make_features(n_columns: int, lookups: Sequence[tuple[int, np.ndarray]] = ()) -> Features:
    """Return the plain features, followed by one for each pair of a column and its numbers."""
    if not lookups:
        return Features(np.arange(n_columns), np.zeros(n_columns + 1, np.int64), np.empty(0))
    source = np.array([*range(n_columns), *(column for column, _ in lookups)], np.int64)
    starts = np.cumsum([0] * (n_columns + 1) + [numbers.size for _, numbers in lookups])
    return Features(source, starts, np.concatenate([numbers for _, numbers in lookups], dtype=float))


@routine
def read_feature(layout: np.ndarray, features: Features, feature: int, start: int, out: np.ndarray) -> None:
    """Fill ``out`` with a feature's values from row ``start`` on."""
    read_column(layout, features.source[feature], start, out)
    first = features.starts[feature]
    if features.starts[feature + 1] > first:
        for i in range(out.size):
            if out[i] >= 0:
                out[i] = features.numbers[first + i64(out[i])]
