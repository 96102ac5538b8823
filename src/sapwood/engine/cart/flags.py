"""Searching *flags*: columns of two values with none missing, such as dummies.

A flag has one cut, so it needs only the sum of the rows that go left. The flags lie side by side in a row of
``Sample.by_row``, and a few vector instructions add a row to those sums for 32 of them.
"""

import numpy as np

from sapwood.engine.cart.means import Finding
from sapwood.engine.cart.state import ClassRoom
from sapwood.engine.scan import TIE, Terms
from sapwood.kernels.compile import Record, i64, inline, routine, u64
from sapwood.kernels.simd import load, splat, store, where


@routine
def add_flags(
    rows: np.ndarray, cells: np.ndarray, k: int, count_bits: int, by_row: np.ndarray, sums: np.ndarray
) -> None:
    """Sum ``h`` in the first row of ``sums``. In the next sum ``g`` or, in a row for each, the classes' weights."""
    width = sums.shape[1]
    for at in range(0, (1 + max(k, 1)) * width, 32):
        store(sums, at, splat(i64(0), 32))
    for i in range(rows.size):
        g, h, codes = cells[2 * i], cells[2 * i + 1], by_row[rows[i]]
        second, value = ((1 + g) * width, h >> count_bits) if k else (width, g)
        for at in range(0, width, 32):
            is_left = load(codes, at, 32) == 1
            store(sums, at, load(sums, at, 32) + where(is_left, splat(h, 32), 0))
            store(sums, second + at, load(sums, second + at, 32) + where(is_left, splat(value, 32), 0))


@inline
def cut_flag(
    node: Record, k: int, sums: np.ndarray, flag: int, terms: Terms, floor: float, classes: ClassRoom | None
) -> Finding:
    g, h, weight = sums[1, u64(flag)], sums[0, u64(flag)], float(node.h >> terms.count_bits)
    a, n_left = float(h >> terms.count_bits), h & (1 << terms.count_bits) - 1
    d = g * weight - a * node.g
    squares = d * d
    if classes is not None and k:
        squares = 0.0
        for c in range(k):
            d = sums[1 + c, u64(flag)] * weight - a * classes.totals[c]
            squares += d * d
    gain = squares / (a * (weight - a)) / weight
    wins = (gain > floor * (1 + TIE)) & (terms.min_rows <= n_left) & (n_left <= node.stop - node.start - terms.min_rows)
    return gain, 2 * wins, False, g, h
