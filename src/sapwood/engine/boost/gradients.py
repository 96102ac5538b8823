"""From scores to gradients, and from those to the cells that a tree is grown on."""

import math

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.losses import GIVEN, HUBER, LOGISTIC, PINBALL, SOFTMAX, SQUARED
from sapwood.engine.boost.state import HELD_LOSS, HELD_OUT, SUM_G, SUM_H, TRAIN_LOSS, TRAINS, Data, Objective
from sapwood.engine.scan import as_integers
from sapwood.kernels.compile import i64, inline, routine, u32
from sapwood.kernels.random import draw, draw_share
from sapwood.kernels.simd import interleave, load, maximum, minimum, resize, splat, store, total, view, where

_EXP_TERMS = np.array([1 / math.factorial(k) for k in range(12)])
_ATANH_TERMS = np.array([2 / k for k in range(1, 24, 2)])


@inline
def _series(x: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """Return a polynomial of twelve terms by Estrin's scheme, whose steps do not all wait for each other."""
    square = x * x
    low = x * terms[1] + terms[0] + (x * terms[3] + terms[2]) * square
    middle = x * terms[5] + terms[4] + (x * terms[7] + terms[6]) * square
    high = x * terms[9] + terms[8] + (x * terms[11] + terms[10]) * square
    return low + (middle + high * (square * square)) * (square * square)


@inline
def exp(x: np.ndarray) -> np.ndarray:
    """Return a vector's exponential to about 1e-14: a power of two times a series in the rest."""
    x = minimum(maximum(x, -700.0), 700.0)
    power = x * math.log2(math.e) + 1.5 * 2.0**52
    rest = x - (power - 1.5 * 2.0**52) * math.log(2)
    return view(view(_series(rest, _EXP_TERMS), np.int64) + (view(power, np.int64) << 52), np.float64)


@inline
def log1p(x: np.ndarray) -> np.ndarray:
    """Return ``log(1 + x)`` to about 1e-13, for a vector from 0 to 1."""
    z = x / (x + 2.0)
    return _series(z * z, _ATANH_TERMS) * z


@routine
def fill_probabilities(scores: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Write the softmax of the scores of these rows."""
    n_classes, stride = scores.shape
    for row in range(start, stop, 8):
        top, summed = load(scores, row, 8), splat(0.0, 8)
        for k in range(1, n_classes):
            top = maximum(top, load(scores, k * stride + row, 8))
        for k in range(n_classes):
            odds = exp(load(scores, k * stride + row, 8) - top)
            store(out, k * stride + row, odds)
            summed += odds
        share = 1.0 / summed
        for k in range(n_classes):
            store(out, k * stride + row, load(out, k * stride + row, 8) * share)


@routine
def fill_block(
    objective: Objective, ys: np.ndarray, scores: np.ndarray, given: np.ndarray, k: int, start: int, out: np.ndarray
) -> None:
    """Write the negative gradient, the hessian and the loss of a block of rows, for output ``k``."""
    kind, parameter, stride = objective.kind, objective.parameter, ys.size
    for i in range(0, BLOCK, 8):
        y, raw = load(ys, start + i, 8), load(scores, k * stride + start + i, 8)
        g, h, loss = y - raw, splat(1.0, 8), splat(0.0, 8)
        if kind == SQUARED:
            loss = g * g
        elif kind == LOGISTIC:
            small = exp(minimum(raw, 0.0 - raw))
            large = 1.0 / (small + 1.0)
            g, h = y - where(raw > 0.0, large, small * large), small * large * large
            loss = log1p(small) + maximum(raw, 0.0) - y * raw
        elif kind == SOFTMAX:
            p = load(given, k * stride + start + i, 8)
            g, h = where(y == k, 1.0 - p, 0.0 - p), p * (1.0 - p) * (scores.shape[0] / (scores.shape[0] - 1))
        elif kind == PINBALL:
            slope = where(g > 0.0, splat(parameter, 8), parameter - 1.0)
            g, loss = where(g == 0.0, 0.0, slope), slope * g
        elif kind == HUBER:
            clipped = minimum(maximum(g, -parameter), parameter)
            g, loss = clipped, clipped * (g - clipped * 0.5)
        elif kind == GIVEN:
            g, h = load(given, start + i, 8), load(given, stride + start + i, 8)
        else:
            up, down = 2 - parameter, 1 - parameter
            fitted = exp(raw * up) if up else h
            observed = y * exp(raw * down) if down else y
            g, h = observed - fitted, fitted * up - observed * down
            loss = (fitted * (1 / up) if up else raw) - observed * (splat(1 / down, 8) if down else raw)
        store(out, i, g)
        store(out, BLOCK + i, h)
        store(out, 2 * BLOCK + i, loss)
    if kind == SOFTMAX and k == 0:
        for i in range(BLOCK):
            out[2, i] = -math.log(max(given[u32(ys[start + i]), start + i], 1e-300))


@routine
def draw_directions(key: int, directions: np.ndarray) -> None:
    """Draw two centred directions among the classes, of length the root of their number."""
    n = directions.shape[1]
    for d in range(2):
        mean = squares = 0.0
        for k in range(n):
            directions[d, k] = draw_share(key, 2 * k + d)
            mean += directions[d, k] / n
        for k in range(n):
            squares += (directions[d, k] - mean) ** 2
        for k in range(n):
            directions[d, k] = (directions[d, k] - mean) * math.sqrt(n / squares)


@routine
def project_block(ys: np.ndarray, given: np.ndarray, directions: np.ndarray, start: int, out: np.ndarray) -> None:
    """Replace a block's gradient by its two projections, in rows 0 and 3, and its hessian by the classes' sum."""
    for i in range(0, BLOCK, 8):
        y = load(ys, start + i, 8)
        first = second = h = splat(0.0, 8)
        for k in range(directions.shape[1]):
            p = load(given, k * ys.size + start + i, 8)
            g = where(y == k, 1.0 - p, 0.0 - p)
            first, second, h = first + g * directions[0, k], second + g * directions[1, k], h + p * (1.0 - p)
        store(out, i, first)
        store(out, BLOCK + i, h)
        store(out, 3 * BLOCK + i, second)


@inline
def weights_at(data: Data, row: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the weights and the roles of eight rows."""
    weight = load(data.weight, row, 8) if data.weight.size else splat(1.0, 8)
    return weight, resize(load(data.role, row, 8), np.int64)


@inline
def write_cells(
    data: Data,
    start: int,
    position: int,
    block: np.ndarray,
    scales: np.ndarray,
    paired: bool,
    key: int,
    subsample: float,
    cells: np.ndarray,
    sums: np.ndarray,
    root: np.ndarray,
) -> None:
    """Turn a block into cells, zero for the rows that this tree leaves out, and add to its stripe's sums."""
    lots = block[4].view(np.int64)
    for i in range(BLOCK // 4 if subsample < 1 else 0):
        lots[i] = draw(key, position // 4 + i) << 1  # sixteen bits for each row
    sum_g = sum_h = train_loss = held_loss = splat(0.0, 8)
    root_g = root_h = splat(i64(0), 8)
    for i in range(0, BLOCK, 8):
        weight, role = weights_at(data, start + i)
        loss, used = load(block, 2 * BLOCK + i, 8) * weight, role == TRAINS
        train_loss += where(used, loss, 0.0)
        held_loss += where(role == HELD_OUT, loss, 0.0)
        if subsample < 1:
            used = used & (resize(view(load(lots, i // 4, 2), np.uint16), np.int64) < i64(subsample * 65536))
        g, h = where(used, load(block, i, 8) * weight, 0.0), where(used, load(block, BLOCK + i, 8) * weight, 0.0)
        cell_g = as_integers(g * scales[0])
        sum_g += maximum(0.0 - g, g)
        sum_h += h
        if paired:
            g = where(used, load(block, 3 * BLOCK + i, 8) * weight, 0.0)
            cell_g = (cell_g << 32) + as_integers(g * scales[0])
            sum_g += maximum(0.0 - g, g)
        cell_h = where(used, maximum(as_integers(h * scales[1]), 1) << data.count_bits | 1, 0)
        store(cells, 2 * (start + i), interleave(cell_g, cell_h))
        root_g += cell_g
        root_h += cell_h
    sums[SUM_G] += total(sum_g)
    sums[SUM_H] += total(sum_h)
    sums[TRAIN_LOSS] += total(train_loss)
    sums[HELD_LOSS] += total(held_loss)
    root[0] += total(root_g)
    root[1] += total(root_h)


@inline
def rescale(scale: float, summed: float, top_bit: int) -> float:
    """Keep a scale that puts a sum a little under ``2**(top_bit - 1)``, or else return one that does.

    Rounding adds at most 1 for each row, which the spare bit holds, so no sum of cells can overflow.
    """
    if summed < 1e-280 or 2.0 ** (top_bit - 5) <= summed * scale <= 2.0 ** (top_bit - 1):
        return scale
    return math.ldexp(1.0, top_bit - 2 - math.frexp(summed)[1])
