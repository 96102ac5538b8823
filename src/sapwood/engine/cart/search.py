"""The best split of one node, among a draw of the columns.

A column is searched in whichever way is the soonest for the node's size, and each way finds the same cut:
sorted along with others (``lanes``), summed along with others (``flags``), or added up by key on its own
(``means``; for three or more classes, ``tallies`` or ``classes``), where ``rarities`` may spare it most rows.
"""

import numpy as np

from sapwood.engine.cart.classes import (
    SUBSET_LEVELS,
    best_subset,
    cut_classes,
    list_levels,
    multiway_classes,
    purity,
    score_levels,
    sort_items,
)
from sapwood.engine.cart.flags import add_flags, cut_flag
from sapwood.engine.cart.keys import describe_keys, read_codes
from sapwood.engine.cart.lanes import best_in_lanes, takes_lane
from sapwood.engine.cart.means import Finding, add_up, cut_means, multiway_means, order_by_mean, rekey, squared_error
from sapwood.engine.cart.networks import LANES
from sapwood.engine.cart.rarities import gather_rare, note_positions
from sapwood.engine.cart.state import GINI, ClassRoom, LaneRoom, LevelRoom, Room, Rules, SumRoom
from sapwood.engine.cart.tallies import cut_tallies, tallies_pay
from sapwood.engine.ranking import rank_keys, rank_scores
from sapwood.engine.scan import TIE, Terms
from sapwood.kernels.compile import Record, i64, inline, u64
from sapwood.kernels.random import draw_below


@inline
def impurity(
    node: Record, k: int, cells: np.ndarray, classes: ClassRoom | None, criterion: int, count_bits: int
) -> float:
    """Return the node's impurity times its weight, in the units of a gain."""
    if classes is not None and k:
        return -purity(classes.totals, k, criterion)
    return squared_error(node, cells, count_bits)


@inline
def best_split(
    node: Record,
    k: int,
    floor: float,
    key: int,
    by_row: np.ndarray,
    rules: Rules,
    terms: Terms,
    room: Room,
    lanes: LaneRoom,
    sums: SumRoom,
    levels: LevelRoom | None,
    classes: ClassRoom | None,
) -> tuple[int, int, bool, Finding]:
    """Return the best column or -1, the run of ``room.keys`` that has its keys, if any is missing, and its cut.

    ``k`` counts the classes in the cells, and is 0 if they hold targets. Constant columns count towards the
    draw, but the search goes on until it has met one that varies. Of equal gains, the first drawn wins.
    """
    rows, cells, runs = room.rows[node.start : node.stop], room.cells[2 * node.start :], room.keys
    n, sources, first, stop = rows.size, room.sources, 0, rules.max_features
    end = node.stop if 2 * node.start < room.rows.size else node.stop - room.rows.size // 2  # in either half
    if levels is not None and levels.flag_sums.size:
        add_flags(rows, cells, k, terms.count_bits, by_row, levels.flag_sums)
    if levels is not None and levels.positions.size:
        note_positions(rows, levels.positions)
    while first < sources.size:
        count, sharing, handicapped = _draw_columns(room, first, stop, key, not rules.textbook, n, k, end)
        draw, chance = room.draw[:count], 0.0
        if levels is not None and handicapped:  # in noise, each further level gains about one variance
            chance = impurity(node, k, cells, classes, rules.criterion, terms.count_bits) / (n - 1) / max(k - 1, 1)
        choice, varied = best_in_lanes(
            node, k, rows, cells, sources, draw, sharing, end, floor, chance, terms, runs[0], lanes, levels, classes
        )
        spare = 1
        for drawn in range(draw.size):
            source, keys = sources[u64(draw[drawn])], runs[u64(spare)]
            if takes_lane(source, n, k, sharing):
                continue
            best = choice[0] - 2 * TIE * abs(choice[0]) if drawn < choice[1] else choice[0]
            bar = max(best, floor)
            if levels is not None and source.flag >= 0:
                varies = 0 < levels.flag_sums[0, u64(source.flag)] < node.h
                varied, source.constant_until = varied | varies, end * (not varies)
                finding = cut_flag(node, k, levels.flag_sums, source.flag, terms, bar, classes)
                if finding[1]:
                    read_codes(source, rows, keys, 1)
                    choice, spare = (finding[0], drawn, False, finding), 1 - spare
                continue
            n_keys, keyed_cells, is_rare = n, cells, n > source.rare_rows
            if levels is not None and is_rare:
                keyed_cells = levels.rare_cells
                n_keys = gather_rare(source, node, rows, cells, levels.positions, keys, keyed_cells)
            else:
                read_codes(source, rows, keys, 1)
            low, high, varies, has_missing = describe_keys(source, keys, n_keys)
            if not varies:
                source.constant_until = end
                continue
            if high - low > 6 * n and not is_rare:  # such a span of keys is cheaper to rank than to scan
                low, high = 1, rank_keys(keys, n, low, high, sums.sorter)
            varied, handicap = True, 0.0
            if levels is not None and source.is_category:
                cost = chance * source.is_handicapped
                finding, handicap = _split_levels(
                    node, k, cells, keys, low, high, best, floor, cost, rules, terms, sums, levels, classes
                )
            elif classes is not None and k:
                finding = _split_classes(node, k, cells, keys, low, high, has_missing, bar, rules, terms, classes)
            else:
                add_up(keyed_cells, keys, n_keys, low, high, sums.histogram)
                finding = cut_means(node, sums.histogram, low, high, sums.running, terms, bar)
                if levels is not None and is_rare and finding[1]:
                    read_codes(source, rows, keys, 1)
            if finding[1]:
                choice, spare = (finding[0] - handicap, drawn, has_missing, finding), 1 - spare
        if varied:
            return draw[choice[1]] if choice[1] >= 0 else -1, 1 - spare, choice[2], choice[3]
        first, stop = stop, stop + 1
    return -1, 0, False, (0.0, 0, False, 0, 0)


@inline
def _draw_columns(
    room: Room, first: int, stop: int, key: int, shuffle: bool, n: int, k: int, end: int
) -> tuple[int, int, int]:
    """Draw these places of the order, and list in ``room.draw`` the columns that no ancestor found constant.

    Return their number, how many lanes they could fill, and whether any has a handicap.
    """
    order, count, sharing, handicapped = room.order, 0, 0, 0
    for place in range(first, stop):
        other = u64(place + draw_below(key, place, order.size - place) if shuffle else place)
        j = order[other]
        order[other], order[u64(place)], room.draw[u64(count)] = order[u64(place)], j, j
        source = room.sources[u64(j)]
        may_vary = source.constant_until < end
        count, sharing = count + may_vary, sharing + (may_vary & takes_lane(source, n, k, LANES))
        handicapped |= may_vary & source.is_handicapped
    return count, min(sharing, LANES), handicapped


@inline
def _split_classes(
    node: Record,
    k: int,
    cells: np.ndarray,
    keys: np.ndarray,
    low: int,
    high: int,
    has_missing: bool,
    floor: float,
    rules: Rules,
    terms: Terms,
    classes: ClassRoom,
) -> Finding:
    n = node.stop - node.start
    if rules.criterion == GINI and not has_missing and tallies_pay(n, k, high - low):
        return cut_tallies(node.h, cells, keys, low, high, k, classes, terms, floor)
    count = sort_items(cells, keys, n, low, high, k, classes)
    return cut_classes(node.h, count, k, classes, rules.criterion, terms, floor)


@inline
def _split_levels(
    node: Record,
    k: int,
    cells: np.ndarray,
    keys: np.ndarray,
    low: int,
    high: int,
    best: float,
    floor: float,
    chance: float,
    rules: Rules,
    terms: Terms,
    sums: SumRoom,
    levels: LevelRoom,
    classes: ClassRoom | None,
) -> tuple[Finding, float]:
    """Search a category, leaving keys that its cut applies to. Also return its handicap against other columns."""
    n, count, top = node.stop - node.start, 0, 0
    if classes is not None and k:
        count = sort_items(cells, keys, n, low, high, k, classes)
        m = list_levels(count, classes, levels)
    else:
        add_up(cells, keys, n, low, high, sums.histogram)
        m, top = order_by_mean(sums, levels, low, high, terms.count_bits)
    handicap = chance * (m - 2)
    floor = max(floor, best + handicap)
    if rules.multiway:
        if classes is not None and k:
            gain = multiway_classes(count, k, classes, rules.criterion, terms)
        else:
            gain = multiway_means(node, sums.histogram, levels.present[:m], terms)
        return (gain, i64(gain > floor * (1 + TIE)), False, 0, 0), handicap
    if classes is not None and k:
        if not (rules.textbook and rules.n_classes > 2 and m <= SUBSET_LEVELS):
            score_levels(count, m, k, classes, levels, terms.count_bits)
            top = rank_scores(levels.score, m, levels.rank, sums.sorter)
            rekey(keys, n, levels, m)
            count = sort_items(cells, keys, n, 1, top, k, classes)
            return cut_classes(node.h, count, k, classes, rules.criterion, terms, floor), handicap
        finding = best_subset(node.h, count, m, k, classes, levels, rules.criterion, terms, floor)
    else:
        finding = cut_means(node, levels.ordered, 1, top, sums.running, terms, floor)
    if finding[1]:
        rekey(keys, n, levels, m)
    return finding, handicap
