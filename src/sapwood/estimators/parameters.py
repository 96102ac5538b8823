"""What each parameter may be."""

import math
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from sapwood.errors import InputError


class Allowed(NamedTuple):
    words: str
    test: Callable[[Any], bool]

    def __or__(self, other: "Allowed") -> "Allowed":
        return Allowed(f"{self.words} or {other.words}", lambda value: self.test(value) or other.test(value))


def count(least: int, most: int = 2**31 - 1) -> Allowed:
    words = f"a whole number from {least}" + (f" to {most:,}" if most < 2**31 - 1 else " up")
    return Allowed(words, lambda v: _is_a(Integral, v) and least <= int(v) <= most)


def number(words: str, test: Callable[[float], bool]) -> Allowed:
    return Allowed(words, lambda v: _is_a(Real, v) and math.isfinite(v) and test(float(v)))


def _is_a(kind: type, value: Any) -> bool:
    """Return whether a value is a number of this kind. An int is settled first, as abstract classes are slow to ask."""
    return type(value) is int or (value is not None and isinstance(value, kind) and not isinstance(value, bool))


def one_of(*choices: str | None) -> Allowed:
    return Allowed(" or ".join(map(repr, choices)), lambda v: (v is None or isinstance(v, str)) and v in choices)


NONE, AUTO = one_of(None), one_of("auto")
FLAG = Allowed("True or False", lambda v: isinstance(v, bool | np.bool_))
TEXT = Allowed("a name", lambda v: isinstance(v, str))
FUNCTION = Allowed("a function", callable)
MAPPING = Allowed("a dict", lambda v: isinstance(v, Mapping))
LIST = Allowed("a list", lambda v: hasattr(v, "__len__") and not isinstance(v, str))
SHARE = number("a share above 0 and up to 1", lambda v: 0 < v <= 1)
POSITIVE = number("a number above 0", lambda v: v > 0)
NOT_NEGATIVE = number("a number from 0 up", lambda v: v >= 0)
COLUMNS = count(1) | SHARE | one_of("sqrt", "log2", None)
FOLDS = count(2) | Allowed(
    "a splitter or a fold id for each row", lambda v: not isinstance(v, str) and (hasattr(v, "split") or LIST.test(v))
)

COMMON = {
    "random_state": count(0, 2**63 - 1) | NONE | Allowed("a generator", lambda v: hasattr(v, "bytes")),
    "n_jobs": count(1) | count(-(2**15), -1) | NONE,
    "categorical_features": LIST | NONE | TEXT,
    "max_depth": count(1) | NONE,
    "class_weight": MAPPING | one_of("balanced", None),
}


def check(name: str, value: Any, allowed: Allowed) -> None:
    if not allowed.test(value):
        raise InputError(f"{name} must be {allowed.words}, not {value!r}.")


def count_columns(max_features: Any, n_columns: int) -> int:
    """Return the columns that ``max_features`` stands for."""
    if isinstance(max_features, Integral):
        if int(max_features) > n_columns:
            raise InputError(f"max_features is {max_features}, but the table has only {n_columns} columns.")
        return int(max_features)
    named = {None: n_columns, "sqrt": math.sqrt(n_columns), "log2": math.log2(n_columns)}
    return max(1, int(named[max_features] if max_features in named else max_features * n_columns + 1e-9))
