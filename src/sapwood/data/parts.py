"""A table that is too long to hold, as runs of rows that lie elsewhere: in a file, or on a cluster's workers.

Work goes to the parts, and only its results come back. Whatever is computed this way must not depend on where one
part ends and the next begins.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from sapwood.data.frames import Frame
from sapwood.data.table import Table, join_tables


class Parts:
    """``make(index)`` returns a part. It is called anew each time, so only one part is ever in memory."""

    is_remote = False

    def __init__(self, sizes: Sequence[int], make: Callable[..., Any]) -> None:
        self.sizes, self._make = list(sizes), make
        self.bounds = np.cumsum([0, *sizes])

    def __iter__(self) -> Iterator[Any]:
        return map(self._make, range(len(self.sizes)))

    def map(self, function: Callable[..., Any], *by_part: Sequence[Any], sizes: Sequence[int] | None = None) -> "Parts":
        """Return ``function(part, *its arguments)`` of each part, lazily. ``sizes`` are for one that drops rows."""
        return Parts(sizes or self.sizes, lambda i: function(self._make(i), *(given[i] for given in by_part)))

    def reduce(self, combine: Callable[[list[Any]], Any]) -> Any:
        """Return ``combine`` of all parts at once, computed where they lie."""
        return combine(list(self))

    def followed_by(self, other: "Parts") -> "Parts":
        count = len(self.sizes)
        return Parts(self.sizes + other.sizes, lambda i: self._make(i) if i < count else other._make(i - count))

    def split(self, by_row: np.ndarray) -> list[np.ndarray]:
        """Return each part's share of an array whose last axis is the rows."""
        return np.split(by_row, self.bounds[1:-1], axis=-1)


class PartedTable(Table):
    """A table whose parts are tables. What ``column`` and ``take`` return is in memory."""

    def __init__(self, parts: Parts, n_columns: int) -> None:
        self.parts, self.n_rows, self.n_columns = parts, int(parts.bounds[-1]), n_columns
        self.is_remote = parts.is_remote

    def each(self, function: Callable[..., Any], *by_row: np.ndarray) -> Iterator[Any]:
        return iter(self.parts.map(function, *map(self.parts.split, by_row)))

    def each_at(self, rows: np.ndarray, function: Callable[..., Any], *beside: np.ndarray) -> Iterator[Any]:
        bounds = self.parts.bounds
        cuts = np.searchsorted(rows, bounds[1:-1])
        within = [share - first for share, first in zip(np.split(rows, cuts), bounds, strict=False)]
        return iter(self.parts.map(function, within, *(np.split(values, cuts) for values in beside)))

    def derive(self, function: Callable[..., Table], n_columns: int, *by_row: np.ndarray) -> Table:
        return PartedTable(self.parts.map(function, *map(self.parts.split, by_row)), n_columns)

    def column(self, index: int) -> np.ndarray:
        return np.concatenate([*self.each(lambda part: part.column(index).copy())])

    def columns_at(self, rows: np.ndarray | slice) -> Callable[[int], np.ndarray]:
        return self.take(np.arange(self.n_rows)[rows] if isinstance(rows, slice) else rows).column

    def as_rows(self) -> np.ndarray:
        return np.concatenate([*self.each(lambda part: part.as_rows())])

    def take(self, rows: np.ndarray) -> Table:
        rising, places = np.unique(rows, return_inverse=True)
        taken = join_tables([*self.each_at(rising, lambda part, some: part.take(some))])
        return taken if np.array_equal(rising, rows) else taken.take(places)

    def append(self, other: Table) -> Table:
        more = other.parts if isinstance(other, PartedTable) else Parts([other.n_rows], lambda _: other)
        return PartedTable(self.parts.followed_by(more), self.n_columns)

    def chunks(self) -> Iterator[tuple[int, int, np.ndarray]]:
        for start, part in zip(self.parts.bounds.tolist(), self.parts, strict=False):
            for first, count, layout in part.chunks() if part.n_rows else ():
                yield start + first, count, layout


class PartedFrame:
    """A user's table in parts, with as much of a ``Frame`` as it takes to fit and compare models.

    ``head`` is a table of no rows that has its columns, and ``join`` makes one table of several parts.
    """

    def __init__(self, head: Any, parts: Parts, join: Callable[[list[Any]], Any]) -> None:
        self.head, self.join, self._parts = head, join, parts
        self._kept: np.ndarray | None = None  # a mask of the rows of `_parts` that are this frame's
        self.n_rows, self.is_remote = int(parts.bounds[-1]), parts.is_remote

    def __len__(self) -> int:
        return self.n_rows

    @property
    def n_columns(self) -> int:
        return self.head.shape[1]

    @property
    def source(self) -> "PartedFrame":
        return self

    def parts(self, columns: list[int] | None = None) -> Parts:
        """Return the parts, with all columns or with those at some positions."""
        parts = self._holding(columns)
        if self._kept is None:
            return parts
        masks = parts.split(self._kept)
        return parts.map(_rows_of, masks, sizes=[int(np.count_nonzero(mask)) for mask in masks])

    def _holding(self, columns: list[int] | None) -> Parts:
        raise NotImplementedError

    def take(self, rows: np.ndarray) -> Any:
        """Return the rows at these rising positions, still in parts."""
        taken = copy.copy(self)
        taken.n_rows, taken._kept = rows.size, np.zeros(self._parts.bounds[-1], bool)
        taken._kept[rows if self._kept is None else np.flatnonzero(self._kept)[rows]] = True
        return taken

    def collect(self) -> Any:
        """Return the whole table, in memory."""
        return self.join([*self.parts()])


def as_frame(source: Any) -> Any:
    """Return a table as a ``Frame``, unless it is in parts."""
    return source if isinstance(source, PartedFrame) else Frame(source)


def _rows_of(part: Any, mask: np.ndarray) -> Any:
    return part if mask.all() else Frame(part).take(np.flatnonzero(mask))
