"""Reading a table of any length for a fitted model, whose schema says what each column is."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import pandas as pd
import pyarrow as pa

from sapwood.data.files import kinds
from sapwood.data.files.conventions import Conventions, Reading
from sapwood.data.files.levels import Distinct, KnownLevels
from sapwood.data.files.names import Headers, listed
from sapwood.data.files.opening import open_source
from sapwood.data.files.source import Cells, FilePath, ReadOptions, Source, is_text
from sapwood.errors import InputError


class Column(Protocol):
    @property
    def name(self) -> str | int: ...
    @property
    def kind(self) -> str: ...
    @property
    def levels(self) -> Sequence[Hashable]: ...


class Batch(NamedTuple):
    """Two frames with the same rows, since a kept column may also be one that the model reads."""

    features: pd.DataFrame
    kept: pd.DataFrame


def read_batches(
    path: FilePath,
    columns: Sequence[Column],
    keep: Sequence[str] = (),
    *,
    options: ReadOptions | None = None,
    notes: list[str] | None = None,
    optional: Collection[str] = (),
) -> Iterator[Batch]:
    """Yield the model's ``columns`` under its own names, and the ``keep`` columns exactly as written.

    Sentences on how the file was read are appended to ``notes`` when the last batch has been taken.
    The table may lack the ``optional`` ones among ``columns``.
    """
    options = options or ReadOptions()
    with open_source(path, options) as source:
        columns = [x for x in columns if x.name not in optional or source.headers.candidates(x.name)]
        positions = _model_positions(source.headers, columns)
        kept = list(dict.fromkeys(source.headers.position(name) for name in keep))
        reader = _Features(source, columns, positions, Conventions(options))
        rows = 0
        for cells in _blocks(source, positions + kept):
            index = pd.RangeIndex(rows, rows := rows + len(cells[0].values))
            carried = {x.name: pd.arrays.ArrowExtensionArray(x.values) for x in cells[len(columns) :][: len(kept)]}
            features = reader.convert(cells[: len(columns)])
            yield Batch(pd.DataFrame(features, index, copy=False), pd.DataFrame(carried, index))
        if not rows:
            raise InputError("The table is empty: it has a header but no rows.")
    if notes is not None:
        notes += source.notes + list(reader.notes)


def _blocks(source: Source, positions: list[int]) -> Iterator[list[Cells]]:
    # A model that uses no column still predicts once for each row.
    positions = positions or [0]
    distinct = list(dict.fromkeys(positions))
    rows = 0
    for block in source.blocks(distinct):
        if len(block):
            cells = dict(zip(distinct, source.cells(block, distinct, rows), strict=True))
            yield [cells[position] for position in positions]
            rows += len(block)


def _model_positions(headers: Headers, columns: Sequence[Column]) -> list[int]:
    """Find each column. With both ``x`` and ``X`` in the model, one header cannot stand for the two."""
    names = [column.name for column in columns]
    missing = [name for name in names if not headers.candidates(name)]
    if len(missing) > 1:
        raise InputError(
            f"The model needs the missing columns {listed(missing)}. The table has {listed(headers.names)}."
        )
    owners: dict[int, str | int] = {}
    for name in names:
        position = headers.position(name)
        if owners.setdefault(position, name) != name:
            raise InputError(
                f"The model needs both {owners[position]!r} and {name!r}, "
                f"but the table has only {headers.names[position]!r}."
            )
    return list(owners)


class _Features:
    """Converts one file's blocks, keeping to the same conventions from the first to the last."""

    def __init__(
        self, source: Source, columns: Sequence[Column], positions: list[int], conventions: Conventions
    ) -> None:
        self._source, self._columns, self._positions = source, columns, positions
        self._conventions = conventions
        self._levels = {x.name: KnownLevels(x.levels) for x in columns if x.kind in ("category", "ordered")}
        self._surveyed = False
        self.notes: dict[str, None] = {}

    def convert(self, block: list[Cells]) -> dict[str | int, Any]:
        block = [cells.unmarked() for cells in block]
        readings = self._read(block)
        if not self._surveyed and any(self._conventions.is_open(*pair) for pair in readings.values()):
            # The cell that settles 01/02/2024 may be the file's last.
            for later in _blocks(self._source, self._positions):
                self._read([cells.unmarked() for cells in later])
            self._surveyed = True
        return {
            column.name: kinds.to_pandas(self._conventions.choose(*readings[column.name]))
            if column.name in readings
            else self._levels[column.name].match(_labels(cells))
            for column, cells in zip(self._columns, block, strict=True)
        }

    def _read(self, block: list[Cells]) -> dict[str | int, tuple[Cells, Reading]]:
        readings = {}
        for column, cells in zip(self._columns, block, strict=True):
            if column.name not in self._levels:
                reading = kinds.require(cells, column.kind)
                self._conventions.observe(cells, reading)
                self.notes |= dict.fromkeys(reading.notes)
                readings[column.name] = cells, reading
        return readings


def _labels(cells: Cells) -> Distinct:
    values = cells.values if is_text(cells.values.type) else kinds.typed(cells)
    if pa.types.is_floating(values.type):  # a model holds a float32 level as the float64 that equals it
        values = values.cast(pa.float64())
    return Distinct.of(values.cast(pa.string()))
