"""One column of the schema: what kind it is, and how its values become numbers.

Values arrive as a NumPy array of numbers or as an Arrow array of anything.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, compress, repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sapwood.data.frames import FEW_ROWS, Frame, as_unicode, fits_float, listed
from sapwood.data.table import CELL_TYPES
from sapwood.errors import InputError
from sapwood.kernels.memory import constant

Level = str | int | float | bool

KINDS = ("number", "boolean", "datetime", "duration", "category", "ordered", "ignored")
MAX_LEVELS = 10_000_000  # a level's position is exact in float32
_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_CELL_TYPES = {pa.from_numpy_dtype(dtype).id for dtype in CELL_TYPES}
_EXACT_INTEGERS = 2**53
_EARLIEST, _LATEST = -62_135_510_400 * 10**9, 253_402_214_400 * 10**9  # the years 1 to 9999 in any time zone
_IDENTIFIER_ROWS, _IDENTIFIER_SHARE = 20, 0.95


@dataclass(frozen=True)
class Column:
    """A column as a model knows it.

    Its numbers are the value less ``origin``; for a time or a duration, nanoseconds (since 1970, UTC) less
    ``origin``; for a level, its position in ``levels``. An ignored column is text that names rows.
    """

    name: str | int
    kind: str = "number"
    levels: tuple[Level, ...] = ()
    origin: int = 0
    time_zone: str | None = None

    @classmethod
    def infer(cls, name: str | int, frame: Frame, index: int, as_category: bool = False) -> "Column":
        """Return what a column of a frame is."""
        if (coded := frame.coded(index)) is not None:
            return cls._infer_coded(name, coded, as_category)
        values = frame.values(index)
        if isinstance(values, np.ndarray) and not as_category and fits_float(values):
            return cls(name)
        values = _as_arrow(values)
        kind = values.type
        if as_category or pa.types.is_dictionary(kind) or _is_text(kind):
            return cls._infer_levels(name, values, as_category)
        if pa.types.is_boolean(kind):
            return cls(name, "boolean")
        if pa.types.is_temporal(kind) and not pa.types.is_interval(kind):
            ticks, unit = _ticks(values)
            origin = _middle(ticks) * unit
            if _is_instant(kind):
                return cls(name, "datetime", origin=origin, time_zone=getattr(kind, "tz", None))
            return cls(name, "duration", origin=origin if abs(origin) > _EXACT_INTEGERS else 0)
        if pa.types.is_integer(kind):
            ends = pc.min_max(values).as_py().values()
            return cls(name, origin=_middle(values) if any(abs(end or 0) > _EXACT_INTEGERS for end in ends) else 0)
        if pa.types.is_floating(kind) or pa.types.is_decimal(kind) or pa.types.is_null(kind):
            return cls(name)
        raise InputError(f"Column {name!r} holds {kind} values, which are not numbers, text or times.")

    @classmethod
    def _infer_coded(cls, name: str | int, coded: Any, as_category: bool) -> "Column":
        labels, codes = listed(coded.categories), coded.codes
        if coded.ordered:
            column = cls(name, "ordered", tuple(map(_as_level, labels)))
        else:
            is_used = np.zeros(len(labels) + 1, bool)  # and last, the code -1
            is_used[codes.astype(np.intp)] = True
            found = list(compress(labels, is_used.tolist()))
            filled = int(np.count_nonzero(codes >= 0)) if is_used[-1] else codes.size
            column = cls._of_levels(name, len(found), filled, as_category, lambda: found)
        if column.levels:
            column._match(coded.categories, labels)
        return column

    @classmethod
    def _infer_levels(cls, name: str | int, values: Any, as_category: bool) -> "Column":
        if pa.types.is_dictionary(values.type) and values.type.ordered:
            return cls(name, "ordered", tuple(map(_as_level, values.dictionary.to_pylist())))
        found = pc.unique(values).drop_null()
        found = found.dictionary_decode() if pa.types.is_dictionary(found.type) else found
        return cls._of_levels(name, len(found), len(values) - values.null_count, as_category, found.to_pylist)

    @classmethod
    def _of_levels(
        cls, name: str | int, count: int, filled: int, as_category: bool, list_levels: Callable[[], list[Any]]
    ) -> "Column":
        """Return a column with ``count`` levels in its ``filled`` cells. They are listed only if they are kept."""
        if not as_category and filled >= _IDENTIFIER_ROWS and count > _IDENTIFIER_SHARE * filled:
            return cls(name, "ignored")
        if count > MAX_LEVELS:
            raise InputError(f"Column {name!r} has {count:,} levels, and the limit is {MAX_LEVELS:,}.")
        levels = list_levels()
        if not _are_plain(levels):
            levels = [_as_level(level) for level in levels if level is not None and level == level]
        return cls(name, "category", tuple(sorted(dict.fromkeys(levels))))

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    def read(self, frame: Frame, index: int) -> np.ndarray:
        """Return the numbers for a column of a frame."""
        if self.kind == "ignored":
            return constant(np.float32(np.nan), frame.n_rows)
        if self.levels and (coded := frame.coded(index)) is not None:
            last, positions = self.__dict__.get("_last_categories", (None, None))
            if coded.categories is not last:
                positions = self._match(coded.categories, listed(coded.categories))
            return positions.take(coded.codes, mode="wrap")  # the quickest mode
        if self.levels and (texts := frame.few_texts(index)):
            return self._positions_of(texts)[:-1]
        return self.encode(frame.values(index))

    def _match(self, categories: Any, labels: list[Any]) -> np.ndarray:
        """Return the positions of a categorical's labels, and keep them: a frame's slices share its categories."""
        positions = self._positions_of(labels)
        self.__dict__["_last_categories"] = categories, positions
        return positions

    def encode(self, values: Any) -> np.ndarray:
        """Return the numbers for these values, without a copy where they are numbers already."""
        if self.levels or self.kind == "category":
            return self._encode_levels(_as_arrow(values))
        if isinstance(values, np.ndarray) and self.kind in ("number", "boolean") and not self.origin:
            return values if values.dtype in CELL_TYPES else values.astype(np.promote_types(values.dtype, "f4"))
        values = _as_arrow(values)
        if values.null_count == len(values):
            return np.full(len(values), np.nan, np.float32)
        if pa.types.is_dictionary(values.type):
            values = values.dictionary_decode()
        try:
            return self._encode_times(values) if self.kind in ("datetime", "duration") else self._encode_numbers(values)
        except (ValueError, TypeError, NotImplementedError) as error:
            raise InputError(f"Column {self.name!r} was a {self.kind} column in training, but now: {error}") from None

    def _encode_numbers(self, values: Any) -> np.ndarray:
        if pa.types.is_temporal(values.type):
            raise TypeError(f"it holds {values.type} values.")
        if self.origin and pa.types.is_integer(values.type):
            return _measure(values, 1, self.origin)
        if pa.types.is_decimal(values.type):  # by way of text, which rounds as Python's float does
            values = values.cast(pa.string())
        elif self.kind == "boolean" and _is_text(values.type):
            values = values.cast(pa.bool_())
        if self.origin:
            return values.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False) - self.origin
        values = values if values.type.id in _CELL_TYPES else values.cast(pa.float64(), safe=False)
        return values.to_numpy(zero_copy_only=False)

    def _encode_times(self, values: Any) -> np.ndarray:
        import pandas as pd

        if self.kind == "datetime" and _is_text(values.type):
            values = pa.array(pd.to_datetime(values.to_pandas(), format="ISO8601"))
        if not pa.types.is_temporal(values.type) or _is_instant(values.type) != (self.kind == "datetime"):
            raise TypeError(f"it holds {values.type} values.")
        zone = getattr(values.type, "tz", None)
        if zone and not self.time_zone:  # training knew clock times only
            values = pc.local_timestamp(values)
        elif self.time_zone and not zone:
            clock = values.cast(pa.timestamp(getattr(values.type, "unit", "ms")))
            values = pc.assume_timezone(clock, self.time_zone, ambiguous="earliest", nonexistent="latest")
        return _measure(*_ticks(values), self.origin)

    def _encode_levels(self, values: Any) -> np.ndarray:
        if len(values) <= FEW_ROWS:
            return self._positions_of(values.to_pylist())[:-1]
        if values.null_count == len(values):
            return np.full(len(values), np.nan, np.float32)
        coded = values if pa.types.is_dictionary(values.type) else values.dictionary_encode()
        indices = coded.indices.cast(pa.int32()).fill_null(-1) if coded.indices.null_count else coded.indices
        return self._positions_of(coded.dictionary.to_pylist()).take(indices.to_numpy())

    def _positions_of(self, levels: list[Any]) -> np.ndarray:
        """Return each level's position, and then NaN for the code -1."""
        found: Iterator[float] = map(self.position, levels)
        if _are_plain(levels):
            found = map(self._positions.get, map(str, levels), repeat(np.nan))
        return np.fromiter(chain(found, [np.nan]), np.float32, len(levels) + 1)

    def position(self, level: Any) -> float:
        """Return a level's position, or NaN if training never saw it. 3, 3.0 and "3" are one level."""
        if level is None:
            return np.nan
        if type(level) is str:
            return self._positions.get(level if level.isascii() else as_unicode(level), np.nan)
        return self._positions.get(str(_as_level(level)), self._positions.get(str(level), np.nan))

    @cached_property
    def _positions(self) -> dict[str, int]:
        positions = dict(zip(map(str, self.levels), range(len(self.levels)), strict=True))
        for position, level in enumerate(self.levels if len(self.levels) <= 2 else ()):
            if level in (0, 1):  # a flag comes as True or as 1
                positions |= dict.fromkeys((str(bool(level)), str(int(level))), position)
        return positions

    def decode(self, number: float) -> Any:
        """Return the value that a number stands for: the inverse of ``encode``."""
        import pandas as pd

        if self.levels and number == number:
            return self.levels[int(number)]
        if not np.isfinite(number):
            return number
        if self.kind in ("datetime", "duration"):
            ticks = self.origin + int(np.ceil(number))
            if not _EARLIEST <= ticks <= _LATEST:
                return np.inf if ticks > 0 else -np.inf
            fits = abs(ticks) < 2**63
            make = np.datetime64 if self.kind == "datetime" else np.timedelta64
            value: Any = make(ticks, "ns") if fits else make(ticks // 1000, "us")
            if self.kind == "duration":
                return pd.Timedelta(value)
            return pd.Timestamp(value, tz="UTC").tz_convert(self.time_zone)
        return self.origin + int(np.ceil(number)) if self.origin else float(number)


def _as_arrow(values: Any) -> Any:
    return pa.array(values, from_pandas=True) if isinstance(values, np.ndarray) else values


def _is_text(kind: Any) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _is_instant(kind: Any) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _are_plain(values: list[Any]) -> bool:
    """Return whether these are all whole numbers or all ASCII text, which are levels as they stand."""
    kinds = set(map(type, values))
    return kinds == {int} or (kinds == {str} and all(map(str.isascii, values)))


def _as_level(value: Any) -> Level:
    if type(value) is str:
        return value if value.isascii() else as_unicode(value)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    return value if isinstance(value, str | int | float) else str(value)


def _ticks(values: Any) -> tuple[Any, int]:
    """Return times as integers, and the nanoseconds that one of them lasts."""
    if pa.types.is_date(values.type):
        values = values.cast(pa.timestamp("ms"))
    elif pa.types.is_time32(values.type):
        values = values.cast(pa.time64("us"))
    return values.cast(pa.int64()), _NANOSECONDS[values.type.unit]


def _middle(integers: Any) -> int:
    present = integers.drop_null().to_numpy()
    return int(np.partition(present, len(present) // 2)[len(present) // 2]) if len(present) else 0


def _measure(integers: Any, unit: int, origin: int) -> np.ndarray:
    """Return ``integers * unit - origin``, subtracting before rounding so that near values stay apart."""
    whole, rest = divmod(origin, unit)
    numbers = integers.fill_null(0).to_numpy()
    numbers = numbers if numbers.dtype.itemsize == 8 else numbers.astype(np.int64)
    high = (numbers >> 32).astype(float) - (whole >> 32)  # in halves, which cannot overflow
    low = (numbers & 0xFFFFFFFF).astype(float) - (whole & 0xFFFFFFFF)
    measured = (high * 2.0**32 + low) * unit - rest
    measured[integers.is_null().to_numpy(zero_copy_only=False)] = np.nan
    return measured
