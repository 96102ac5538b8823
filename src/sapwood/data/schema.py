"""The columns that a model was fitted on, and the way from a user's table to their numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from sapwood.data.column import Column
from sapwood.data.frames import Frame
from sapwood.data.parts import PartedFrame, PartedTable
from sapwood.data.table import SparseTable, Table
from sapwood.errors import InputError

__all__ = ["Column", "Schema"]


@dataclass(frozen=True)
class Schema:
    """``named`` says whether the columns came with their names. If not, they are x0, x1 and so on."""

    columns: tuple[Column, ...]
    named: bool

    @classmethod
    def infer(cls, frame: Frame, categorical: Sequence[Any] | None = None) -> "Schema":
        frame.require_distinct_names()
        plain = _plain(tuple(frame.names or ()), frame.n_columns)
        chosen = plain.select(categorical, "categorical_features")
        if frame.matrix is not None and not chosen:
            return plain
        return cls(tuple(Column.infer(name, frame, j, j in chosen) for j, name in enumerate(plain.names)), plain.named)

    @cached_property
    def names(self) -> list[str | int]:
        return [column.name for column in self.columns]

    @cached_property
    def n_levels(self) -> np.ndarray:
        """Each unordered category's number of levels, and 0 for the columns that are cut."""
        return np.array([len(c.levels) if c.kind == "category" else 0 for c in self.columns], np.int64)

    @cached_property
    def _positions(self) -> dict[str | int, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _all_numbers(self) -> bool:
        return all(column.kind in ("number", "boolean") and not column.origin for column in self.columns)

    def index(self, column: Any, purpose: str = "column") -> int:
        """Return the position of a column that is given by name or, failing that, by position."""
        if isinstance(column, str | int | np.integer):
            if column in self._positions:
                return self._positions[column]  # type: ignore[index]
            if not isinstance(column, str) and 0 <= column < len(self.columns):
                return int(column)
        raise InputError(f"{purpose}: the table has no column {column!r}.")

    def select(self, columns: Any, purpose: str) -> set[int]:
        """Return the positions of columns that are given as one name, a list or a boolean mask."""
        listed: list[Any] = [] if columns is None else [columns] if np.isscalar(columns) else list(columns)
        if len(listed) == len(self.columns) and all(isinstance(item, bool | np.bool_) for item in listed):
            return set(np.flatnonzero(listed).tolist())
        return {self.index(column, purpose) for column in listed}

    def is_encoded(self, source: Any) -> bool:
        """Return whether this is an array of floats that the trees can read as it is."""
        return type(source) is np.ndarray and source.shape[1:] == self._row_shape and source.dtype.char in "fd"

    @cached_property
    def _row_shape(self) -> tuple[int] | None:
        return (len(self.columns),) if self._all_numbers else None

    def encode(self, source: Any, owner: str = "the model") -> Table:
        """Return a table's numbers, matching columns by name where both sides have names."""
        if isinstance(source, PartedFrame):
            self._find(Frame(source.head), owner)
            return PartedTable(source.parts().map(self.encode), len(self.columns))
        frame = source if isinstance(source, Frame) else Frame(source)
        found = self._find(frame, owner)
        if self._all_numbers and isinstance(found, range) and frame.matrix is not None:
            return SparseTable(frame.matrix) if frame.is_sparse else Table(frame.matrix.T, frame.n_rows)
        if self._all_numbers and isinstance(found, range) and (rows := frame.few_numbers()) is not None:
            return Table(rows.T, frame.n_rows)
        return Table([column.read(frame, j) for column, j in zip(self.columns, found, strict=True)], frame.n_rows)

    def _find(self, frame: Frame, owner: str) -> Sequence[int]:
        """Return where each of the schema's columns is in a frame."""
        if frame.names is None or not self.named or frame.names == self.names:
            if frame.n_columns != len(self.columns):
                raise InputError(
                    f"X has {frame.n_columns} features, but {owner} is expecting {len(self.columns)} features as input."
                )
            return range(frame.n_columns)
        frame.require_distinct_names()
        positions: dict[str | int, int] = {str(name): j for j, name in enumerate(frame.names)}
        positions.update({name: j for j, name in enumerate(frame.names)})
        found = [positions.get(name, positions.get(str(name), -1)) for name in self.names]
        absent = [repr(c.name) for c, j in zip(self.columns, found, strict=True) if j < 0 and c.kind != "ignored"]
        if absent:
            more = f" and {len(absent) - 10:,} more" if len(absent) > 10 else ""
            raise InputError(f"The table lacks a column that the model needs: {', '.join(absent[:10])}{more}.")
        return found


@lru_cache(1)
def _plain(names: tuple[str | int, ...], n_columns: int) -> Schema:
    """Return columns of numbers. Fits tend to come in runs, such as folds, and a column takes a microsecond."""
    return Schema(tuple(map(Column, names or (f"x{j}" for j in range(n_columns)))), bool(names))
