"""A table of numbers as kernels read it: in place, whatever its memory order or float type.

A *layout* has a row for each column: the address of its first cell, the bytes between cells, and its type.
So frames, C and Fortran arrays, float32 and float64 all share one compiled kernel and need no copy.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from sapwood.kernels.compile import routine
from sapwood.kernels.machine import array_at, peek, prefetch_address
from sapwood.kernels.threads import spans

FLOAT64, FLOAT32, INT64 = range(3)
CELL_TYPES = {np.dtype(np.float64): FLOAT64, np.dtype(np.float32): FLOAT32, np.dtype(np.int64): INT64}
_DENSE_CELLS = 1 << 22  # of a sparse matrix, expanded at a time


class Table:
    """Columns of numbers. NaN is missing, and a category is the position of its level."""

    is_remote = False  # whether its rows lie on a cluster

    def __init__(self, columns: np.ndarray | list[np.ndarray], n_rows: int) -> None:
        self._columns = columns
        self.n_rows, self.n_columns = n_rows, len(columns)

    def column(self, index: int) -> np.ndarray:
        return self._columns[index]

    def columns_at(self, rows: np.ndarray | slice) -> Callable[[int, int], Iterable[np.ndarray]]:
        """Return a function that gives the values in these rows of the columns from a start to a stop."""
        matrix = getattr(self, "_columns", None)
        if isinstance(matrix, np.ndarray) and matrix.strides[0] < matrix.strides[1]:  # neighbours share cache lines
            return lambda start, stop: np.ascontiguousarray(matrix[start:stop].T[rows]).T
        return lambda start, stop: (self.column(j)[rows] for j in range(start, stop))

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

    def chunks(self) -> Iterator[tuple[int, int, np.ndarray]]:
        """Yield the first row, the number of rows and the layout of each run of rows.

        A layout is valid until the next is yielded.
        """
        columns = self._columns
        layout = np.empty((self.n_columns, 3), np.int64)
        if isinstance(columns, np.ndarray):
            layout[:] = columns.ctypes.data, columns.strides[1], CELL_TYPES[columns.dtype]
            layout[:, 0] += np.arange(self.n_columns) * columns.strides[0]
        else:
            layout[:] = [(column.ctypes.data, column.strides[0], CELL_TYPES[column.dtype]) for column in columns]
        yield 0, self.n_rows, layout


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

    def as_rows(self) -> np.ndarray:
        return np.array(self._by_row.toarray(), np.float64, order="C")

    def take(self, rows: np.ndarray) -> Table:
        return SparseTable(self._by_row[rows])

    def append(self, other: Table) -> Table:
        from scipy import sparse

        if not isinstance(other, SparseTable):
            other = SparseTable(sparse.csr_array(np.transpose([other.column(j) for j in range(other.n_columns)])))
        return SparseTable(sparse.vstack([self._by_row, other._by_row]))

    def chunks(self) -> Iterator[tuple[int, int, np.ndarray]]:
        for start, stop in spans(self.n_rows, max(1, _DENSE_CELLS // self.n_columns)):
            dense = Table(self._by_row[start:stop].toarray().T, stop - start)
            for _, count, layout in dense.chunks():
                yield start, count, layout


def join_tables(tables: Sequence[Table]) -> Table:
    """Return the rows of several tables, end to end."""
    columns = [np.concatenate([table.column(j) for table in tables]) for j in range(tables[0].n_columns)]
    return Table(columns, sum(table.n_rows for table in tables))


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
    elif kind == FLOAT64:
        for i in range(out.size):
            out[i] = peek(first + i * step, np.float64)
    elif kind == FLOAT32:
        for i in range(out.size):
            out[i] = peek(first + i * step, np.float32)
    else:
        for i in range(out.size):
            out[i] = peek(first + i * step, np.int64)
