"""What every file format provides: column names, and blocks of cells that know where they came from."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files.names import Headers
from sapwood.errors import InputError

FilePath = str | os.PathLike[str]

BLOCK_CELLS = 1 << 20
MAX_COLUMNS = 1_000_000
_TEXT_TYPES = {pa.string().id, pa.large_string().id, pa.string_view().id}


@dataclass(frozen=True)
class ReadOptions:
    """What a file may not say about itself. ``decimal`` and ``date_order`` only settle real doubt."""

    sheet: str | int | None = None
    encoding: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark is '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy"):
            raise InputError(f"The date order is 'dmy' or 'mdy', not {self.date_order!r}.")


@dataclass(frozen=True)
class Block:
    """Some rows, column by column. ``lines`` holds each row's line in the file, where it has lines."""

    columns: list[pa.ChunkedArray]
    lines: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.columns[0])

    def select(self, positions: Sequence[int]) -> "Block":
        return Block([self.columns[position] for position in positions], self.lines)

    def filter(self, keep: np.ndarray) -> "Block":
        mask = pa.array(keep)
        lines = None if self.lines is None else self.lines[keep]
        return Block([column.filter(mask) for column in self.columns], lines)


class NotConvertible(Exception):
    """A column that a source was converting holds more than plain numbers. The source now gives text: start again."""


class Source(ABC):
    """An open table, which can be gone through any number of times."""

    names: list[str]
    notes: list[str]
    separator = ""
    line_word = "line"
    # The format's own numbers have a decimal point, whatever the text in other columns has.
    writes_points = False
    # Columns whose strings the file declares to be text. Other strings may spell numbers or dates.
    declared: frozenset[str] = frozenset()
    # What the user says stands for a missing value.
    markers: Sequence[str] = ()
    # By column of text, the words in it that were read as missing.
    gap_words: dict[str, list[str]]
    # The decimal mark of the columns that the source converts from text, or none if its numbers never were text.
    mark = ""

    @cached_property
    def headers(self) -> Headers:
        """The names to match against. A column without one is ``Unnamed: 3``, as in pandas."""
        return Headers([name or f"Unnamed: {at}" for at, name in enumerate(self.names)])

    @abstractmethod
    def blocks(self, positions: Sequence[int]) -> Iterator[Block]:
        """Yield the columns at these positions. A column has the same type in every block."""

    def convert(self, positions: Iterable[int]) -> None:  # noqa: B027
        """Allow ``blocks`` to give these columns as numbers, where that is quicker than giving their text."""

    def cells(self, block: Block, positions: Sequence[int], rows_before: int = 0) -> list["Cells"]:
        return [
            Cells(self.headers.names[position], values, self, block.lines, rows_before)
            for position, values in zip(positions, block.columns, strict=True)
        ]


class Cells(NamedTuple):
    """One column of a block, with what it takes to point at a cell in a message."""

    name: str
    values: pa.ChunkedArray
    source: Source
    lines: np.ndarray | None
    rows_before: int

    def unmarked(self) -> "Cells":
        """Return the cells with the source's markers made missing. ``-999`` also stands for ``-999.0``."""
        values, markers, kind = self.values, self.source.markers, self.values.type
        if not markers or not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or is_text(kind)):
            return self
        forms = (re.escape(word) + r"(?:[.,]0+)?" * word.lstrip("-").isdigit() for word in markers)
        is_marked = pc.match_substring_regex(values.cast(pa.string()), rf"^\s*(?:{'|'.join(forms)})\s*$")
        return self._replace(values=pc.if_else(is_marked, None, values))

    def refusal(self, row: int, cause: str) -> InputError:
        line = "" if self.lines is None else f" ({self.source.line_word} {self.lines[row]})"
        value = shown(str(self.values[row].as_py()))
        return InputError(f"Column {self.name!r}, row {self.rows_before + row + 1}{line}: {value} {cause}")


def shown(text: str) -> str:
    """Quote a user's text for a message: short, and with control characters spelt out."""
    return repr(text if len(text) <= 60 else text[:57] + "...")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def text_column(cells: Sequence[str | None]) -> pa.ChunkedArray:
    return pa.chunked_array([[cell or None for cell in cells]], pa.string())


def is_text(kind: pa.DataType) -> bool:
    return kind.id in _TEXT_TYPES
