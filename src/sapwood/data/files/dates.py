"""Dates, times and durations in text. Times with an offset come out in UTC."""

import datetime
import re
from functools import lru_cache

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.files.conventions import DAY_FIRST, EITHER, MONTH_FIRST
from sapwood.data.files.numbers import Ways

_MONTH_NAMES = "january february march april may june july august september october november december"
_MONTHS = {name[:n]: at for at, name in enumerate(_MONTH_NAMES.split(), 1) for n in (3, 4, len(name))}
_DAY, _NAME, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th)?", r"(?P<name>[a-z]{3,9})\.?", r"(?P<year>\d{4}|\d\d)"
_WEEKDAY = "mon|tue|wed|thu|fri|sat|sun"
NAMED_START = re.compile("|".join([_WEEKDAY, *_MONTHS]), re.IGNORECASE)
_DATES = [
    re.compile(rf"(?:(?:{_WEEKDAY})[a-z]*,? )?{pattern}", re.ASCII)
    for pattern in (
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?)\2(?P<day>\d\d?)",
        rf"(?P<one>\d\d?)([-/])(?P<two>\d\d?)\2{_YEAR}",
        # With points the day always comes first. 1.2.10 is a version, not a date.
        r"(?P<day>\d\d?)\. ?(?P<month>\d\d?)\. ?(?P<year>\d{4})",
        r"(?P<day>\d\d)\.(?P<month>\d\d)\.(?P<year>\d\d)",
        rf"{_DAY}\.?[-/ ]?{_NAME},?[-/ ]?{_YEAR}",
        rf"{_NAME}[-/ ]{_DAY},?[-/ ]{_YEAR}",
        rf"(?P<year>\d{{4}})[-/ ]{_NAME}[-/ ]{_DAY}",
        rf"{_NAME}[-/ ](?P<year>\d{{4}})",
    )
]
_PARTS = r"^(?P<day>[^:]{1,40}?)(?:(?:t|,? +)(?P<time>\d\d?:.*))?$"
_TIME = re.compile(
    r"(\d\d?):([0-5]\d)(?::([0-5]\d)(?:[.,](\d{1,9}))?)? ?([ap]m)?"
    r" ?(z|utc|gmt|[-+](?:[01]\d):?(?:[0-5]\d)?)?",
    re.ASCII,
)
_DURATION = r"^-?(?:\d{1,5} days?,?(?: \+?\d\d?:[0-5]\d:[0-5]\d(?:\.\d+)?)?|\d{1,4}:[0-5]\d(?::[0-5]\d(?:\.\d+)?)?)$"


def iso(texts: pa.Array) -> pa.Array | None:
    """Read a column of nothing but ISO dates or times, or return None."""
    # Microseconds first, since nanoseconds reach only from 1677 to 2262.
    for kind in pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"), pa.timestamp("ns", "UTC"):
        try:
            texts[:64].cast(kind)  # fails quickly
            return texts.cast(kind)
        except pa.ArrowInvalid:
            continue
    return None


def parse(texts: pa.Array) -> Ways:
    """Read texts with the day first and with the month first. What is not a date is null."""
    if (values := iso(texts)) is not None:
        return {EITHER: values}
    # Days and times of day repeat, so each is read just once.
    days, times = (part.dictionary_encode() for part in pc.extract_regex(pc.utf8_lower(texts), _PARTS).flatten())
    clocks = pa.array(map(_iso_time, times.dictionary.to_pylist()), pa.string()).take(times.indices)
    # Times with and without an offset cannot be compared, so the rarer sort counts as unreadable.
    zoned = pc.match_substring_regex(clocks, "[-+Z]")
    clocks = pc.if_else(pc.equal(zoned, 2 * zoned.true_count > len(texts)), clocks, None)
    ways = {}
    for order in DAY_FIRST, MONTH_FIRST:
        dates = pa.array([_iso_date(day, order) for day in days.dictionary.to_pylist()], pa.string())
        values = iso(pc.binary_join_element_wise(dates.take(days.indices), clocks, "T"))
        ways[order] = pa.nulls(len(texts), pa.timestamp("us")) if values is None else values
    return ways


@lru_cache(maxsize=1 << 14)
def _iso_time(text: str) -> str | None:
    if not text:
        return "00:00:00"
    if not (time := _TIME.fullmatch(text)):
        return None
    hours, minute, second, fraction, half, zone = time.groups("")
    hour = int(hours) % 12 + 12 * (half == "pm") if half else int(hours)
    clock = f"{hour:02}:{minute}:{second or '00'}{fraction and '.' + fraction}"
    return clock + ("Z" if zone.isalpha() else zone.rstrip(":")) if hour < 24 else None


@lru_cache(maxsize=1 << 14)
def _iso_date(text: str, order: str) -> str | None:
    found = next((match.groupdict() for form in _DATES if (match := form.fullmatch(text))), None)
    if found is None:
        return None
    if "one" in found:
        found["day"], found["month"] = (found["one"], found["two"])[:: 1 if order == DAY_FIRST else -1]
    year = int(found["year"])
    if len(found["year"]) == 2:
        year += 2000 if year < 69 else 1900
    month = _MONTHS.get(found["name"], 0) if "name" in found else int(found["month"])
    try:
        return datetime.date(year, month, int(found.get("day", 1))).isoformat()
    except ValueError:
        return None


def parse_durations(texts: pa.Array) -> Ways:
    """Read ``2 days 03:00:00``, and ``14:30`` as the time since midnight."""
    texts = pc.if_else(pc.match_substring_regex(texts, _DURATION), texts, None)
    texts = pc.replace_substring_regex(texts, r"^(-?\d+:\d\d)$", r"\1:00")
    return {EITHER: pa.array(pd.to_timedelta(texts.to_pylist(), errors="coerce").as_unit("ns"))}
