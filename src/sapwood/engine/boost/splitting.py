"""The best split of one column's histogram."""

import numpy as np

from sapwood.engine.boost.state import Desk, Settings
from sapwood.engine.ranking import rank_scores
from sapwood.engine.scan import TIE, Running, Terms, best_cut, run_up, unpair
from sapwood.kernels.compile import Record, i64, inline, routine, u64
from sapwood.kernels.random import draw_share

_FREE_LEVELS = 8  # beyond, a level's mean is always shrunk before it is ordered
_LEVEL_PRIOR = 10.0


@inline
def coarsen(score: float) -> float:
    """Drop a score's last digits, so that rounding error does not decide a tie between columns."""
    return i64(np.float64(score).view(np.int64) + 0x155555 >> 22 << 22).view(np.float64)


@inline
def search_column(
    sums: Running,
    column: Record,
    j: int,
    node: Record,
    terms: Terms,
    settings: Settings,
    key: int,
    desk: Desk,
    best: Record,
) -> None:
    """Overwrite ``best`` if this column beats it. The outcome does not depend on the order of the columns."""
    n_bins, floor = column.n_bins, best.score * (1 - 8 * TIE)
    running, count, missing = sums, n_bins, (node.g - sums.g[n_bins], node.h - sums.h[n_bins])
    tried, m = (0, 0, 0), 0
    at_random = settings.random_cuts and count > 3 and not column.is_category
    if column.is_category:
        prior = max(settings.level_prior, _LEVEL_PRIOR * (n_bins > _FREE_LEVELS))
        m, count = _order_levels(sums, missing, n_bins, node.h, prior, terms, desk)
        running, missing = desk.running, (0, 0)
    elif at_random:
        running, count, tried = desk.running, 3, _take_two_cuts(sums, n_bins, key, desk.running)
    if terms.paired or column.direction or node.low > -np.inf or node.high < np.inf:
        terms = Terms(*terms[:5], column.direction, node.low, node.high)
        score, entry, missing_left = best_cut(running, count, missing, (node.g, node.h), terms, floor)
    else:  # with these constants, the compiler leaves the rarer formulas out of the loop
        terms = Terms(terms.count_bits, terms.min_rows, abs(terms.min_weight), terms.l2, False, 0, -np.inf, np.inf)
        score, entry, missing_left = best_cut(running, count, missing, (node.g, node.h), terms, floor)
    if entry < 0 or coarsen(score) <= best.score:
        return
    best.score, best.column = coarsen(score), j
    best.g, best.h = running.g[entry] + missing[0] * missing_left, running.h[entry] + missing[1] * missing_left
    best.missing_left = missing_left if missing[1] else _is_larger(best.h, node.h, terms.count_bits)
    if column.is_category:
        _mark_levels(desk.levels, m, entry, best)
    elif at_random:
        best.cut = tried[entry] + 1
    else:
        after = entry + 1
        while entry and sums.h[after] == sums.h[entry]:
            after += 1
        best.cut = (entry + 1 + after) // 2  # the middle of the node's gap


@inline
def _is_larger(h: int, node_h: int, count_bits: int) -> bool:
    return 2 * (h & (1 << count_bits) - 1) >= node_h & (1 << count_bits) - 1


@inline
def _take_two_cuts(sums: Running, n_bins: int, key: int, out: Running) -> tuple[int, int, int]:
    """Copy entry 0 and two others, half the node's range apart, and return where the three were."""
    low, high = 1, n_bins
    while low < high and sums.h[u64(low)] == 0:
        low += 1
    while low < high and sums.h[u64(high - 1)] == sums.h[u64(n_bins)]:
        high -= 1
    start = draw_share(key, 1) * (high - low) / 2
    taken = 0, min(low + i64(start), high - 1), min(low + i64(start + (high - low) / 2), high - 1)
    for k in range(3):
        out.g[k], out.h[k] = sums.g[u64(taken[k])], sums.h[u64(taken[k])]
    return taken


@routine
def _order_levels(
    sums: Running, missing: tuple[int, int], n_bins: int, node_h: int, prior: float, terms: Terms, desk: Desk
) -> tuple[int, int]:
    """Run up a category's cells, by rising mean, in ``desk.running``. Return their number and their top rank."""
    present, ranks, scores, bits = desk.levels[0], desk.levels[1], desk.running.score, terms.count_bits
    gs, hs, ordered = desk.running.g, desk.running.h, desk.ordered
    prior *= (node_h >> bits) / (node_h & (1 << bits) - 1)
    present[0], (gs[0], hs[0]), m = 0, missing, u64(missing[1] != 0)
    for code in range(n_bins):
        h = sums.h[u64(code + 1)] - sums.h[u64(code)]
        present[m], gs[m], hs[m] = code + 1, sums.g[u64(code + 1)] - sums.g[u64(code)], h
        m += u64(h != 0)
    for i in range(m):
        scores[i] = (unpair(gs[i])[0] if terms.paired else gs[i]) / ((hs[i] >> bits) + prior)
    top = rank_scores(scores, i64(m), ranks, desk.sorter)
    for at in range(2 * top + 2):
        ordered[at] = 0
    for i in range(m):
        ordered[u64(2 * ranks[i])] += gs[i]
        ordered[u64(2 * ranks[i] + 1)] += hs[i]
    run_up(ordered, 1, top, desk.running, False)
    return i64(m), top


@routine
def _mark_levels(levels: np.ndarray, m: int, entry: int, best: Record) -> None:
    """Mark the codes that go right. Those that the node lacks go with the missing."""
    present, ranks = levels[0], levels[1]
    if present[0] == 0:
        best.missing_left = ranks[0] <= entry
    for word in range(32):
        best.levels[word] = 255 * (1 - best.missing_left)
    for i in range(m):
        best.levels[present[i] >> 3] ^= i64((ranks[i] > entry) == best.missing_left) << (present[i] & 7)
