"""A sum of one curve for each column, fitted by ridge regression to what a forest leaves over.

A forest averages steps, so it falls short of slopes and of many small effects that add up. Its out-of-bag residuals
still hold those. Unlike a second forest, a regression gives each row's prediction without that row exactly.
"""

import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from sapwood.model.checks import require, require_vector

_PIECES = 8  # of a number's curve
_PENALTY = 3.0  # in rows, on each piece's rise and each level's effect
_ROWS_A_PICK = 200  # for each picked column; 62 of 1,000 picked by 150 rows made 90% intervals cover 69%
_ONE_AT_A_TIME = threading.Lock()  # the limit on threads is the whole process's

Reader = Callable[[int], np.ndarray]  # of a column by its number


class Curves(NamedTuple):
    """A curve is straight between its knots, flat beyond them, and zero for a missing value."""

    columns: np.ndarray
    starts: np.ndarray  # of each one's knots, and their end
    knots: np.ndarray
    values: np.ndarray
    intercept: float

    def at(self, read: Reader) -> np.ndarray:
        total = np.array(self.intercept)
        for j, start, stop in zip(self.columns, self.starts, self.starts[1:], strict=False):
            total = total + np.nan_to_num(np.interp(read(j), self.knots[start:stop], self.values[start:stop]))
        return total

    def check(self, n_columns: int) -> None:
        require_vector(self.columns, np.int64, None, "the list of curves")
        require_vector(self.starts, np.int64, self.columns.size + 1, "the list of curves")
        for array in (self.knots, self.values):
            require_vector(array, np.float64, self.starts[-1], "a curve")
        require(np.isin(self.columns, np.arange(n_columns)).all(), "a curve names an unknown column")
        require(self.starts[0] == 0 and (np.diff(self.starts) > 0).all(), "a curve has no knots")
        require(np.isfinite([*self.knots, *self.values, self.intercept]).all(), "a curve is not a number")


def fit_curves(
    read: Reader, columns: list[int], is_category: np.ndarray, y: np.ndarray, weight: np.ndarray, most_terms: int
) -> tuple[Curves, np.ndarray]:
    """Return the curves of ``columns``, and each row's sum by curves fitted without it.

    If not all have room, only the first few get a curve, since a row that is left out still had a part in their order.
    """
    terms, n_terms = np.empty((most_terms + 1, y.size)), 1
    terms[0] = 1
    parts: list[tuple[int, np.ndarray, np.ndarray, slice]] = []
    for j in columns:
        x = np.asarray(read(j), np.float64)
        knots = _place_knots(x, is_category[j])
        basis = np.eye(knots.size) if is_category[j] else np.tri(knots.size)[:, 1:]  # by knot and term
        if knots.size < 2:
            continue
        if n_terms + basis.shape[1] > len(terms):
            del parts[2 + y.size // _ROWS_A_PICK :]
            n_terms = parts[-1][-1].stop if parts else 1
            break
        own, place = terms[n_terms : n_terms + basis.shape[1]], np.interp(x, knots, np.arange(knots.size))
        steps, missing = np.arange(len(own), dtype=float)[:, None], np.flatnonzero(np.isnan(place))
        if is_category[j]:
            np.equal(place, steps, out=own)
        else:
            np.clip(np.subtract(place, steps, out=own), 0, 1, out=own)
        own[:, missing] = 0
        means = own.sum(axis=1) / (y.size - missing.size)
        own -= means[:, None]
        own[:, missing] = 0
        parts.append((j, knots, basis - means, slice(n_terms, n_terms + len(own))))
        n_terms += len(own)
    effects, left_out = _ridge(terms[:n_terms], y, weight / weight.mean())
    trust = np.clip(np.sum(weight * left_out * y) / (np.sum(weight * left_out**2) or 1), 0, 1)  # none in pure noise
    effects *= trust
    curves = Curves(
        np.array([j for j, *_ in parts], np.int64),
        np.cumsum([0, *(knots.size for _, knots, *_ in parts)]),
        np.concatenate([[], *(knots for _, knots, *_ in parts)]),
        np.concatenate([[], *(basis @ effects[own] for *_, basis, own in parts)]),
        float(effects[0]),
    )
    return curves, trust * left_out


def _place_knots(x: np.ndarray, is_category: bool) -> np.ndarray:
    present = np.sort(x[np.abs(x) < 1e300])
    if not is_category and present.size:
        present = present[np.arange(_PIECES + 1) * (present.size - 1) // _PIECES]
    return np.unique(np.where(np.abs(present) < 1e-200, 0, present))  # or the slope between two could overflow


def _ridge(terms: np.ndarray, y: np.ndarray, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the effects, and the leave-one-out predictions. ``terms`` is by term and row, and is overwritten."""
    terms *= np.sqrt(weight)
    with _ONE_AT_A_TIME, _thread_pools().limit(limits=1, user_api="blas"):
        inverse = np.linalg.inv(terms @ terms.T + _PENALTY * np.eye(len(terms)))
        influence = inverse @ terms
        effects = influence @ (y * np.sqrt(weight))
        fitted = effects @ terms / np.sqrt(weight)
    return effects, y - (y - fitted) / (1 - np.einsum("ij,ij->j", influence, terms))


@cache
def _thread_pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()
