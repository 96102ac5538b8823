"""Reading a whole table, with notes on whatever was skipped, merged or reinterpreted."""

import re
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files import kinds, layout, numbers
from sapwood.data.files.conventions import Conventions
from sapwood.data.files.names import Headers, listed
from sapwood.data.files.opening import open_source
from sapwood.data.files.source import Block, Cells, FilePath, NotConvertible, ReadOptions, Source, is_text
from sapwood.errors import InputError

Frame = TypeVar("Frame")

# What this reader, pandas, readr and Arrow call a column that has no name.
_NAMELESS = re.compile(r"Unnamed: [\d.]+|\.\.\.1|__index_level_\d+__")
_TOTAL = re.compile(r"\s*((grand )?totals?|sum)\s*:?\s*", re.IGNORECASE)
_FLOAT = pa.float64()
# Further columns of floats go into the frame as one array, which halves the time of a wide table.
_LOOSE_FLOATS = 100


def read_table(
    path: FilePath,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    missing: str | float | Iterable[str | float] = (),
    text: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
) -> pd.DataFrame:
    """Read a CSV, TSV, Parquet, JSON or xlsx table as the command line does.

    Args:
        path: A file, a folder of Parquet files, or ``"-"`` for standard input.
        sheet: A workbook's sheet, by name or by number from 1. The default is the first with a table.
        encoding: The encoding of a text file that is not UTF-8.
        decimal: ``"."`` or ``","``, for a file that leaves open what ``1.234`` is.
        date_order: ``"dmy"`` or ``"mdy"``, for a file that leaves open what ``01/02/2024`` is.
        missing: Further words or numbers that stand for a missing value, such as ``"-"`` or ``-999``.
        text: Columns that hold labels, even if most of them look like numbers or dates.
        drop: Columns to leave out unread.

    Raises:
        InputError: The file cannot be read, or is ambiguous. The message names the column, row and cause.
    """
    markers = list(map(str, [missing] if isinstance(missing, str | int | float) else missing))
    return read_with_notes(path, ReadOptions(sheet, encoding, decimal, date_order, markers), text=text, drop=drop)[0]


def read_with_notes(
    path: FilePath,
    options: ReadOptions | None = None,
    *,
    text: str | Iterable[str] = (),
    drop: str | Iterable[str] = (),
) -> tuple[pd.DataFrame, list[str]]:
    """Return a table as ``read_table`` does, and short sentences on how it was read."""
    return read_columns(path, options or ReadOptions(), text, drop, _read_whole)


def read_columns(
    path: FilePath,
    options: ReadOptions,
    text: str | Iterable[str],
    drop: str | Iterable[str],
    read: Callable[[Source, list[int], set[str], ReadOptions], Frame],
) -> tuple[Frame, list[str]]:
    """Open a table, and ``read`` it with the wanted positions and the names of the labels. Also return the notes."""
    with open_source(path, options) as source:
        labels, wanted = _choose_columns(source, text, drop)
        names = source.headers.names
        source.convert(at for at in wanted if names[at] not in labels and _needs_no_text(source, names[at]))
        with suppress(NotConvertible):
            return read(source, wanted, labels, options), _notes(source)
        return read(source, wanted, labels, options), _notes(source)


def _notes(source: Source) -> list[str]:
    """Return a source's notes, with one for all the words that were read as missing."""
    if not source.gap_words:
        return source.notes
    names = [name for name in source.headers.names if name in source.gap_words]
    words = " and ".join(dict.fromkeys(repr(word) for name in names for word in source.gap_words[name]))
    return [*source.notes, f"Read {words} as missing in column{'s' * (len(names) > 1)} {listed(names)}."]


def _read_whole(source: Source, wanted: list[int], labels: set[str], options: ReadOptions) -> pd.DataFrame:
    return read_blocks(source, [*filter(len, source.blocks(wanted))], wanted, labels, options)


def _choose_columns(source: Source, text: str | Iterable[str], drop: str | Iterable[str]) -> tuple[set[str], list[int]]:
    """Return the names of the columns that hold labels, and the positions of all that are wanted."""
    headers = source.headers
    labels = {headers.names[at] for at in _positions(headers, text)}
    dropped = _positions(headers, drop)
    wanted = [headers.position(name) for at, name in enumerate(headers.names) if at not in dropped]
    if not wanted:
        raise InputError("No columns are left.")
    return labels, wanted


def read_blocks(
    source: Source, blocks: list[Block], positions: list[int], labels: set[str], options: ReadOptions
) -> pd.DataFrame:
    """Return all of a source's blocks as one frame."""
    whole, names = _load(source, blocks), [source.headers.names[at] for at in positions]
    floats = [j for j, x in enumerate(whole.columns) if x.type == _FLOAT and _needs_no_text(source, names[j])]
    bulk = floats[_LOOSE_FLOATS:]
    rest = sorted(set(range(len(names))).difference(bulk))
    frame = _judge(source, source.cells(whole.select(rest), [positions[j] for j in rest]), labels, options)
    if not bulk:
        return frame
    values = np.fromiter((whole.columns[j].to_numpy() for j in bulk), (float, (len(whole),)), len(bulk))
    frame = pd.concat([frame, pd.DataFrame(values.T, columns=[names[j] for j in bulk], copy=False)], axis=1)
    return frame[pd.Index(names).intersection(frame.columns, sort=False)]


def _needs_no_text(source: Source, name: str) -> bool:
    """Markers and row numbers are told by their text."""
    return not source.markers and not _NAMELESS.fullmatch(name)


def _judge(source: Source, columns: list[Cells], labels: set[str], options: ReadOptions) -> pd.DataFrame:
    columns = _without_fillers(columns)
    rows = len(columns[0].values)
    readings = _each(lambda cells: kinds.guess(cells, as_text=cells.name in labels), columns, rows)
    conventions = Conventions(options)
    for cells, reading in zip(columns, readings, strict=True):
        conventions.observe(cells, reading)
        source.notes += reading.notes
    arrays = _each(kinds.to_pandas, list(map(conventions.choose, columns, readings)), rows)
    return pd.DataFrame({cells.name: array for cells, array in zip(columns, arrays, strict=True)}, copy=False)


def _positions(headers: Headers, names: str | Iterable[str]) -> set[int]:
    return {at for name in ([names] if isinstance(names, str) else names) for at in headers.positions(name)}


def _each(work: Callable[[Any], Any], columns: Sequence[Any], rows: int) -> list[Any]:
    """Arrow releases the GIL, but on short columns the threads would only queue for it."""
    if rows < 50_000:
        return list(map(work, columns))
    with ThreadPoolExecutor(min(pa.cpu_count(), 8)) as pool:
        return list(pool.map(work, columns))


def _load(source: Source, blocks: list[Block]) -> Block:
    if not blocks:
        raise InputError("The table is empty: it has a header but no rows.")
    whole = blocks[0] if len(blocks) == 1 else join_blocks(blocks)
    if are_totals(source, len(whole), lambda: whole.columns):
        whole = whole.filter(np.arange(len(whole)) < len(whole) - 1)
    return whole


def join_blocks(blocks: list[Block]) -> Block:
    pieces = zip(*(block.columns for block in blocks), strict=True)
    columns = [pa.chunked_array([chunk for piece in column for chunk in piece.chunks]) for column in pieces]
    lines = [block.lines for block in blocks if block.lines is not None]
    return Block(columns, np.concatenate(lines) if lines else None)


def are_totals(source: Source, rows: int, columns: Callable[[], Iterable[pa.ChunkedArray]]) -> bool:
    """Say whether the last row is labelled as a total and holds the sum of some column, and note it if so."""
    labelled = (x for x in islice(columns(), 100) if is_text(x.type) and _TOTAL.fullmatch(x[-1].as_py() or ""))
    if source.declared or rows < 3 or not any(pc.sum(pc.equal(x, x[-1])).as_py() == 1 for x in labelled):
        return False
    for column in islice(columns(), 100):
        for values in numbers.parse(column.cast(pa.string()).combine_chunks()).values():
            amounts = values.to_numpy(zero_copy_only=False).astype(float)
            if amounts[-1] and np.isclose(np.nansum(amounts[:-1]), amounts[-1], rtol=1e-3, atol=0):
                source.notes.append("Skipped the row of totals at the end.")
                return True
    return False


def _without_fillers(columns: list[Cells]) -> list[Cells]:
    kept: list[Cells] = []
    for cells in columns:
        if not is_filler(cells, may_number=not kept and len(columns) > 1):
            kept.append(cells)
    if not kept:
        raise InputError("No columns are left.")
    return kept


def is_filler(cells: Cells, may_number: bool) -> bool:
    """Say whether a column is nameless, and empty or a numbering of the rows."""
    if not _NAMELESS.fullmatch(cells.name):
        return False
    if pc.all(layout.blank_cells(cells.values)).as_py():
        return True
    if numbers_rows := cells.name.startswith("__") or (may_number and _are_row_numbers(cells)):
        cells.source.notes.append("Left out the unnamed column of row numbers.")
    return numbers_rows


def _are_row_numbers(cells: Cells) -> bool:
    """They need not be in order, or all there: the rows may have been shuffled or filtered."""
    return bool(pc.all(pc.match_substring_regex(cells.values.cast(pa.string()), r"^\s*\d+\s*$")).as_py())
