"""Replacing a few keys by small numbers in the same order."""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, routine, u32, u64
from sapwood.kernels.machine import bit_length
from sapwood.kernels.simd import load, splat, store, where

FEW = 160  # up to here, comparing all pairs beats sorting
_DIGIT_BITS = 11


class Sorter(NamedTuple):
    items: np.ndarray  # int64, two runs of a key above bit 32 and its position below
    counts: np.ndarray
    copy: np.ndarray


def new_sorter(n_keys: int) -> Sorter:
    return Sorter(np.empty((2, n_keys), np.int64), np.empty(1 << _DIGIT_BITS, np.uint32), np.empty(FEW + 32, np.uint32))


@inline
def rank_keys(keys: np.ndarray, n: int, low: int, high: int, sorter: Sorter) -> int:
    """Overwrite ``n`` keys with ranks from 1 up, and return a bound on them of at most ``n``.

    Equal keys share a rank and 0 stays 0. The others lie from ``low`` to ``high``. ``keys`` has 32 to spare.
    """
    if n > FEW:
        return _rank_by_radix(keys, n, low, high, sorter)
    for i in range(0, n, 16):
        store(sorter.copy, i, load(keys, i, 16))
    for i in range(0, n, 16):
        mine, rank = load(keys, i, 16), splat(u32(1), 16)
        for j in range(n):
            rank = where(mine > sorter.copy[j], rank + 1, rank)
        store(keys, i, where(mine == 0, 0, rank))
    return n


@routine
def _rank_by_radix(keys: np.ndarray, n: int, low: int, high: int, sorter: Sorter) -> int:
    source, target, counts = sorter.items[0], sorter.items[1], sorter.counts
    for i in range(n):
        source[i] = max(i64(keys[i]) - low + 1, 0) << 32 | i
    key_bits = bit_length(high - low + 1)
    widest = min(bit_length(n), _DIGIT_BITS)
    passes = (key_bits + widest - 1) // widest
    digit_bits = (key_bits + passes - 1) // passes
    mask = (1 << digit_bits) - 1
    for done in range(passes):
        shift = 32 + done * digit_bits
        for digit in range(mask + 1):
            counts[digit] = 0
        for i in range(n):
            counts[u64(source[i] >> shift & mask)] += 1
        before = 0
        for digit in range(mask + 1):
            before, counts[digit] = before + counts[digit], before
        for i in range(n):
            item = source[i]
            bucket = u64(item >> shift & mask)
            place = counts[bucket]
            counts[bucket] = place + 1
            target[place] = item
        source, target = target, source
    rank = last = 0
    for i in range(n):
        rank += source[i] >> 32 != last
        last = source[i] >> 32
        keys[u32(source[i])] = rank
    return rank


@routine
def rank_scores(scores: np.ndarray, n: int, ranks: np.ndarray, sorter: Sorter) -> int:
    """Write the scores' ranks from 1 up, and return a bound on them. Scores within 1e-9 of the range may tie."""
    low = high = scores[0]
    for i in range(n):
        low, high = min(low, scores[i]), max(high, scores[i])
    scale = 2.0**30 / (high - low) if high > low else 0.0
    for i in range(n):
        ranks[i] = i64((scores[i] - low) * scale + 1.5)
    return rank_keys(ranks, n, 1, 2**30 + 2, sorter)
