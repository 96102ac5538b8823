"""CSV and its relatives.

The file is read a few megabytes at a time, cut at a line end. Arrow splits a piece in which every line is
one row of the usual width. Any other piece goes through the ``csv`` module, which is ten times slower but
follows quotes across lines and can say which line is at fault.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from itertools import chain, islice, pairwise
from typing import IO

import numpy as np
import pyarrow as pa
import pyarrow.csv

from sapwood.data.files import converting, layout
from sapwood.data.files.converting import Conversion
from sapwood.data.files.source import MAX_COLUMNS, Block, NotConvertible, Source, counted, is_text, shown, text_column
from sapwood.errors import InputError

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

PIECE_BYTES = 4 << 20  # a larger piece gets fresh pages each time, which cost more than reading it
MAX_LINE_BYTES = 256 << 20
_HEAD_BYTES = 1 << 20
_BLOCK_BYTES = 1 << 19  # a thread's share of a piece


def read_line(stream: IO[bytes]) -> bytes:
    line = stream.readline(MAX_LINE_BYTES)
    if len(line) == MAX_LINE_BYTES:
        raise InputError(f"A line is longer than the limit of {MAX_LINE_BYTES >> 20} MB.")
    return line


def read_piece(stream: IO[bytes], size: int) -> bytes:
    """Read so many bytes, and on to the end of that line."""
    return stream.read(size) + read_line(stream)


def _lines_of(stream: IO[bytes]) -> Iterator[bytes]:
    """Yield lines that end in LF, CRLF or a bare CR."""
    while line := read_line(stream):
        yield from line.splitlines(keepends=True)


def decoded(lines: Iterable[bytes], first: int = 1) -> Iterator[str]:
    for number, line in enumerate(lines, first):
        try:
            yield line.decode()
        except UnicodeDecodeError as error:
            error.add_note(f"Line {number} ({shown(line.decode(errors='replace').strip())})")
            raise


class Delimited(Source):
    def __init__(self, opener: Opener) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
        self._open, self.notes = opener, []
        head = self._head()
        declared = re.fullmatch(r'"?sep=([ -~\t])"?[,;\t]*\s*', head[0]) if head else None
        self.separator = declared[1] if declared else _separator(head)
        # `a, "b, c"` holds two cells, but only if spaces after a separator are skipped.
        spaced_quote = re.compile(rf'{re.escape(self.separator)} +"[^"{self.separator}]')
        self._spaced = any(spaced_quote.search(line) for line in head if '"' in line)

        reader = csv.reader(head, delimiter=self.separator, skipinitialspace=self._spaced)
        rows, ends = [], []
        for row in islice(reader, 1 if declared else 0, None):
            rows.append(row)
            ends.append(reader.line_num)
        at = layout.find_header(rows, self.notes)
        self.names = [name.strip() for name in rows[at]]
        self._header_lines = ends[at]
        self._header_bytes = sum(len(line.encode()) for line in head[: ends[at]])
        self._width = layout.usual_width(rows[at + 1 :])[0]
        if _has_unnamed_row_numbers(self.names, rows[at + 1 :]):
            self.names.insert(0, "")
        self._named = max(at + 1 for at, name in enumerate(self.names) if name)
        self._first_rows = [row for row in rows[at + 1 :] if len(row) == self._width]
        self._conversion = Conversion()

    def _head(self) -> list[str]:
        head: list[bytes] = []
        size = 0
        with self._open() as stream:
            for line in islice(_lines_of(stream), layout.HEAD_ROWS):
                head.append(line)
                size += len(line)
                if size > _HEAD_BYTES and len(head) > 5:
                    break
        if head and b"\0" in head[0]:
            raise UnicodeError
        return list(decoded(head))

    def convert(self, positions: Iterable[int]) -> None:
        offered = (at for at in positions if self.names[at] not in converting.GAPS)  # or its header would be a gap
        self._conversion = converting.plan_conversion(self._first_rows, offered, self.separator)
        self.mark = self._conversion.mark if self._conversion.decimals else ""

    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        # Each column of each piece has a fixed cost, so a wide table needs large pieces.
        size = min(max(PIECE_BYTES, 2048 * self._width), 256 << 20)
        line = self._header_lines + 1
        with self._open() as stream:
            stream.read(self._header_bytes)
            while piece := read_piece(stream, size):
                block = self._split_converting(piece, line) or self._split_regular(piece, line, Conversion())
                if block is None:
                    block, line = self._split_irregular(piece, line, stream)
                else:
                    line += len(block)
                if len(self.names) > 1:
                    block = layout.data_rows(block, self.names, self.notes)
                yield block.select(positions)

    def _split_converting(self, piece: bytes, line: int) -> Block | None:
        """The first piece settles which columns are converted. A later one that does not fit ends all converting."""
        while (plan := self._conversion).decimals or plan.wholes:
            if not (plan.wholes and converting.may_hold_codes(piece, self.separator)):
                block = self._split_regular(piece, line, plan)
                if block and not converting.hides_a_row(block, piece):
                    return block
            if line > self._header_lines + 1:
                self._conversion = Conversion()
                raise NotConvertible
            self._conversion = plan._replace(wholes=()) if plan.wholes else Conversion()
        return None

    def _split_regular(self, piece: bytes, line: int, plan: Conversion) -> Block | None:
        if self._spaced or not max(2, self._named) <= self._width <= MAX_COLUMNS:
            return None
        converted, text = plan.types, pa.string()
        types = {str(at): converted.get(at, text) for at in range(self._width)}
        gaps = {"null_values": converting.GAPS if converted else [""], "strings_can_be_null": not converted}
        quoted, size = b'"' in piece, max(_BLOCK_BYTES, 1024 * self._width)
        try:
            columns = pyarrow.csv.read_csv(
                pa.BufferReader(piece),
                pyarrow.csv.ReadOptions(column_names=list(types), block_size=size, use_threads=len(piece) > size),
                pyarrow.csv.ParseOptions(delimiter=self.separator, newlines_in_values=quoted, ignore_empty_lines=False),
                pyarrow.csv.ConvertOptions(column_types=types, decimal_point=plan.mark, **gaps),
            ).columns
        except pa.ArrowInvalid:
            return None
        columns = list(map(converting.with_gaps, columns)) if converted else columns
        # Arrow lets a quote that is never closed swallow the rows below it.
        if quoted and any(is_text(column.type) and _has_line_end(column) for column in columns):
            return None
        rows, width = len(columns[0]), len(self.names)
        if any(not layout.blank_cells(extra).to_numpy().all() for extra in columns[width:]):
            return None
        columns += [pa.chunked_array([pa.nulls(rows, pa.string())])] * (width - len(columns))
        return Block(columns[:width], np.arange(line, line + rows))

    def _split_irregular(self, piece: bytes, first: int, stream: IO[bytes]) -> tuple[Block, int]:
        """Split a piece, reading on if it ends inside quotes. Also return the next line's number."""
        lines = piece.splitlines(keepends=True)
        text = decoded(chain(lines, iter(lambda: read_line(stream), b"")), first)
        reader = csv.reader(text, delimiter=self.separator, skipinitialspace=self._spaced, strict=True)
        rows, starts, line = [], [], first
        try:
            for row in reader:
                # A lone "" is how a table of one column writes a missing value.
                if not layout.is_blank(row) or (row == [""] and len(self.names) == 1):
                    rows.append(row if len(row) == len(self.names) else self._fitted(row, line))
                    starts.append(line)
                line = first + reader.line_num
                if reader.line_num >= len(lines):
                    break
        except csv.Error as error:
            raise InputError(
                f"A quote on line {line} is not closed at the end of its cell. "
                'Inside a quoted cell, write a quote twice ("").'
            ) from error
        columns = zip(*rows, strict=True) if rows else [()] * len(self.names)
        return Block([text_column(cells) for cells in columns], np.array(starts, dtype=int)), line

    def _fitted(self, row: list[str], line: int) -> list[str]:
        """Allow for separators at the end of a row or of the header, and refuse any other mismatch."""
        width = len(self.names)
        if len(row) < self._named or not layout.is_blank(row[width:]):
            raise InputError(
                f"The rows are ragged: line {line} has {counted(len(row), 'cell')} where the header has "
                f"{counted(self._named, 'column')}: {shown(self.separator.join(row))}. Complete or remove "
                f"that row, and put quotes around cells that hold {self.separator!r}."
            )
        return (row + [""] * width)[:width]


def _separator(head: list[str]) -> str:
    """Choose the separator that puts the most lines in rows of one width, and then gives the cleanest numbers.

    The comma loses ties, since it also occurs in numbers.
    """

    def merit(separator: str) -> tuple[int, float]:
        reader = csv.reader(head, delimiter=separator, skipinitialspace=True)
        ended = [(row, reader.line_num) for row in reader]
        rows = [row for row, _ in ended if row]
        width, count = layout.usual_width(rows)
        if not count or (2 * count < len(rows) and len(rows[0]) == 1 and len(rows[-1]) != width):
            return 0, separator == ","
        further = sum(end - start - 1 for (_, start), (row, end) in pairwise([([], 0), *ended]) if len(row) == width)
        return count + further, sum(len(layout.figures(row)) for row in rows[-5:]) / width

    text = "".join(head)
    present = [separator for separator in "\t;|" if separator in text]
    return max([*present, ","], key=merit) if present else ","


def _has_unnamed_row_numbers(names: list[str], rows: list[list[str]]) -> bool:
    """R's ``write.table`` numbers the rows and leaves the header one cell short."""
    return (
        len(rows) > 2
        and all(len(row) == len(names) + 1 and row[0] == str(number) for number, row in enumerate(rows, 1))
        and any(row[-1].strip() for row in rows)
    )


def _has_line_end(column: pa.ChunkedArray) -> bool:
    texts = (bytes(chunk.buffers()[2] or b"") for chunk in column.chunks)
    return any(b"\n" in text or b"\r" in text for text in texts)
