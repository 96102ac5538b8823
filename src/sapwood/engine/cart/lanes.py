"""Searching a small node on eight columns at once, one in each lane of a vector.

Most nodes of a deep tree are small, and a histogram for each column would cost them more than their rows do. So
their rows are sorted. An *item* is a row's key above its position in the node. A number with missing values takes
two lanes, which sort them last and first.
"""

import numpy as np

from sapwood.engine.cart.keys import read_codes
from sapwood.engine.cart.means import Finding
from sapwood.engine.cart.networks import LANES, LAST, sort_lanes
from sapwood.engine.cart.state import ClassRoom, LaneRoom, LevelRoom
from sapwood.engine.scan import TIE, Terms, as_floats, as_integers, weights_of
from sapwood.kernels.compile import Record, i64, inline, u32, u64
from sapwood.kernels.lookup import pick_pairs
from sapwood.kernels.machine import bit_length, trailing_zeros
from sapwood.kernels.simd import (
    bits,
    lane,
    lane_numbers,
    largest,
    load,
    maximum,
    minimum,
    resize,
    splat,
    store,
    where,
)

Choice = tuple[float, int, bool, Finding]  # the gain less any handicap, the place in the draw, whether any is missing
_DRAWN, _HAS_MISSING, _MISSING_KEY, _IS_CATEGORY, _IS_HANDICAPPED = range(0, 5 * LANES, LANES)  # in `about`


@inline
def takes_lane(source: Record, n: int, k: int, sharing: int) -> bool:
    """Return whether a node of ``n`` rows and ``k`` classes sorts a column, if ``sharing`` columns fill the lanes.

    The figures are where a histogram, or for many bins a radix sort, was measured to draw level.
    """
    is_cheaper = n * (20 + k) <= sharing * (200 + min(source.n_bins * (4 + k) >> 2, 128 * sharing * sharing))
    return is_cheaper & (n <= source.lane_rows) & (k * source.is_category == 0)


@inline
def best_in_lanes(
    node: Record,
    k: int,
    rows: np.ndarray,
    cells: np.ndarray,
    sources: np.ndarray,
    draw: np.ndarray,
    sharing: int,
    end: int,
    floor: float,
    chance: float,
    terms: Terms,
    keys: np.ndarray,
    lanes: LaneRoom,
    levels: LevelRoom | None,
    classes: ClassRoom | None,
) -> tuple[Choice, bool]:
    """Search the drawn columns that take a lane, and leave the best one's ``keys``. Also return if any varies."""
    items, places, scores, about, plans = lanes
    n, weight = rows.size, node.h >> terms.count_bits
    choice, varied = (-np.inf, -1, False, (0.0, 0, False, 0, 0)), False
    drawn, missing_left = 0, False
    while True:
        filled, any_category, drawn, missing_left = _fill(
            items, about, rows, k, sources, draw, sharing, end, drawn, missing_left
        )
        if not filled:
            return choice, varied
        varied, handicap = True, splat(0.0, 8)
        _make_items(items, n, load(about, _MISSING_KEY, 8))
        _sort(items, places, n, plans)
        if levels is not None and any_category:
            further = _key_by_mean(items, places, n, cells, terms.count_bits, load(about, _IS_CATEGORY, 8), scores)
            handicap = where(load(about, _IS_HANDICAPPED, 8) != 0, further * chance, 0.0)
            _sort(items, places, n, plans)
        score = _score_cuts(items, places, n, cells, node, k, terms, classes, scores)
        counts = (lane_numbers(load(about, 0, 8)) < filled) & (score > floor * weight * (1 + TIE))
        net = where(counts, score / weight - handicap, -np.inf)
        near = largest(net) - TIE * abs(largest(net))
        if near > choice[0]:
            won = u64(trailing_zeros(bits(net >= near)))
            n_left, g, h = _take_cut(places[won:], n, cells, scores[won:], lane(score, won), keys)
            column = about[won:]
            finding = lane(score, won) / weight, n_left + 1, column[_MISSING_KEY] == 0, g, h
            choice = largest(net), i64(column[_DRAWN]), column[_HAS_MISSING] != 0, finding


@inline
def _fill(
    items: np.ndarray,
    about: np.ndarray,
    rows: np.ndarray,
    k: int,
    sources: np.ndarray,
    draw: np.ndarray,
    sharing: int,
    end: int,
    drawn: int,
    missing_left: bool,
) -> tuple[int, int, int, bool]:
    """Read the next columns that vary into the lanes. Return their number, if any is a category, and where to go on."""
    filled = any_category = 0
    while drawn < draw.size and filled < LANES:
        source, again = sources[u64(draw[u64(drawn)])], False
        if takes_lane(source, rows.size, k, sharing):
            varies, has_missing = read_codes(source, rows, items[u64(filled) :], LANES)
            column = about[u64(filled) :]
            column[_DRAWN], column[_HAS_MISSING] = drawn, has_missing
            column[_MISSING_KEY] = 0 if missing_left else LAST - source.is_category  # there, it is the last level
            column[_IS_CATEGORY], column[_IS_HANDICAPPED] = source.is_category, source.is_handicapped
            again = varies & has_missing & (not missing_left) & (not source.is_category)
            any_category |= source.is_category & varies
            filled, source.constant_until = filled + varies, end * (not varies)
        missing_left = again
        drawn += not again
    return filled, any_category, drawn, missing_left


@inline
def _make_items(items: np.ndarray, n: int, missing_key: np.ndarray) -> None:
    for i in range(n):
        code = load(items, LANES * i, 8)
        store(items, LANES * i, where(code == 0, missing_key, code) << bit_length(n) | i)
    store(items, LANES * n, splat(u32(LAST), 64))


@inline
def _position_mask(n: int) -> int:
    return (1 << bit_length(n)) - 1


@inline
def _sort(items: np.ndarray, places: np.ndarray, n: int, plans: np.ndarray) -> None:
    sort_lanes(items, n, plans)
    for at in range(0, LANES * n, LANES):
        store(places, at, (load(items, at, 8) & _position_mask(n)) << 1)


@inline
def _key_by_mean(
    items: np.ndarray,
    places: np.ndarray,
    n: int,
    cells: np.ndarray,
    count_bits: int,
    is_category: np.ndarray,
    means: np.ndarray,
) -> np.ndarray:
    """In the sorted lanes of categories, make each level's mean its key, unless there are only two levels.

    Return the number of levels beyond two.
    """
    position = _position_mask(n)
    sum_g = sum_h = splat(i64(0), 8)
    further, low, high = splat(-2.0, 8), splat(np.inf, 8), splat(-np.inf, 8)
    for at in range(0, LANES * n, LANES):
        g, h = pick_pairs(cells, places, at)
        sum_g, sum_h = sum_g + g, sum_h + h
        mean = as_floats(sum_g) / weights_of(sum_h, count_bits)
        store(means, at, mean)
        low, high = minimum(low, mean), maximum(high, mean)
        ends = load(items, at, 8) ^ load(items, at + LANES, 8) > position
        sum_g, sum_h, further = where(ends, 0, sum_g), where(ends, 0, sum_h), where(ends, further + 1.0, further)
    scale = ((LAST >> bit_length(n)) - 1.0) / maximum(high - low, 1e-200)
    key = following = splat(u32(LAST), 8)
    for at in range(LANES * (n - 1), -1, -LANES):  # a level's last item has its whole mean
        item, scaled = load(items, at, 8), resize(as_integers((load(means, at, 8) - low) * scale), np.uint32)
        key, following = where(item ^ following > position, scaled << bit_length(n), key), item
        store(items, at, where((is_category != 0) & (further > 0.0), key | item & position, item))
    return further


@inline
def _score_cuts(
    items: np.ndarray,
    places: np.ndarray,
    n: int,
    cells: np.ndarray,
    node: Record,
    k: int,
    terms: Terms,
    classes: ClassRoom | None,
    scores: np.ndarray,
) -> np.ndarray:
    """Write the score of the cut after each item, as ``scan`` forms it, and return each lane's greatest.

    Gini impurity is the sum, over the classes, of the squared error of being in that class.
    """
    node_g, weight, position = node.g, node.h >> terms.count_bits, _position_mask(n)
    left_g, a, top = splat(i64(0), 8), splat(0.0, 8), splat(0.0, 8)
    if classes is not None:
        for c in range(k):
            store(classes.left, LANES * c, a)
    for i in range(n - terms.min_rows):
        g, h = pick_pairs(cells, places, LANES * i)
        w = weights_of(h, terms.count_bits)
        left_g, a = left_g + g, a + w
        if classes is not None and k:
            squares = splat(0.0, 8)
            for c in range(k):
                left = load(classes.left, LANES * c, 8) + where(g == c, w, 0.0)
                store(classes.left, LANES * c, left)
                d = left * weight - a * classes.totals[c]
                squares += d * d
        else:
            d = as_floats(left_g) * weight - a * node_g
            squares = d * d
        item, following = load(items, LANES * i, 8), load(items, LANES * i + LANES, 8)
        # Only the lane that sorts the missing first may part them from the rest.
        valid = (item ^ following > position) & (following < (LAST - position if i + 1 >= terms.min_rows else 0))
        score = where(valid, squares / (a * (weight - a)), 0.0)
        store(scores, LANES * i, score)
        top = maximum(score, top)
    return top


@inline
def _take_cut(
    places: np.ndarray, n: int, cells: np.ndarray, scores: np.ndarray, best: float, keys: np.ndarray
) -> tuple[int, int, int]:
    """Write the first lane's ranks as the keys. Return the number and the cell of the rows left of its best cut."""
    n_left, g, h, is_left = 0, 0, 0, 1
    for i in range(n):
        at = places[u64(LANES * i)]
        keys[u64(at >> 1)] = i + 1
        n_left, g, h = n_left + is_left, g + is_left * cells[at], h + is_left * cells[u64(at + 1)]
        is_left &= scores[u64(LANES * i)] < best * (1 - TIE)
    return n_left, g, h
