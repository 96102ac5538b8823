"""A table of numbers as kernels read it: in place, whatever its memory order or float type.

A *layout* has a row for each column: the address of its first cell, the bytes between cells, and its type.
So frames, C and Fortran arrays, float32 and float64 all share one compiled kernel and need no copy.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.kernels.compile import inline, kernel, routine, u64
from sapwood.kernels.machine import array_at, peek, prefetch_address
from sapwood.kernels.threads import spans

FLOAT64, FLOAT32, INT64 = range(3)
CELL_TYPES = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32, np.dtype(np.int64): INT64}
_DENSE_CELLS = 1 << 22  # of a sparse matrix, expanded at a time
_TILE = 64  # rows that are read column by column


class Table:
    """Columns of numbers. NaN is missing, and a category is the position of its level."""

    is_remote = False  # whether its rows lie on a cluster

    def __init__(self, columns: np.ndarray | list[np.ndarray], n_rows: int) -> None:
        self._columns = columns
        self.n_rows, self.n_columns = n_rows, len(columns)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in self.__dict__.items() if name != "_layout"}  # a copy lies elsewhere

    def column(self, index: int) -> np.ndarray:
        return self._columns[index]

    def columns_at(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that copies these rows of any columns, as floats by column. No position is checked."""

        def copy(columns: np.ndarray) -> np.ndarray:
            layout = self._layout.take(columns, axis=0)
            is_narrow = layout[:, 2].tolist().count(FLOAT32) == columns.size
            cells = np.empty((columns.size, rows.size), np.float32 if is_narrow else np.float64)
            _copy_cells(layout, rows, cells)
            return cells

        return copy

    def each(self, function: Callable[..., Any], *by_row: np.ndarray) -> Iterator[Any]:
        """Yield ``function(table, *by_row)`` for each part of the rows. The arrays' last axis is the rows.

        A table in memory is one part. ``parts.py`` has those of several.
        """
        yield function(self, *by_row)

    def each_at(self, rows: np.ndarray, function: Callable[..., Any], *beside: np.ndarray) -> Iterator[Any]:
        """Yield ``function(table, rows, *beside)`` for each part, with its share of these rising positions."""
        yield function(self, rows, *beside)

    def derive(self, function: Callable[..., "Table"], n_columns: int, *by_row: np.ndarray) -> "Table":
        """Return the table whose parts ``each`` would yield."""
        return function(self, *by_row)

    def as_rows(self) -> np.ndarray:
        """Return a dense float64 copy, row after row."""
        return np.array(np.asarray(self._columns).T, np.float64, order="C")

    def take(self, rows: np.ndarray) -> "Table":
        """Return the rows at these positions."""
        if isinstance(self._columns, np.ndarray):
            return Table(self._columns.T[rows].T, len(rows))
        return Table([column[rows] for column in self._columns], len(rows))

    def replace(self, columns: dict[int, np.ndarray]) -> "Table":
        """Return the table with other values in some columns."""
        kept = range(self.n_columns)
        return Table([columns[j] if j in columns else self.column(j) for j in kept], self.n_rows)

    def append(self, other: "Table") -> "Table":
        """Return this table's rows followed by another's."""
        return join_tables([self, other])

    def chunks(self, needed: np.ndarray | None = None) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the first row, the number of rows and the layout of each run of rows.

        A layout is valid until the next is yielded and, if the ``needed`` columns are given, only for those.
        """
        yield 0, self.n_rows, self._layout

    @cached_property
    def _layout(self) -> np.ndarray:
        columns = self._columns
        if not isinstance(columns, np.ndarray):
            return np.array([(c.ctypes.data, c.strides[0], CELL_TYPES[c.dtype]) for c in columns], np.int64)
        layout = np.empty((self.n_columns, 3), np.int64)
        layout[:, 0] = columns.ctypes.data + np.arange(self.n_columns) * columns.strides[0]
        layout[:, 1], layout[:, 2] = columns.strides[1], CELL_TYPES[columns.dtype]
        return layout


class SparseTable(Table):
    """A SciPy matrix, in which an absent entry is zero. Only a column or a run of rows is ever dense."""

    def __init__(self, matrix: Any) -> None:
        self._by_row = matrix.tocsr()
        self._by_column = None
        self.n_rows, self.n_columns = matrix.shape

    def column(self, index: int) -> np.ndarray:
        if self._by_column is None:
            self._by_column = self._by_row.tocsc()
        matrix: Any = self._by_column
        entries = slice(*matrix.indptr[index : index + 2])
        return np.bincount(matrix.indices[entries], matrix.data[entries], self.n_rows).astype(float, copy=False)

    def columns_at(self, rows: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
        by_column = self._by_row[rows].tocsc()
        return lambda columns: by_column[:, columns].toarray("F").T

    def as_rows(self) -> np.ndarray:
        return np.array(self._by_row.toarray(), np.float64, order="C")

    def take(self, rows: np.ndarray) -> Table:
        return SparseTable(self._by_row[rows])

    def append(self, other: Table) -> Table:
        from scipy import sparse

        if not isinstance(other, SparseTable):
            other = SparseTable(sparse.csr_array(np.transpose([other.column(j) for j in range(other.n_columns)])))
        return SparseTable(sparse.vstack([self._by_row, other._by_row]))

    def chunks(self, needed: np.ndarray | None = None) -> Iterator[tuple[int, int, np.ndarray]]:
        every = np.arange(self.n_columns)
        columns = every if needed is None else np.union1d(needed, 0)
        places = np.minimum(columns.searchsorted(every), columns.size - 1)
        for start, stop in spans(self.n_rows, max(1, _DENSE_CELLS // columns.size)):
            rows = self._by_row[start:stop]
            dense = Table((rows if needed is None else rows[:, columns]).toarray().T, stop - start)
            yield start, stop - start, dense._layout[places]


def join_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of several tables, end to end."""
    columns = [np.concatenate([table.column(j) for table in tables]) for j in range(tables[0].n_columns)]
    return Table(columns, sum(table.n_rows for table in tables))


@kernel
def _copy_cells(layout: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    for first in range(0, rows.size, _TILE):
        stop = min(first + _TILE, rows.size)
        for j in range(layout.shape[0]):
            address, step, kind = layout[j, 0], layout[j, 1], layout[j, 2]
            for i in range(stop + (j & 3), min(stop + _TILE, rows.size), 4):  # neighbours share out the fetching
                prefetch_address(address + rows[u64(i)] * step)
            for i in range(first, stop):
                out[j, u64(i)] = _cell_at(address + rows[u64(i)] * step, kind)


@inline
def _cell_at(address: int, kind: int) -> float:
    if kind == FLOAT32:
        return peek(address, np.float32)
    return peek(address, np.float64) if kind == FLOAT64 else peek(address, np.int64)


@routine
def read_column(layout: np.ndarray, column: int, start: int, out: np.ndarray) -> None:
    """Fill ``out`` with a column's values from row ``start`` on."""
    step, kind = layout[column, 1], layout[column, 2]
    first = layout[column, 0] + start * step
    if step > 256:  # long rows defeat the processor's own prefetching, so each column fetches for later ones
        for i in range(column & 7, out.size, 8):
            prefetch_address(first + i * step + 128)
    if step == 8 and kind != FLOAT32:
        for i in range(0, out.size, 8):
            prefetch_address(first + 8 * (i + 1024))
        floats, integers = array_at(first, out.size, np.float64), array_at(first, out.size, np.int64)
        for i in range(out.size):
            out[i] = floats[i] if kind == FLOAT64 else integers[i]
    elif step == 4 and kind == FLOAT32:
        narrow = array_at(first, out.size, np.float32)
        for i in range(out.size):
            out[i] = narrow[i]
    else:
        for i in range(out.size):
            out[i] = _cell_at(first + i * step, kind)
