"""Letting Arrow convert a text file's numbers as it splits the lines, which saves a copy of their text.

The result must be what ``kinds`` would make of the text. So a column has to start as plain numbers, and a piece of the
file is refused wherever Arrow would lose something.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files import layout, numbers
from sapwood.data.files.conventions import COMMA, POINT
from sapwood.data.files.source import Block, is_text

GAPS = ["", "NA", "NaN", "nan", "NULL", "null", "?"]  # the commonest of what is missing among numbers
_TELLING_ROWS = 32
_SCANNED_BYTES = 1 << 18  # at a time, so as to stay in the cache
_EMPTY = pa.scalar("")


class Conversion(NamedTuple):
    """The positions of the columns to convert."""

    decimals: Sequence[int] = ()
    wholes: Sequence[int] = ()
    mark: str = POINT

    @property
    def types(self) -> dict[int, pa.DataType]:
        return dict.fromkeys(self.decimals, pa.float64()) | dict.fromkeys(self.wholes, pa.int64())


def plan_conversion(rows: Sequence[layout.Row], positions: Iterable[int], separator: str) -> Conversion:
    """Choose among these columns by a file's first rows, which are all of one width."""
    columns = dict(enumerate(zip(*rows[:_TELLING_ROWS], strict=True)))
    texts = {at: "\n".join(["" if cell in GAPS else cell for cell in columns[at]]) for at in positions if at in columns}
    wholes = [at for at, text in texts.items() if numbers.are_wholes(text)]
    for mark in (COMMA, POINT) if separator == ";" else (POINT,):
        if decimals := [at for at, text in texts.items() if numbers.are_decimals(text, mark)]:
            return Conversion(decimals, wholes, mark)
    return Conversion((), wholes)


def may_hold_codes(piece: bytes, separator: str) -> bool:
    """Say whether some cell may be like ``007`` or ``0x1F``, which Arrow would read as a whole number."""
    if piece[:1] == b"0" and piece[1:2].isalnum():
        return True
    text, between = np.frombuffer(piece, np.uint8), ord(separator)
    for start in range(0, len(piece), _SCANNED_BYTES):
        part = text[start : start + _SCANNED_BYTES + 2]
        before, after = part[:-2], part[2:]
        found = (before <= ord('"')) | (before == between)
        found &= part[1:-1] == ord("0")
        found &= after >= ord("0")
        if between > ord("0"):
            found &= after != between
        if found.any():  # but 01/02 and 09:30 are no numbers
            next_places = np.minimum(found.nonzero()[0] + start + 3, len(piece) - 1)
            if not np.isin(text[next_places], list(b"-./:")).all():
                return True
    return False


def with_gaps(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Make the empty cells of text null. Arrow would do that only along with all of ``GAPS``."""
    if is_text(column.type) and pc.any(is_empty := pc.equal(column, _EMPTY)).as_py():
        return pc.if_else(is_empty, None, column)
    return column


def hides_a_row(block: Block, piece: bytes) -> bool:
    """Say whether a row of nothing but ``NA`` has come to look like an empty one, which would be skipped."""
    blank = layout.blank_rows(block)
    lines = piece.splitlines() if len(blank) else []
    return any(gap.encode() in lines[row] for row in blank for gap in GAPS[1:])
