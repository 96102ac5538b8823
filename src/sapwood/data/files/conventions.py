"""Choosing between two readings of a column: ``1.234`` and ``01/02/2024`` each have two.

A cell that reads only one way, such as ``12,5`` or ``31/01/2024``, settles its own column. Columns that
are still open follow the user's option, and then the rest of the file.
"""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files.source import Cells, ReadOptions

EITHER = ""
POINT, COMMA = ".", ","
DAY_FIRST, MONTH_FIRST = "dmy", "mdy"
_STYLE_NAMES = {
    POINT: "a decimal point",
    COMMA: "a decimal comma",
    DAY_FIRST: "the day first",
    MONTH_FIRST: "the month first",
}


class Reading(NamedTuple):
    """A column's values in each style that fits all of its cells. Under ``EITHER``, all styles agree."""

    ways: dict[str, pa.Array | pa.ChunkedArray]
    notes: Sequence[str] = ()
    unit: str = ""


class Conventions:
    """What the cells seen so far have shown about one file."""

    def __init__(self, options: ReadOptions) -> None:
        self._asked = {options.decimal, options.date_order}
        self._styles: dict[str, str] = {}
        self._seen: set[str] = set()
        self._units: dict[str, str] = {}

    def observe(self, cells: Cells, reading: Reading) -> None:
        style, values = next(iter(reading.ways.items()))
        if values.null_count < len(values) and self._units.setdefault(cells.name, reading.unit) != reading.unit:
            raise cells.refusal(_first(values.is_valid()), "has another unit than the rows above it.")
        if len(reading.ways) > 1 or style == EITHER:
            return
        self._seen.add(style)
        earlier = self._styles.setdefault(cells.name, style)
        if earlier != style:
            raise cells.refusal(
                _first(values.is_valid()),
                f"starts rows with {_STYLE_NAMES[style]}, after rows with {_STYLE_NAMES[earlier]}.",
            )

    def is_open(self, cells: Cells, reading: Reading) -> bool:
        return len(reading.ways) > 1 and cells.name not in self._styles

    def choose(self, cells: Cells, reading: Reading) -> pa.Array | pa.ChunkedArray:
        ways = reading.ways
        if len(ways) == 1:
            return next(iter(ways.values()))
        row = _first(pc.not_equal(*(_comparable(values) for values in ways.values())))
        separator = cells.source.separator
        # Semicolons suggest a locale where 1.234 is a whole number. Elsewhere it is as programs write it.
        usual = separator == "," or (separator != ";" and "," not in cells.values[row].as_py())
        seen = self._seen - {COMMA} if usual and cells.source.writes_points else self._seen
        for hint in {self._styles.get(cells.name)}, self._asked, seen, {POINT} if usual else set():
            if len(fitting := [style for style in ways if style in hint]) == 1:
                return ways[fitting[0]]
        first, second = (values[row].as_py() for values in ways.values())
        if POINT in ways:
            raise cells.refusal(
                row,
                f"is ambiguous: it could be {first} or {second}. "
                "Give the decimal mark with --decimal . or --decimal , (decimal= in Python).",
            )
        raise cells.refusal(
            row,
            f"is an ambiguous date: it could be {first:%d %B %Y} or {second:%d %B %Y}. Write dates as "
            "YYYY-MM-DD, or give --date-order dmy or --date-order mdy (date_order= in Python).",
        )


def _comparable(values: pa.ChunkedArray) -> pa.ChunkedArray:
    return values.cast(pa.float64(), safe=False) if pa.types.is_integer(values.type) else values


def _first(mask: pa.ChunkedArray) -> int:
    return int(pc.index(mask, True).as_py())
