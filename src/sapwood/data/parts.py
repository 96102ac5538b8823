"""A table that is too long to hold, as runs of rows that lie elsewhere: in a file, or on a cluster's workers.

Work goes to the parts, and only its results come back. Whatever is computed this way must not depend on where one
part ends and the next begins.
"""

import copy
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from sapwood.data.frames import Frame, is_pandas
from sapwood.data.table import Table, join_tables

Step = tuple[Callable[..., Any], tuple[Any, ...]]  # a function of a part, and its further arguments


class Part(NamedTuple):
    """The recipe of a part. It is followed anew at each use, so only one part is ever in memory."""

    size: int
    source: Callable[[], Any]
    steps: tuple[Step, ...] = ()

    def make(self) -> Any:
        return run_steps(self.source(), self.steps)

    def then(self, size: int, function: Callable[..., Any], *arguments: Any) -> "Part":
        return Part(size, self.source, (*self.steps, (function, arguments)))


def run_steps(part: Any, steps: tuple[Step, ...]) -> Any:
    for function, arguments in steps:
        part = function(part, *arguments)
    return part


class Parts:
    is_remote = False

    def __init__(self, items: Sequence[Part]) -> None:
        self.items = list(items)
        self.bounds = np.cumsum([0, *(part.size for part in items)])

    @staticmethod
    def of(whole: Any, size: int) -> "Parts":
        return Parts([Part(size, lambda: whole)])

    def like(self, items: Sequence[Part]) -> Self:
        """Return other parts in the same place."""
        return type(self)(items)

    def __iter__(self) -> Iterator[Any]:
        return map(Part.make, self.items)

    def map(self, function: Callable[..., Any], *by_part: Sequence[Any], sizes: Sequence[int] | None = None) -> Self:
        """Return ``function(part, *its arguments)`` of each part, lazily. ``sizes`` are for one that drops rows."""
        given = zip(self.items, sizes or [part.size for part in self.items], *by_part, strict=True)
        return self.like([part.then(size, function, *arguments) for part, size, *arguments in given])

    def reduce(self, combine: Callable[[list[Any]], Any]) -> Any:
        """Return ``combine`` of all parts at once, computed where they lie."""
        return combine(list(self))

    def followed_by(self, other: "Parts") -> "Parts":
        return self.like(self.items + other.items)

    def within(self, runs: Sequence[tuple[int, int]], cut: Callable[[Any, int, int], Any]) -> Self:
        """Return ``cut(part, start, stop)`` for each piece of a part in these runs of rows."""
        pieces = []
        for start, stop in runs:
            for index in range(np.searchsorted(self.bounds, start, "right") - 1, np.searchsorted(self.bounds, stop)):
                part, first = self.items[index], int(self.bounds[index])
                low, high = max(start - first, 0), min(stop - first, part.size)
                pieces.append(part.then(high - low, cut, low, high))
        return self.like(pieces)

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

    def columns_at(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        return self.take(rows).columns_at(np.arange(rows.size))

    def as_rows(self) -> np.ndarray:
        return np.concatenate([*self.each(lambda part: part.as_rows())])

    def take(self, rows: np.ndarray) -> Table:
        rising, places = np.unique(rows, return_inverse=True)
        taken = join_tables([*self.each_at(rising, lambda part, some: part.take(some))])
        return taken if np.array_equal(rising, rows) else taken.take(places)

    def append(self, other: Table) -> Table:
        more = other.parts if isinstance(other, PartedTable) else Parts.of(other, other.n_rows)
        return PartedTable(self.parts.followed_by(more), self.n_columns)

    def chunks(self, needed: np.ndarray | None = None) -> Iterator[tuple[int, int, np.ndarray]]:
        for start, part in zip(self.parts.bounds.tolist(), self.parts, strict=False):
            for first, count, layout in part.chunks(needed) if part.n_rows else ():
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
        return self._parts if columns is None else self._parts.map(partial(_columns_of, columns))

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


def _columns_of(columns: list[int], part: Any) -> Any:
    """Text becomes categories, which are quicker to move and have the same levels."""
    if isinstance(part, pa.Table):
        return part.select(columns)
    if not is_pandas(part):
        return (part.tocsr() if hasattr(part, "tocsr") else part)[:, columns]
    part = part.iloc[:, columns]
    return part.astype({name: "category" for name, kind in part.dtypes.items() if kind.name in ("str", "string")})


def _rows_of(part: Any, mask: np.ndarray) -> Any:
    return part if mask.all() else Frame(part).take(np.flatnonzero(mask))
