"""The best split of one node, among a draw of the columns."""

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
from sapwood.engine.cart.keys import gather_keys
from sapwood.engine.cart.means import Finding, add_up, cut_means, multiway_means, order_by_mean, rekey, squared_error
from sapwood.engine.cart.state import ClassRoom, LevelRoom, Room, Rules, Sample
from sapwood.engine.ranking import FEW, rank_keys, rank_scores
from sapwood.engine.scan import TIE, Terms
from sapwood.kernels.compile import Record, i64, inline, routine
from sapwood.kernels.random import draw_below

_CHANCE = 1.0  # variances of gain that each further level finds in noise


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
    sample: Sample,
    rules: Rules,
    room: Room,
    levels: LevelRoom | None,
    classes: ClassRoom | None,
) -> tuple[int, int, bool, Finding]:
    """Return the best column or -1, the run of ``room.keys`` that has its keys, if any is missing, and its cut.

    ``k`` counts the classes in the cells, and is 0 if they hold targets. Constant columns count towards the
    draw, but the search goes on until it has met one that varies.
    """
    n, p = node.stop - node.start, room.order.size
    rows, cells = room.rows[node.start : node.stop], room.cells[2 * node.start :]
    terms = Terms(sample.count_bits, rules.min_leaf, -1.0, 0.0, False, 0, -np.inf, np.inf)
    widest = n + n * n // 24 if n <= FEW else 6 * n  # a longer span of keys is cheaper to rank than to scan
    best, best_column, best_missing, best_finding = -np.inf, -1, False, (0.0, 0, False, 0, 0)
    spare, varied, variance = 0, False, -1.0
    for drawn in range(p):
        if drawn >= rules.max_features and varied:
            break
        if rules.max_features < p or not rules.textbook:
            other = drawn + draw_below(key, drawn, p - drawn)
            room.order[drawn], room.order[other] = room.order[other], room.order[drawn]
        j = room.order[drawn]
        column, keys = sample.codes.columns[j], room.keys[spare]
        low, high, has_missing = gather_keys(room.address[j], column.width, rows, keys)
        if high - low + has_missing <= 0:
            continue
        varied = True
        if high - low > widest:
            low, high = 1, rank_keys(keys, n, low, high, room.sorter)
        handicap = 0.0
        if levels is not None and column.is_category:
            chance = 0.0
            if column.n_bins > rules.free_levels:
                if variance < 0:
                    variance = impurity(node, k, cells, classes, rules.criterion, sample.count_bits) / (n - 1)
                chance = _CHANCE * variance / max(k - 1, 1)
            finding, handicap = _split_levels(
                node, k, low, high, keys, best, floor, chance, rules, terms, room, levels, classes
            )
        elif classes is not None and k:
            count = sort_items(cells, keys, n, low, high, k, classes)
            finding = cut_classes(node.h, count, k, classes, rules.criterion, terms, max(best, floor))
        else:
            add_up(cells, keys, n, low, high, room.histogram)
            finding = cut_means(node, room.histogram, low, high, room.running, terms, max(best, floor))
        if finding[1]:
            best, best_column, best_missing, best_finding = finding[0] - handicap, j, has_missing, finding
            spare = 1 - spare
    return best_column, 1 - spare, best_missing, best_finding


@routine
def _split_levels(
    node: Record,
    k: int,
    low: int,
    high: int,
    keys: np.ndarray,
    best: float,
    floor: float,
    chance: float,
    rules: Rules,
    terms: Terms,
    room: Room,
    levels: LevelRoom,
    classes: ClassRoom | None,
) -> tuple[Finding, float]:
    """Search a category, leaving keys that its cut applies to. Also return its handicap against other columns."""
    n, cells = node.stop - node.start, room.cells[2 * node.start :]
    count = top = 0
    if classes is not None and k:
        count = sort_items(cells, keys, n, low, high, k, classes)
        m = list_levels(count, classes, levels)
    else:
        add_up(cells, keys, n, low, high, room.histogram)
        m, top = order_by_mean(room, levels, low, high, terms.count_bits)
    handicap = chance * (m - 2)
    floor = max(floor, best + handicap)
    if rules.multiway:
        if classes is not None and k:
            gain = multiway_classes(count, k, classes, rules.criterion, terms)
        else:
            gain = multiway_means(node, room.histogram, levels.present[:m], terms)
        return (gain, i64(gain > floor * (1 + TIE)), False, 0, 0), handicap
    if classes is not None and k:
        if not (rules.textbook and rules.n_classes > 2 and m <= SUBSET_LEVELS):
            score_levels(count, m, k, classes, levels, terms.count_bits)
            top = rank_scores(levels.score, m, levels.rank, room.sorter)
            rekey(keys, n, levels, m)
            count = sort_items(cells, keys, n, 1, top, k, classes)
            return cut_classes(node.h, count, k, classes, rules.criterion, terms, floor), handicap
        finding = best_subset(node.h, count, m, k, classes, levels, rules.criterion, terms, floor)
    else:
        finding = cut_means(node, levels.ordered, 1, top, room.running, terms, floor)
    if finding[1]:
        rekey(keys, n, levels, m)
    return finding, handicap
