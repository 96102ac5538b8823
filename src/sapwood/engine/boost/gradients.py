"""From scores to gradients, a block of rows at a time."""

import math

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.losses import GIVEN, HUBER, LOGISTIC, PINBALL, SOFTMAX, SQUARED
from sapwood.engine.boost.state import Data, Objective
from sapwood.engine.scan import as_floats
from sapwood.kernels.compile import inline, routine, u32
from sapwood.kernels.machine import on_stack, prefetch
from sapwood.kernels.random import draw_share
from sapwood.kernels.simd import load, maximum, minimum, resize, splat, store, view, where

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


@inline
def log(x: np.ndarray) -> np.ndarray:
    """Return the logarithm of a vector of positive normal numbers, to about 1e-13."""
    power = (view(x, np.int64) >> 52) - 1023
    return log1p(view(view(x, np.int64) - (power << 52), np.float64) - 1.0) + as_floats(power) * math.log(2)


@routine
def fill_probabilities(scores: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """Write the softmax of the scores of these rows. A block at a time, so that memory is read in runs."""
    (n_classes, stride), top, summed = scores.shape, on_stack(BLOCK, np.float64), on_stack(BLOCK, np.float64)
    for row in range(start, stop, BLOCK):
        for k in range(n_classes):
            for i in range(0, BLOCK, 8):
                at = k * stride + row + i
                store(top, i, maximum(load(top, i, 8), load(scores, at, 8)) if k else load(scores, at, 8))
        for k in range(n_classes):
            for i in range(0, BLOCK, 8):
                at = k * stride + row + i
                prefetch(scores, at + BLOCK)
                odds = exp(load(scores, at, 8) - load(top, i, 8))
                store(out, at, odds)
                store(summed, i, load(summed, i, 8) + odds if k else odds)
        for i in range(0, BLOCK, 8):
            store(summed, i, 1.0 / load(summed, i, 8))
        for k in range(n_classes):
            for i in range(0, BLOCK, 8):
                at = k * stride + row + i
                store(out, at, load(out, at, 8) * load(summed, i, 8))


@routine
def fill_block(
    objective: Objective, ys: np.ndarray, scores: np.ndarray, given: np.ndarray, k: int, start: int, out: np.ndarray
) -> None:
    """Write the negative gradient, the hessian and the loss of a block of rows, for output ``k``."""
    kind, parameter, stride = objective.kind, objective.parameter, ys.size
    for i in range(0, BLOCK if kind == LOGISTIC else 0, 8):  # in one loop, the long chains of steps took 40% longer
        raw = load(scores, start + i, 8)
        store(out, i, exp(minimum(raw, 0.0 - raw)))
    for i in range(0, BLOCK, 8):
        y, raw = load(ys, start + i, 8), load(scores, k * stride + start + i, 8)
        prefetch(ys, start + BLOCK + i)
        prefetch(scores, k * stride + start + BLOCK + i)
        g, h, loss = y - raw, splat(1.0, 8), splat(0.0, 8)
        if kind == SQUARED:
            loss = g * g
        elif kind == LOGISTIC:
            small = load(out, i, 8)
            large = 1.0 / (small + 1.0)
            g, h = y - where(raw > 0.0, large, small * large), small * large * large
            loss = log1p(small) + maximum(raw, 0.0) - y * raw
        elif kind == SOFTMAX:
            p = load(given, k * stride + start + i, 8)
            prefetch(given, k * stride + start + BLOCK + i)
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


@routine
def fill_class_losses(ys: np.ndarray, given: np.ndarray, start: int, out: np.ndarray) -> None:
    """Write a block's log loss over many classes, which ``fill_block`` leaves at zero."""
    for i in range(BLOCK):
        out[2, i] = given[u32(ys[start + i]), start + i]
    for i in range(2 * BLOCK, 3 * BLOCK, 8):
        store(out, i, 0.0 - log(maximum(load(out, i, 8), 1e-300)))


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
