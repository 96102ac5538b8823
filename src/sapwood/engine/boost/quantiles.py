"""Leaves that are a quantile of their residuals, found without bringing the residuals together.

Each leaf has a range that holds its quantile. A pass cuts the range into buckets, each thread adds up its own rows
there, and the range shrinks to the least and greatest value of one bucket, until those are the same.
"""

import math

import numpy as np

from sapwood.engine.boost.leaves import ROWS, WEIGHT, G, H
from sapwood.engine.boost.relay import BUCKETS, pool
from sapwood.engine.boost.state import TRAIN_LOSS, TRAINS, Data, Team
from sapwood.kernels.compile import Record, i64, inline, routine, u64
from sapwood.kernels.simd import lane, lane_numbers, load, maximum, splat, store, where
from sapwood.kernels.threads import meet

N_BUCKETS = 32
_EMPTY = np.array([0, 0, -np.inf, -np.inf])  # a bucket: weight, rows, the least value negated, and the greatest


@inline
def _join(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return where(lane_numbers(splat(i64(0), 4)) < 2, a + b, maximum(a, b))


@routine
def total_quantiles(
    thread: int,
    quantile: float,
    data: Data,
    team: Team,
    scores: np.ndarray,
    leaves: np.ndarray,
    last_role: int,
    start: int,
    stop: int,
    rows: np.ndarray,
) -> bool:
    """Write ``team.tallies[0]``, such that ``g / h`` is the quantile. This thread has the rows ``start:stop``."""
    n_threads, n_leaves = team.buckets.shape[:2]
    unit = math.ldexp(1.0, data.count_bits - 52)  # weights are multiples of it, so their sums are exact
    reach = 1e-300
    for stripe in range(team.sums.shape[0]):
        reach += math.ldexp(team.sums[stripe, TRAIN_LOSS], 3 - data.count_bits)  # a guess: most quantiles are small
    if not meet(team.barrier, thread):
        return False
    for leaf in range(thread, n_leaves, n_threads):
        span = team.spans[leaf]
        span.low, span.high, span.wanted = -reach, reach, -1.0
    n = 0
    for row in range(start, stop):
        rows[u64(n)] = row
        n += (data.role[u64(row)] >= TRAINS) & (data.role[u64(row)] <= last_role)
    while meet(team.barrier, thread):
        is_open = False
        for leaf in range(n_leaves):
            is_open |= team.spans[leaf].low < team.spans[leaf].high
        if not is_open:
            return True
        if team.spans[0].wanted >= 0:
            n = _keep_inside(team.spans, data.y, scores, leaves, rows[:n])
        _fill_buckets(team.spans, data, scores, leaves, rows[:n], unit, team.buckets[thread])
        if not pool(team, thread, BUCKETS):
            break
        for leaf in range(thread, n_leaves, n_threads):
            if team.spans[leaf].low < team.spans[leaf].high:
                _narrow(team.spans[leaf], team.buckets, leaf, quantile, team.tallies[0, 0, leaf])
    return False


@inline
def _keep_inside(spans: np.ndarray, y: np.ndarray, scores: np.ndarray, leaves: np.ndarray, rows: np.ndarray) -> int:
    n = 0
    for row in rows:
        value, span = y[row] - scores[row], spans[leaves[row]]
        rows[u64(n)] = row
        n += (span.low <= value) & (value <= span.high) & (span.low < span.high)
    return n


@inline
def _fill_buckets(
    spans: np.ndarray,
    data: Data,
    scores: np.ndarray,
    leaves: np.ndarray,
    rows: np.ndarray,
    unit: float,
    out: np.ndarray,
) -> None:
    place = lane_numbers(splat(i64(0), 4))
    for at in range(0, out.size, 4):
        store(out, at, load(_EMPTY, 0, 4))
    for row in rows:
        value, span = data.y[row] - scores[row], spans[leaves[row]]
        bucket = min(max((value - span.low) / (span.high - span.low) * N_BUCKETS, 0.0), N_BUCKETS - 1.0)
        weight = max(np.rint(data.weight[row] / unit), 1.0) * unit if data.weight.size else 1.0
        one = where(place < 2, where(place == 0, splat(weight, 4), 1.0), where(place == 2, splat(-value, 4), value))
        at = 4 * (leaves[row] * N_BUCKETS + i64(bucket))
        store(out, at, _join(load(out, at, 4), one))


@inline
def _narrow(span: Record, buckets: np.ndarray, leaf: int, quantile: float, tally: np.ndarray) -> None:
    """Move to the bucket in which the weights, summed in order, reach ``span.wanted``: negative if not yet known."""
    first, summed = 4 * N_BUCKETS * leaf, load(_EMPTY, 0, 4)
    for at in range(first, first + 4 * N_BUCKETS, 4):
        bucket = load(buckets, at, 4)
        for thread in range(1, buckets.shape[0]):
            bucket = _join(bucket, load(buckets, thread * buckets[0].size + at, 4))
        store(buckets, at, bucket)
        summed = _join(summed, bucket)
    if span.wanted < 0:
        tally[H], tally[WEIGHT], tally[ROWS] = lane(summed, 0), lane(summed, 0), lane(summed, 1)
        span.wanted = quantile * tally[WEIGHT] * (1 - 1e-10)
    span.low = span.high = 0.0
    for bucket in buckets[0, leaf]:
        if bucket[1]:
            span.low, span.high = -bucket[2], bucket[3]
            if span.wanted <= bucket[0]:
                break
            span.wanted -= bucket[0]
    tally[G] = span.low * tally[WEIGHT]
