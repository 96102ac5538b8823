"""The best cut through a row of cells: the inner search of every grower.

A *cell* is two int64 side by side. The first sums ``g``, a weighted target or a negative gradient. The second
sums ``h``, a weight or a hessian, shifted above a count of rows. Both are fixed-point numbers, so sums are
exact and the same in any order. Scales keep the sum of ``|g|`` and that of ``h`` within 2**50, and the
second integer within 2**62.
"""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, u64
from sapwood.kernels.lookup import WIDTH, settled
from sapwood.kernels.machine import trailing_zeros
from sapwood.kernels.memory import aligned
from sapwood.kernels.simd import (
    bits,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    shuffler,
    splat,
    store,
    view,
    where,
)

SUM_BITS = 50
TIE = 1e-9  # gains this near, as a share, are equal, and the first one wins
_MAGIC = 1.5 * 2.0**52
_MAGIC_BITS = int(np.float64(_MAGIC).view(np.int64))
_ONE_UP, _TWO_UP, _FOUR_UP = (shuffler(*range(WIDTH - step, 2 * WIDTH - step)) for step in (1, 2, min(4, WIDTH)))
_EVEN_CELLS, _ODD_CELLS = (shuffler(*(k + 2 * odd for k in range(2 * WIDTH) if not k & 2)) for odd in (0, 1))
_FIRSTS, _SECONDS = (shuffler(*(k // 2 * 2 + k % 2 * WIDTH + odd for k in range(WIDTH))) for odd in (0, 1))
_LAST_CELL = shuffler(*[WIDTH - 2, WIDTH - 1] * (WIDTH // 2))


class Running(NamedTuple):
    """Entry ``k`` is about the cut that sends the first ``k`` cells left."""

    g: np.ndarray
    h: np.ndarray
    score: np.ndarray


def new_running(n_cells: int) -> Running:
    room = aligned((3, n_cells // 8 * 8 + 32), np.int64)
    return Running(room[0], room[1], room[2].view(np.float64))


class Terms(NamedTuple):
    """What a cut is judged by. The floats are in the cells' fixed-point units."""

    count_bits: int
    min_rows: int
    min_weight: float = -1.0  # of a child; negative for no test
    l2: float = 0.0
    paired: bool = False  # g holds two 32-bit sums, whose gains add up
    direction: int = 0  # the sign that the right value less the left must have
    low: float = -np.inf  # bounds on the children's values
    high: float = np.inf


def weight_bits(n_rows: int) -> int:
    """Return the bits that are left for a sum of ``h``, beside the count."""
    return min(SUM_BITS, 61 - n_rows.bit_length())


@inline
def as_floats(integers: np.ndarray) -> np.ndarray:
    """Convert a vector of integers below 2**51. Only AVX-512 has one instruction for it."""
    return view(integers + _MAGIC_BITS, np.float64) - _MAGIC


@inline
def weights_of(h: np.ndarray, count_bits: int) -> np.ndarray:
    """Return a vector of cells' ``h`` as floats. Only AVX-512 has one instruction for a signed shift."""
    return as_floats(view(h, np.uint64) >> count_bits)


@inline
def as_integers(floats: np.ndarray) -> np.ndarray:
    """Round a vector of floats below 2**51."""
    return view(floats + _MAGIC, np.int64) - _MAGIC_BITS


@inline
def unpair(g: int) -> tuple[int, int]:
    second = (g << 32) >> 32
    return (g - second) >> 32, second


@inline
def run_up_lanes(integers: np.ndarray, step: int) -> np.ndarray:
    """Return the running sums of ``WIDTH`` lanes or, with a ``step`` of 2, of the cells in them."""
    zero = splat(i64(0), WIDTH)
    if step == 1:
        integers += _ONE_UP(zero, integers)
    integers += _TWO_UP(zero, integers)
    return integers + _FOUR_UP(zero, integers)


@inline
def run_up(cells: np.ndarray, first: int, count: int, running: Running, clears: bool) -> None:
    """Write the running sums of ``count`` cells, two cells to a step. Reads up to seven cells too many.

    If it ``clears``, as many cells from cell 0 on are set to zero, which costs less here than in a pass of its own.
    """
    zero = before = splat(i64(0), WIDTH)
    for k in range(0, count, WIDTH):
        a, b = load(cells, 2 * (first + k), WIDTH), load(cells, 2 * (first + k) + WIDTH, WIDTH)
        even, odd = settled(_EVEN_CELLS(a, b)), settled(_ODD_CELLS(a, b))
        both = run_up_lanes(even + odd, 2)
        to_odd, before = both - odd + before, before + _LAST_CELL(both, both)
        store(running.g, k, _FIRSTS(to_odd - even, to_odd))
        store(running.h, k, _SECONDS(to_odd - even, to_odd))
        if clears:
            store(cells, 2 * k, zero)
            store(cells, 2 * k + WIDTH, zero)


@inline
def _worth_trying(h: np.ndarray, count: int, count_mask: int, fewest: int, most: int) -> tuple[int, int]:
    """Return a run of the entries that holds all with ``fewest`` to ``most`` rows. In a small node it is short."""
    start, stop = 0, count
    while start + 16 < stop and h[u64(start + 15)] & count_mask < fewest:
        start += 16
    while start + 16 < stop and h[u64(stop - 16)] & count_mask > most:
        stop -= 16
    return start, stop


@inline
def best_cut(
    running: Running, count: int, missing: tuple[int, int], node: tuple[int, int], terms: Terms, floor: float
) -> tuple[float, int, bool]:
    """Return the score of the best cut above ``floor``, its entry, and whether the missing cell goes left.

    The entry is -1 if there is none. Entry 0 parts the missing rows from the rest. With ``a`` and ``b`` the
    children's ``h + l2``, the score is ``(a + b)`` times the gain over a node with ``h = a + b``. It is formed
    from the difference of the children's means, which keeps its digits where the means are large.
    """
    count_mask = (1 << terms.count_bits) - 1
    weight = (node[1] >> terms.count_bits) + 2 * terms.l2
    node_g, other_g = unpair(node[0]) if terms.paired else (node[0], 0)
    bounded = terms.direction != 0 or terms.low > -np.inf or terms.high < np.inf
    best, best_entry, best_left = floor, -1, False
    for missing_left in range(2 if missing[1] else 1):
        base_g, base_h = missing[0] * missing_left, missing[1] * missing_left
        most_rows = (node[1] & count_mask) - max(terms.min_rows, (missing[1] - base_h & count_mask) + 1)
        base_rows, top = base_h & count_mask, splat(0.0, WIDTH)
        start, stop = _worth_trying(running.h, count, count_mask, terms.min_rows - base_rows, most_rows - base_rows)
        entries = lane_numbers(splat(i64(0), WIDTH)) + start
        for k in range(start, stop, WIDTH):
            g, h = load(running.g, k, WIDTH) + base_g, load(running.h, k, WIDTH) + base_h
            rows = h & count_mask
            valid, entries = (rows >= terms.min_rows) & (rows <= most_rows) & (entries < stop), entries + WIDTH
            a = weights_of(h, terms.count_bits) + terms.l2
            b = weight - a
            if not terms.min_weight < 0:  # in this form, `abs` in a caller settles it at compile time
                valid = valid & (minimum(a, b) >= terms.min_weight + terms.l2)
            if terms.paired:
                first, second = unpair(g)
                d = as_floats(first) * weight - a * node_g
                e = as_floats(second) * weight - a * other_g
                score = (d * d + e * e) / (a * b)
            elif bounded:
                left, right = as_floats(g), as_floats(node_g - g)
                u = minimum(maximum(left / a, terms.low), terms.high)
                v = minimum(maximum(right / b, terms.low), terms.high)
                w = min(max(node_g / weight, terms.low), terms.high)
                valid = valid & ((v - u) * terms.direction >= 0.0)
                score = ((u - w) * (left * 2.0 - a * (u + w)) + (v - w) * (right * 2.0 - b * (v + w))) * weight
            else:
                d = as_floats(g) * weight - a * node_g
                score = d * d / (a * b)
            score = where(valid, score, 0.0)
            store(running.score, k, score)
            top = maximum(score, top)
        if bits(top > best * (1 + TIE)):
            best, best_left = largest(top), missing_left == 1
            for k in range(start, stop, WIDTH):
                near = bits(load(running.score, k, WIDTH) >= best * (1 - TIE))
                if near:
                    best_entry = k + trailing_zeros(near)
                    break
    return best, best_entry, best_left
