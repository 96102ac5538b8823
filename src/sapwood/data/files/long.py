"""Reading a table that may be too long for memory.

Its cells go to a temporary file, in parts. Each column is then read back by itself and judged whole, just as in
``table``, so the result is that of a read into memory.
"""

import copy
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files import kinds
from sapwood.data.files.conventions import Conventions, Reading
from sapwood.data.files.source import Block, Cells, FilePath, ReadOptions, Source
from sapwood.data.files.table import are_totals, is_filler, join_blocks, read_blocks, read_columns
from sapwood.data.parts import Part, PartedFrame, Parts
from sapwood.errors import InputError

MOST_CELLS = 1 << 25  # of a table that is read into memory
PART_CELLS, PART_ROWS = 1 << 22, 4096  # a part has at least so many of each

Place = tuple[int, int]  # an offset and a length


class Shelf:
    """Arrays in a temporary file that has no name, and so goes with the process however that ends."""

    def __init__(self) -> None:
        self._file, self._lock = tempfile.TemporaryFile(prefix="sapwood-"), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def put(self, values: pa.Array | pa.ChunkedArray) -> Place:
        if pa.types.is_dictionary(values.type) and not values.type.ordered:  # keep only the levels of these rows
            values = values.cast(values.type.value_type).dictionary_encode()
        table, sink = pa.table([values], ["values"]).combine_chunks(), pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as writer:
            writer.write_table(table)
        try:
            place = self._file.seek(0, 2), self._file.write(sink.getvalue())
            self._file.flush()
        except OSError as error:
            raise InputError(
                f"A table of this size needs room in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder that has more."
            ) from error
        return place

    def get(self, places: Sequence[Place]) -> pa.ChunkedArray:
        return pa.chunked_array([chunk for place in places for chunk in self._read(*place).column(0).chunks])

    def _read(self, offset: int, length: int) -> pa.Table:
        room = pa.allocate_buffer(length)
        with self._lock:
            self._file.seek(offset)
            self._file.readinto(room)
        return pa.ipc.open_stream(room).read_all()


class FileFrame(PartedFrame):
    """A table on a shelf. Like a pandas frame, it has ``columns`` and ``drop``, and is indexed by a name or a mask."""

    def __init__(self, shelf: Shelf, places: dict[str, list[Place]], sizes: list[int]) -> None:
        self._shelf, self._places, self._sizes = shelf, places, sizes
        head = pa.table({name: pa.array([], shelf.get(found[:1]).type) for name, found in places.items()})
        super().__init__(head, self._holding(None), pa.concat_tables)

    def _holding(self, columns: list[int] | None) -> Parts:
        shelf, every = self._shelf, list(self._places.items())
        wanted = every if columns is None else [every[j] for j in columns]

        def read(index: int) -> pa.Table:
            return pa.table({name: shelf.get([found[index]]) for name, found in wanted})

        return Parts([Part(size, partial(read, index)) for index, size in enumerate(self._sizes)])

    def take(self, rows: np.ndarray) -> Any:
        """A few rows come into memory, which saves a pass over the file for each use of them."""
        taken = super().take(rows)
        return taken.collect() if rows.size * self.n_columns <= PART_CELLS else taken

    @property
    def columns(self) -> pd.Index:
        return pd.Index(self._places)

    def drop(self, columns: Sequence[str]) -> "FileFrame":
        fewer = copy.copy(self)
        fewer._places = {name: found for name, found in self._places.items() if name not in columns}
        fewer.head = self.head.drop_columns(list(set(columns)))
        return fewer

    def count_missing(self) -> np.ndarray:
        def count(part: pa.Table) -> np.ndarray:
            return np.array([pc.sum(column.is_null(nan_is_null=True), min_count=0).as_py() for column in part.columns])

        return np.sum([*self.parts().map(count)], axis=0)

    def __getitem__(self, key: str | pd.Series) -> Any:
        if not isinstance(key, str):
            return super().take(np.flatnonzero(key))
        column = pd.Series(kinds.to_pandas(self._shelf.get(self._places[key])), name=key, copy=False)
        return column if self._kept is None else column[self._kept]


def read_any_length(
    path: FilePath, options: ReadOptions, text: Iterable[str], drop: Iterable[str]
) -> tuple[pd.DataFrame | FileFrame, list[str]]:
    """Return what ``read_with_notes`` does, except that a long table stays out of memory."""
    return read_columns(path, options, text, drop, _read)


def _read(source: Source, wanted: list[int], labels: set[str], options: ReadOptions) -> pd.DataFrame | FileFrame:
    blocks = source.blocks(wanted)
    first = _take_rows(blocks, MOST_CELLS // len(wanted) + 1)
    if sum(map(len, first)) * len(wanted) <= MOST_CELLS:
        return read_blocks(source, first, wanted, labels, options)
    pa.set_memory_pool(pa.system_memory_pool())  # which hands a column's room back, and reuses a part's
    return _judge(_shelve(source, chain(_emptying(first), blocks), wanted), labels, options)


class _Unread(NamedTuple):
    """A file's cells as they were written."""

    source: Source
    shelf: Shelf
    places: dict[str, list[Place]]
    sizes: list[int]
    lines: np.ndarray | None

    def cells(self, name: str) -> Cells:
        return Cells(name, self.shelf.get(self.places[name])[: sum(self.sizes)], self.source, self.lines, 0)


def _take_rows(blocks: Iterator[Block], count: int) -> list[Block]:
    """Return the next blocks, until they have so many rows."""
    taken = []
    for block in filter(len, blocks):
        taken.append(block)
        if (count := count - len(block)) <= 0:
            break
    return taken


def _emptying(blocks: list[Block]) -> Iterator[Block]:
    while blocks:
        yield blocks.pop(0)


def _shelve(source: Source, blocks: Iterator[Block], wanted: list[int]) -> _Unread:
    places: dict[str, list[Place]] = {source.headers.names[at]: [] for at in wanted}
    shelf, sizes, lines = Shelf(), [], []
    while taken := _take_rows(blocks, max(PART_ROWS, PART_CELLS // len(wanted))):
        part = join_blocks(taken)
        sizes.append(len(part))
        lines += [] if part.lines is None else [part.lines]
        for found, values in zip(places.values(), part.columns, strict=True):
            found.append(shelf.put(values))
    unread = _Unread(source, shelf, places, sizes, np.concatenate(lines) if lines else None)
    if are_totals(source, sum(sizes), lambda: (unread.cells(name).values for name in places)):
        sizes[-1] -= 1
    return unread


def _judge(unread: _Unread, labels: set[str], options: ReadOptions) -> FileFrame:
    """A column that reads two ways is read again, once all the others have had their say."""
    conventions, bounds = Conventions(options), list(pairwise(np.cumsum([0, *unread.sizes]).tolist()))
    shelf = unread.shelf if unread.source.declared else Shelf()  # so that a text file's cells can go
    places: dict[str, list[Place]] = {}

    def keep(cells: Cells, reading: Reading) -> list[Place]:
        values = conventions.choose(cells, reading)
        if values is cells.values and shelf is unread.shelf:
            return unread.places[cells.name]
        return [shelf.put(values[start:stop]) for start, stop in bounds]

    def read_first(cells: Cells) -> None:
        if not is_filler(cells, may_number=not places and len(unread.places) > 1):
            reading = kinds.guess(cells, as_text=cells.name in labels)
            conventions.observe(cells, reading)
            unread.source.notes += reading.notes
            places[cells.name] = keep(cells, reading) if len(reading.ways) == 1 else []

    for name in unread.places:
        read_first(unread.cells(name))
    for cells in (unread.cells(name) for name, found in places.items() if not found):
        places[cells.name] = keep(cells, kinds.guess(cells, as_text=cells.name in labels))
    if not places:
        raise InputError("No columns are left.")
    return FileFrame(shelf, places, unread.sizes)
