"""Labels that JSON lacks, such as dates and the intervals of ``pandas.cut``, as a name and a list of plain parts."""

import datetime as dt
from collections.abc import Callable
from decimal import Decimal
from functools import cache
from typing import Any
from zoneinfo import ZoneInfo


@cache
def _kinds() -> dict[str, tuple[type, Callable[[Any], list[Any]], Callable[..., Any]]]:
    """Return each kind's type, and the ways to its parts and back. A type comes before any that it derives from."""
    import pandas as pd

    def moment(parse: Callable[[str], Any]) -> tuple[Callable[[Any], list[Any]], Callable[..., Any]]:
        return (
            lambda time: [time.isoformat(), getattr(time.tzinfo, "key", None)],
            lambda text, zone: parse(text).astimezone(ZoneInfo(zone)) if zone else parse(text),
        )

    return {
        "interval": (pd.Interval, lambda span: [span.left, span.right, span.closed], pd.Interval),
        "period": (
            pd.Period,
            lambda period: [period.ordinal, period.freqstr],
            lambda n, f: pd.Period(ordinal=n, freq=f),
        ),
        "timestamp": (pd.Timestamp, *moment(pd.Timestamp)),
        "datetime": (dt.datetime, *moment(dt.datetime.fromisoformat)),
        "date": (dt.date, lambda date: [date.isoformat()], dt.date.fromisoformat),
        "time": (dt.time, lambda time: [time.isoformat()], dt.time.fromisoformat),
        "duration": (pd.Timedelta, lambda span: [int(span.asm8.view("i8")), span.unit], pd.Timedelta),
        "timedelta": (dt.timedelta, lambda span: [span.days, span.seconds, span.microseconds], dt.timedelta),
        "decimal": (Decimal, lambda number: [str(number)], Decimal),
    }


def take_apart(label: Any) -> list[Any] | None:
    """Return a label's kind and then its parts, or ``None`` if it is of no such kind."""
    for name, (kind, parts, _) in _kinds().items():
        if isinstance(label, kind) and str(label) != "NaT":  # which passes for a datetime
            return [name, *parts(label)]
    return None


def put_together(name: str, *parts: Any) -> Any:
    return _kinds()[name][2](*parts)
