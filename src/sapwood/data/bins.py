"""Where a column's bins lie, and which bin a value falls in."""

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel, routine, u64
from sapwood.kernels.lookup import HAS_AVX512, WIDTH, gather, permute, settled
from sapwood.kernels.machine import count_ones, select
from sapwood.kernels.simd import bits, lane_numbers, load, minimum, resize, splat, store, where

_LOWEST = float(np.finfo(np.float64).min)
_STRIDE = 32  # sorted values that are passed over at once, if they are all the same
_AT_ONCE = 4 * WIDTH  # values that are compared with an edge


def find_bins(values: np.ndarray, max_bins: int | None, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sort each row of ``values`` in place. Return their numbers of bins, and the bins' least values above their edges.

    Edge ``k`` lies just below bin ``k``. Bins hold about equally many values, and a value that fills a bin's share has
    a bin to itself. A row's shift, from 0 to 1, shortens its first bin by that share, which moves all its edges.
    Without ``max_bins`` each value has a bin, and the least values serve as the edges too.
    """
    values.sort()
    n_columns, n = values.shape
    counts = np.empty(n_columns, np.int64)
    found = np.empty((2 if max_bins else 1, n_columns * min(max_bins or n, n) + _STRIDE))
    total = _fill_bins(values, max_bins, shifts, counts, found)
    return counts, found[:, :total] if 2 * total > found.shape[1] else found[:, :total].copy()  # to free the room


@kernel
def _fill_bins(
    values: np.ndarray, max_bins: int | None, shifts: np.ndarray, counts: np.ndarray, found: np.ndarray
) -> int:
    total = 0
    for j in range(counts.size):
        n, low, edges = values.shape[1], found[0, total:], found[-1, total:]
        while n and values[j, n - 1] != values[j, n - 1]:
            n -= 1
        count = _bin_each(values[j, :n], n if max_bins is None else max_bins, low, edges)
        if max_bins is not None:
            if count > max_bins:
                count = _bin_evenly(values[j, :n], max_bins, shifts[j], low, edges)
            for k in range(count):  # so far, an edge is the value below its bin
                edges[k] = midpoint(edges[k], low[k]) if k else -np.inf
        counts[j] = count
        total += count
    return total


@inline
def _bin_each(ordered: np.ndarray, most: int, low: np.ndarray, below: np.ndarray) -> int:
    """Give each value a bin, and return their number. Give up soon after ``most``."""
    count, last = 0, np.nan
    for first in range(0, ordered.size, _STRIDE):
        stop = min(first + _STRIDE, ordered.size)
        if count <= most and ordered[u64(stop - 1)] != last:
            for i in range(first, stop):
                below[u64(count)], low[u64(count)] = last, ordered[u64(i)]
                count, last = count + (ordered[u64(i)] != last), ordered[u64(i)]
    return count


@routine
def _bin_evenly(ordered: np.ndarray, most: int, shift: float, low: np.ndarray, below: np.ndarray) -> int:
    """Go through the runs of equal values, and leap over those that can neither be heavy nor start a bin."""
    n, share = ordered.size, ordered.size / most
    distinct, heavy, light_rows, start = 0, 0, n, 0
    while start < n:
        start, runs = _leap(ordered, start, i64(share) - 1)
        size = _run_size(ordered, start)
        if size >= share:
            heavy += 1
            light_rows -= size
        distinct += runs + 1
        start += size
    count, start, room = 0, 0, 0.0
    while start < n:
        end, runs = _leap(ordered, start, min(i64(min(room, share - 1)), distinct - (most - count)))
        light_rows, room, distinct = light_rows - (end - start), room - (end - start), distinct - runs
        start, size = end, _run_size(ordered, end)
        if count < most and (distinct <= most - count or size >= share or room < size / 2):
            low[count], below[count] = ordered[start], ordered[start - 1]
            room = light_rows / max(most - count - heavy, 1) * (1.0 if count else 1.0 - shift)
            count += 1
        if size >= share:
            heavy -= 1
            room = 0.0
        else:
            light_rows -= size
            room -= size
        distinct -= 1
        start += size
    return count


@routine
def _leap(ordered: np.ndarray, start: int, most: int) -> tuple[int, int]:
    """Return the start of the last run that begins at most ``most`` values on, and the number of runs before it."""
    end, runs = max(start, min(start + most, ordered.size - 1)), 0
    while end > start and ordered[u64(end - 1)] == ordered[u64(end)]:
        end -= 1
    for i in range(start, end):
        runs += ordered[u64(i)] != ordered[u64(i + 1)]
    return end, runs


@routine
def _run_size(ordered: np.ndarray, start: int) -> int:
    end = start + 1
    while end < ordered.size and ordered[u64(end)] == ordered[u64(start)]:
        end += 1
    return end - start


@inline
def midpoint(below: float, above: float) -> float:
    """Return the cut between two values. Always ``below < cut <= above``, also for infinities."""
    cut = below / 2 + above / 2
    if below < cut:
        return cut
    return _LOWEST if below == -np.inf else above


@routine
def locate(edges: np.ndarray, values: np.ndarray, codes: np.ndarray) -> None:
    """Write how many edges are at or below each value: 0 for NaN, and at least 1 otherwise.

    All the values take each step of the search together, so no step waits for the one before. Throughout, a value's
    last edge is among the ``span`` from its code on. ``values`` and ``codes`` have room up to a multiple of 32.
    """
    span = _narrow(edges, values, codes) if HAS_AVX512 and edges.size > 8 else _count_evenly(edges, values, codes)
    while span > 8:
        half = min(span // 2, span - 8)
        span -= half
        for i in range(values.size):
            at = i64(codes[i])
            codes[i] = select(edges[u64(at + half)] <= values[i], at + half, at)
    for i in range(values.size if span == 8 else 0):
        codes[i] += count_ones(bits(load(edges, codes[i], 8) <= values[i]))


@inline
def _count_evenly(edges: np.ndarray, values: np.ndarray, codes: np.ndarray) -> int:
    """Compare with each of up to 32 evenly spaced edges, and return their spacing. If 1, that is all."""
    span = 1 if edges.size <= 32 else max(8, (edges.size + 31) >> 5)
    for i in range(0, values.size, _AT_ONCE):
        x, found = load(values, i, _AT_ONCE), splat(i64(0), _AT_ONCE)
        at = 0 if span == 1 else span
        while at < edges.size:
            found, at = found - where(x >= edges[u64(at)], splat(i64(-1), _AT_ONCE), 0), at + span
        below = resize(settled(found), np.uint32)  # or LLVM would narrow every comparison
        store(codes, i, below if span == 1 else minimum(below * span, edges.size - span))
    return span


@inline
def _narrow(edges: np.ndarray, values: np.ndarray, codes: np.ndarray) -> int:
    """Search among 32 evenly spaced edges, held in registers, and return their spacing. If 1, that is all."""
    span = 1 if edges.size <= 32 else max(8, (edges.size + 31) >> 5)
    last, pairs = edges.size - span, lane_numbers(splat(i64(0), 16)) * (2 * span)
    even, odd = gather(edges, minimum(pairs, last)), gather(edges, minimum(pairs + span, last))
    for i in range(0, values.size, 32):
        x, at = load(values, i, 32), splat(i64(0), 32)
        for step in (8, 4, 2, 1):
            at = where(permute(even, at + step) <= x, at + step, at)
        found = resize(where(permute(odd, at) <= x, at + at + 1, at + at), np.uint32)
        found = minimum(found * span, last)
        store(codes, i, where(x == x, found + (span == 1) * 1, found))
    return span
