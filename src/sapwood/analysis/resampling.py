"""The bootstrap of any statistic."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.contest import as_seed
from sapwood.analysis.result import Result
from sapwood.data.frames import Frame
from sapwood.errors import InputError
from sapwood.estimators.parameters import FUNCTION, check, count, number, one_of
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import spans

MAX_RESAMPLES = 10_000_000
_BATCH_ROWS = 1 << 15  # drawn at a time, so that they stay in the cache


class Bootstrap(Result):
    """``estimate``, ``bias``, ``std_error`` and the two ends of ``interval`` have the shape of the statistic.

    ``replicates`` has the statistic of each resample. ``table`` has a row for each number in the statistic.
    """

    _drawn_by = "textbook_plots.draw_bootstrap"

    def __init__(self, estimate: Any, replicates: np.ndarray, interval: Any, names: Any, words: str) -> None:
        known = _defined(replicates)
        self.estimate, self.replicates, self.interval = estimate, replicates, (interval[0], interval[1])
        self.bias, self.std_error = known.mean(axis=0) - estimate, known.std(axis=0, ddof=1)
        self._undefined, self._names, self._words = len(replicates) - len(known), names, words

    @cached_property
    def table(self) -> pd.DataFrame:
        figures = {"estimate": self.estimate, "bias": self.bias, "std_error": self.std_error}
        figures |= {"low": self.interval[0], "high": self.interval[1]}
        return pd.DataFrame({name: np.atleast_1d(values) for name, values in figures.items()}, self._names)

    @property
    def title(self) -> str:
        return f"Bootstrap of {len(self.replicates):,} resamples, with a {self._words}"

    @property
    def notes(self) -> list[str]:
        return [f"Left out: {self._undefined:,} resamples whose statistic is undefined."] if self._undefined else []


def bootstrap(
    data: Any,
    statistic: Callable[..., Any],
    n_resamples: int = 1000,
    *,
    confidence: float = 0.95,
    method: str = "percentile",
    random_state: Any = 0,
) -> Bootstrap:
    """Draw rows with replacement, many times over, and see how a statistic varies.

    Args:
        data: A table or an array, or a tuple of them, such as ``(X, y)``, whose rows are drawn together.
        statistic: Takes what ``data`` is (a tuple as separate arguments), and returns a number or several. If it
            has an ``axis`` argument, as ``numpy.median`` does, vectors may be handed to it many resamples at a time.
        method: The interval: ``"percentile"``, ``"basic"``, or ``"bca"``, which takes a further call for each row.
    """
    check("statistic", statistic, FUNCTION)
    check("n_resamples", n_resamples, count(2, MAX_RESAMPLES))
    check("confidence", confidence, number("a share between 0 and 1", lambda v: 0 < v < 1))
    check("method", method, one_of("percentile", "basic", "bca"))
    parts = data if isinstance(data, tuple) and all(hasattr(part, "__len__") for part in data) else (data,)
    parts = tuple(_as_rows(part) for part in parts)
    lengths = {part.shape[0] if part.shape else 0 for part in parts}
    if len(lengths) != 1 or (n := lengths.pop()) < 2:
        raise InputError("data needs two rows or more, and the same number in each of its parts.")

    def of_rows(rows: np.ndarray) -> Any:
        return statistic(*(_take(part, rows) for part in parts))

    whole, random = of_rows(np.arange(n)), np.random.default_rng(as_seed(random_state))
    estimate = _as_numbers(whole)
    replicates = np.empty((n_resamples, *estimate.shape))
    arrays = _for_batches(statistic, parts, estimate)
    for start, stop in spans(n_resamples, max(1, _BATCH_ROWS // n) if arrays else 1):
        rows = random.integers(0, n, (stop - start, n))
        if arrays:
            replicates[start:stop] = statistic(*(array.take(rows) for array in arrays), axis=-1)
        else:
            replicates[start] = _as_numbers(of_rows(rows[0]), estimate.shape)
        report_progress("Resampling", stop, n_resamples)
    if method == "bca":
        interval = _bca_interval(_defined(replicates), confidence, lambda rows: _as_numbers(of_rows(rows)), n)
    else:
        interval = np.quantile(_defined(replicates), [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
        interval = interval if method == "percentile" else 2 * estimate - interval[::-1]
    names = list(whole.keys()) if isinstance(whole, pd.Series | dict) else None
    return Bootstrap(estimate[()], replicates, interval, names, f"{confidence * 100:g}% {method} interval")


def _for_batches(statistic: Callable[..., Any], parts: tuple[Any, ...], estimate: np.ndarray) -> list[np.ndarray]:
    """Return the parts as arrays if the statistic has an ``axis`` along which it takes many resamples at once."""
    if estimate.ndim or not all(isinstance(part, np.ndarray | pd.Series) and part.ndim == 1 for part in parts):
        return []
    with suppress(TypeError, ValueError, AttributeError):  # it has no signature, or wants a Series
        if "axis" in inspect.signature(statistic).parameters:
            arrays = [np.asarray(part) for part in parts]
            twice = statistic(*(np.stack([array, array]) for array in arrays), axis=-1)
            if np.shape(twice) == (2,) and abs(twice[0] - estimate) <= 1e-12 * abs(estimate):
                return arrays
    return []


def _bca_interval(replicates: np.ndarray, confidence: float, of_rows: Callable[..., Any], n_rows: int) -> Any:
    from scipy import stats

    drawn = SimpleNamespace(bootstrap_distribution=replicates.T)
    options = {"confidence_level": confidence, "method": "bca", "bootstrap_result": drawn, "batch": 1}
    return stats.bootstrap((np.arange(n_rows),), of_rows, n_resamples=0, **options).confidence_interval


def _as_rows(part: Any) -> Any:
    if isinstance(part, dict):
        return pd.DataFrame(part)
    if hasattr(part, "tocsr"):
        return Frame(part).source
    return part if hasattr(part, "shape") else np.asarray(part)


def _take(part: Any, rows: np.ndarray) -> Any:
    if isinstance(part, pd.DataFrame | pd.Series):
        return part.take(rows).reset_index(drop=True)  # repeated labels would multiply rows in arithmetic
    return part.take(rows) if hasattr(part, "column_names") else part[rows]


def _as_numbers(value: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    try:
        numbers = np.asarray(list(value.values()) if isinstance(value, dict) else value, float)
    except (TypeError, ValueError):
        numbers = None
    if numbers is None or value is None or numbers.ndim > 1 or shape not in (None, numbers.shape):
        raise InputError(f"statistic must return a number, or the same count of numbers each time, not {value!r}.")
    return numbers


def _defined(replicates: np.ndarray) -> np.ndarray:
    known = replicates[np.isfinite(replicates.reshape(len(replicates), -1)).all(axis=1)]
    if len(known) < 2:
        raise InputError("The statistic is missing or infinite on the resamples.")
    return known
