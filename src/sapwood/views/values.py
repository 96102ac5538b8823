"""A column's values, and lists of them, as the user knows them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from sapwood.analysis.result import figure
from sapwood.data.column import Column

DAY = 24 * 3600 * 10**9  # in nanoseconds


@lru_cache(maxsize=1024)  # both sides of a split name its cut, and so does each rule below it
def exact_text(number: float) -> str:
    """Return a cut or a cell with the digits that it was given, or six if it is one of a continuum."""
    if abs(number) < 1e17 and float(2 * number).is_integer():
        return f"{number + 0.0:.17g}"
    if float(f"{number:.8g}") == float(f"{number:.15g}"):
        return f"{number:.12g}"
    from_float32 = (math.frexp(number)[0] * 2**26).is_integer()
    least = int(math.log10(abs(number))) + 4 if 1000 <= abs(number) < 1e17 else 6
    for digits in range(least, 17):  # 1.0000000053 must not pass for 1
        if from_float32 or float(f"{number:.{digits}g}") != float(f"{number:.{max(digits - 3, 1)}g}"):
            return f"{number:.{digits}g}"
    return repr(float(number))


def value_text(column: Column, number: float) -> str:
    """Return one of a column's encoded numbers as the user knows it: a level, a date, a number or "missing"."""
    if number != number:
        return "missing"
    if column.kind == "number" and not column.origin:
        return exact_text(number)
    if column.kind == "boolean" and number in (0, 1):
        return str(bool(number))
    value = column.decode(number)
    if column.levels or isinstance(value, int):
        return str(value)
    if isinstance(value, float):
        return exact_text(value)
    if column.kind == "datetime" and value == value.normalize():
        return str(value.date())
    return str(value).removesuffix(" 00:00:00").removeprefix("0 days ")


def signed(number: float, digits: int = 4) -> str:
    return ("+" if number > 0 else "") + figure(number, digits)


def listing(items: Sequence[Any], most: int | None = None) -> str:
    """Return items with commas between them, cut short after ``most``."""
    if most is None or len(items) <= most + 1:
        return ", ".join(map(str, items))
    return f"{', '.join(map(str, items[:most]))} and {len(items) - most:,} more"
