"""The best split of one column's histogram."""

import numpy as np

from sapwood.engine.boost.state import Desk, Settings
from sapwood.engine.ranking import rank_scores
from sapwood.engine.scan import TIE, Running, Terms, best_cut, run_up, unpair
from sapwood.kernels.compile import Record, i64, inline, routine
from sapwood.kernels.random import draw_share
from sapwood.kernels.simd import load, store

_FREE_LEVELS = 8  # beyond, a level's mean is always shrunk before it is ordered
_LEVEL_PRIOR = 10.0


@inline
def coarsen(score: float) -> float:
    """Drop a score's last digits, so that rounding error does not decide a tie between columns."""
    return i64(np.float64(score).view(np.int64) + 0x155555 >> 22 << 22).view(np.float64)


@inline
def search_column(
    cells: np.ndarray,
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
    running, n_bins, floor = desk.running, column.n_bins, best.score * (1 - 8 * TIE)
    count, missing, m = n_bins, (cells[0], cells[1]), 0
    tried = (0, 0, 0)
    if column.is_category:
        prior = max(settings.level_prior, _LEVEL_PRIOR * (n_bins > _FREE_LEVELS))
        m, count = _order_levels(cells, n_bins, node.h, prior, terms, desk)
        missing = (0, 0)
    run_up(desk.ordered if column.is_category else cells, 1, count, running)
    at_random = settings.random_cuts and count > 3 and not column.is_category
    if at_random:
        tried, count = _keep_two_cuts(cells, n_bins, key, running), 3
    if terms.paired or column.direction or node.low > -np.inf or node.high < np.inf:
        terms = Terms(*terms[:5], column.direction, node.low, node.high)
        score, entry, missing_left = best_cut(running, count, missing, (node.g, node.h), terms, floor)
    else:  # with these constants, the compiler leaves the rarer formulas out of the loop
        terms = Terms(terms.count_bits, terms.min_rows, max(terms.min_weight, 0.0), terms.l2, False, 0, -np.inf, np.inf)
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
        while entry and cells[2 * after + 1] == 0:
            after += 1
        best.cut = (entry + 1 + after) // 2  # the middle of the node's gap


@inline
def _is_larger(h: int, node_h: int, count_bits: int) -> bool:
    return 2 * (h & (1 << count_bits) - 1) >= node_h & (1 << count_bits) - 1


@inline
def _keep_two_cuts(cells: np.ndarray, n_bins: int, key: int, running: Running) -> tuple[int, int, int]:
    """Move two entries, half the node's range apart, to places 1 and 2, and return where the three were."""
    low, high = 1, n_bins
    while low < high and cells[2 * low + 1] == 0:
        low += 1
    while low < high and cells[2 * high + 1] == 0:
        high -= 1
    start = draw_share(key, 1) * (high - low) / 2
    first, second = min(low + i64(start), high - 1), min(low + i64(start + (high - low) / 2), high - 1)
    g, h = running.g[second], running.h[second]
    running.g[1], running.h[1] = running.g[first], running.h[first]
    running.g[2], running.h[2] = g, h
    return 0, first, second


@routine
def _order_levels(
    cells: np.ndarray, n_bins: int, node_h: int, prior: float, terms: Terms, desk: Desk
) -> tuple[int, int]:
    """Copy a category's cells into ``desk.ordered`` by rising mean. Return their number and their top rank."""
    present, ranks, scores, bits = desk.levels[0], desk.levels[1], desk.running.score, terms.count_bits
    prior *= (node_h >> bits) / (node_h & (1 << bits) - 1)
    m = 0
    for code in range(n_bins + 1):
        present[m] = code
        m += cells[2 * code + 1] != 0
    for i in range(m):
        g, h = cells[2 * present[i]], cells[2 * present[i] + 1]
        scores[i] = (unpair(g)[0] if terms.paired else g) / ((h >> bits) + prior)
    top = rank_scores(scores, m, ranks, desk.sorter)
    for at in range(2 * top + 2):
        desk.ordered[at] = 0
    for i in range(m):
        at = 2 * i64(ranks[i])
        store(desk.ordered, at, load(desk.ordered, at, 2) + load(cells, 2 * i64(present[i]), 2))
    return m, top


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
