"""Any table that a user passes, behind one small interface. Frames stop here."""

import os
import sys
from collections import Counter
from datetime import datetime
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa

from sapwood.data.table import CELL_TYPES
from sapwood.errors import InputError

_FLOATS = np.dtype(np.float32), np.dtype(np.float64)
FEW_ROWS = 32  # up to here, a column costs more to set about than to read


class Frame:
    """A pandas, Polars or Arrow table, an array, a list of rows or a sparse matrix.

    ``names`` is ``None`` where columns have none. ``matrix`` is set where all is numbers of one type.
    """

    is_remote = False  # unlike a frame in parts on a cluster

    def __init__(self, source: Any) -> None:
        self.names: list[str | int] | None = None
        self.source: Any
        self.matrix: Any = None
        self._values: dict[int, Any] = {}
        self._is_pandas = is_pandas(source)
        self.is_sparse = not self._is_pandas and hasattr(source, "tocsr")
        if isinstance(source, str | os.PathLike):
            raise InputError(f"X is the text {str(source)!r}, not a table. Read a file with sapwood.read_table.")
        if self.is_sparse:
            source = source.tocsr()
        elif self._is_pandas:
            self.names = [name if type(name) in (str, int) else str(name) for name in listed(source.columns)]
        elif type(source) is not np.ndarray or source.dtype.kind not in "fiub":
            source = _other_table(source)
            if isinstance(source, pa.Table):
                self.names = source.column_names
        self.source = source
        if len(source.shape) != 2:
            raise InputError(
                f"X must have rows and columns, but its shape is {source.shape}. Reshape your data with "
                "X.reshape(-1, 1) if it is one column, or X.reshape(1, -1) if it is one row."
            )
        self.n_rows, self.n_columns = source.shape
        if self.names is None and source.dtype.kind == "c":
            raise InputError("Complex data not supported.")
        if self.names is None and (self.is_sparse or source.dtype.kind == "b" or fits_float(source)):
            self.matrix = source.astype(np.float32 if _fits_float32(source.dtype) else np.float64, copy=False)
        elif self._is_pandas and self.n_columns and len(source._mgr.blocks) == 1:  # then it is one array already
            first = source._get_column_array(0)
            self.matrix = source.to_numpy() if type(first) is np.ndarray and first.dtype in _FLOATS else None

    def values(self, index: int) -> Any:
        """Return a column as a NumPy array of numbers, or else as an Arrow array."""
        if self.is_sparse:
            return self.source[:, [index]].toarray()[:, 0]
        if index not in self._values:
            if self.names is None:
                self._values[index] = _plain_values(self.source[:, index], index)
            elif isinstance(self.source, pa.Table):
                self._values[index] = _one_array(self.source.column(index))
            else:  # the public ways make a Series first, which costs ten times as much as all the rest
                self._values[index] = _plain_values(self.source._get_column_array(index), self.names[index])
        return self._values[index]

    def coded(self, index: int) -> Any:
        """Return a column that is a pandas categorical of text or numbers, or else ``None``."""
        column = self.source._get_column_array(index) if self._is_pandas else None
        categories = getattr(column, "categories", None)
        is_plain = categories is not None and (categories.inferred_type == "string" or categories.dtype.kind in "iuf")
        return column if is_plain else None

    def few_texts(self, index: int) -> list[str] | None:
        """Return a short column of Python strings as they are, or else ``None``."""
        if self.n_rows > FEW_ROWS or not (self._is_pandas or isinstance(self.source, np.ndarray)):
            return None
        column = self.source._get_column_array(index) if self._is_pandas else self.source[:, index]
        cells = column.tolist() if type(column) is np.ndarray else None
        return cells if cells and all(type(cell) is str for cell in cells) else None

    def few_numbers(self) -> np.ndarray | None:
        """Return the rows of a short pandas frame of plain numbers, or else ``None``."""
        cells = self.source.to_numpy() if self.n_rows <= FEW_ROWS and self._is_pandas else None
        return cells.astype(np.float64) if cells is not None and cells.dtype.kind in "fiub" else None

    def take(self, rows: np.ndarray) -> Any:
        """Return the rows at these positions, as a table that an estimator accepts."""
        if isinstance(self.source, pa.Table):  # Arrow cannot take from string views
            return pa.table([_one_array(column).take(rows) for column in self.source.columns], self.names)
        return self.source[rows] if self.names is None else self.source.take(rows)

    def require_distinct_names(self) -> None:
        if self.names and len(set(self.names)) < len(self.names):
            repeated = next(name for name, count in Counter(self.names).items() if count > 1)
            raise InputError(f"More than one column is named {repeated!r}. Give each its own name.")


def is_pandas(source: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(source, pandas.DataFrame)


def is_dask(value: Any) -> bool:
    return hasattr(type(value), "__dask_graph__")


def listed(index: Any) -> list[Any]:
    """Return the items of a pandas index. Where Arrow holds them as text, it lists them four times as fast."""
    values = index.values
    texts = values.__arrow_array__() if _is_arrow_text(values) else None
    return index.tolist() if texts is None or texts.null_count else texts.to_pylist()


def as_unicode(text: str) -> str:
    """Spell out lone surrogates, which stand for undecodable bytes and which Arrow refuses."""
    return text.encode(errors="backslashreplace").decode()


def fits_float(numbers: np.ndarray) -> bool:
    """Return whether these are floats, or integers that floats hold exactly."""
    if numbers.dtype.kind not in "iu":
        return numbers.dtype.kind == "f"
    return numbers.itemsize < 8 or not numbers.size or -(2**53) <= numbers.min() <= numbers.max() <= 2**53


def _is_arrow_text(column: Any) -> bool:
    return type(column).__name__ == "ArrowStringArray"


def _fits_float32(dtype: np.dtype) -> bool:
    return dtype.itemsize <= (4 if dtype.kind == "f" else 2)


def _other_table(source: Any) -> Any:
    """Return an Arrow table for any frame, and an array for the rest."""
    if is_dask(source):
        source = source.compute()
    if isinstance(source, list) and source and all(isinstance(row, dict) for row in source):
        source = {name: [row.get(name) for row in source] for name in {key: 0 for row in source for key in row}}
    if isinstance(source, dict):
        columns = {str(name): np.array(values, object, ndmin=1) for name, values in source.items()}
        if len({values.shape for values in columns.values()}) > 1:
            raise InputError("The columns of X are not all of one length.")
        return pa.table({name: _plain_values(values, name) for name, values in columns.items()})
    if isinstance(source, np.ma.MaskedArray):
        return np.ma.filled(source.astype(float), np.nan)
    if not isinstance(source, np.ndarray | list | tuple):
        import narwhals

        frame = narwhals.from_native(source, pass_through=True)
        if isinstance(frame, narwhals.DataFrame | narwhals.LazyFrame):
            try:
                return (frame.collect() if isinstance(frame, narwhals.LazyFrame) else frame).to_arrow()
            except pa.ArrowException as error:
                raise InputError(f"X has a column of a type that Arrow lacks, such as Int128: {error}") from None
    try:
        array = np.asarray(source)
    except ValueError:
        raise InputError("The rows of X are not all of one length.") from None
    if array.dtype.names:
        return pa.table({name: _plain_values(array[name], name) for name in array.dtype.names})
    return np.asarray(source, object) if array.dtype.kind in "UST" else array


def _plain_values(column: Any, name: Any) -> Any:
    if type(column) is np.ndarray and column.dtype in CELL_TYPES:
        return column
    if _is_arrow_text(column):
        return _one_array(pa.array(column))
    if hasattr(column, "to_dense"):
        column = column.to_dense()
    dtype = column.dtype
    if type(column).__name__ in ("ndarray", "NumpyExtensionArray"):
        column = np.asarray(column)
        if dtype.kind == "c":
            raise InputError(f"Complex data not supported: see column {name!r}.")
        if dtype.kind in "fiub":
            wanted = np.float64 if column.dtype.itemsize > 8 else column.dtype.newbyteorder("=")
            return column.astype(wanted, copy=False)
    elif dtype.name.startswith("period"):
        column = column.to_timestamp()
    try:
        array = _one_array(pa.array(column, from_pandas=True))
        if dtype.kind == "O" and array.type == pa.date32() and any(isinstance(cell, datetime) for cell in column):
            import pandas as pd

            return pa.array(pd.to_datetime(column))  # Arrow goes by the first cell, and drops the hours
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return array
    except (pa.ArrowException, OverflowError, TypeError, ValueError):
        pass
    return _mixed_values(column)


def _mixed_values(column: Any) -> Any:
    """Return a mix of kinds of number as floats. Any other mix, and the intervals of ``pandas.cut``, are text."""
    import pandas as pd

    if isinstance(column, pd.Categorical):
        return pa.array(column.rename_categories(str))
    cells = [None if gone else cell for cell, gone in zip(column, pd.isna(column), strict=True)]
    if all(isinstance(cell, Real | Decimal | None) for cell in cells):
        return np.array(cells, float)
    return pa.array([cell if cell is None else as_unicode(str(cell)) for cell in cells])


def _one_array(values: Any) -> Any:
    if pa.types.is_string_view(values.type):
        values = values.cast(pa.large_string())
    if isinstance(values, pa.ChunkedArray):
        return values.chunk(0) if values.num_chunks == 1 else values.combine_chunks()
    return values
