"""Splitting by the impurity of any number of classes.

Here a cell's first integer is its row's class, numbered among the classes at the node. *Purity* is impurity
times weight, negated, up to terms that cancel: a gain is the children's purity less the parent's. Entropy is
on the scale of R's deviance.
"""

import math

import numpy as np

from sapwood.engine.cart.means import Finding
from sapwood.engine.cart.state import ENTROPY, ERROR, GINI, TABLE_CELLS, ClassRoom, LevelRoom
from sapwood.engine.scan import TIE, Terms
from sapwood.kernels.compile import i64, inline, routine, u32, u64

SUBSET_LEVELS = 12  # up to here, a single tree tries every subset
_POWER_STEPS = 3


@routine
def count_classes(rows: np.ndarray, cells: np.ndarray, y: np.ndarray, classes: ClassRoom, count_bits: int) -> int:
    """Number the classes of these rows, total their weights, and return how many there are."""
    k, by_class = 0, classes.by_class
    for i in range(rows.size):
        label = u64(i64(y[rows[i]]))
        cells[2 * i] = classes.present[u64(k)] = label
        k += by_class[label] == 0
        by_class[label] += cells[2 * i + 1]
    for c in range(k):
        label = u64(classes.present[c])
        classes.position[label], classes.totals[c], by_class[label] = c, by_class[label] >> count_bits, 0
    for i in range(rows.size):
        cells[2 * i] = classes.position[u64(cells[2 * i])]
    return k


@inline
def _x_log_x(x: float) -> float:
    return x * math.log(x) if x > 0 else 0.0


@routine
def purity(weights: np.ndarray, k: int, criterion: int) -> float:
    total = summed = 0.0
    for c in range(k):
        total += weights[c]
        if criterion == ERROR:
            summed = max(summed, weights[c])
        else:
            summed += weights[c] * weights[c] if criterion == GINI else _x_log_x(weights[c])
    if criterion == ENTROPY:
        return 2 * (summed - _x_log_x(total))
    return (summed / total if criterion == GINI else summed) - total


@routine
def sort_items(cells: np.ndarray, keys: np.ndarray, n: int, low: int, high: int, k: int, classes: ClassRoom) -> int:
    """Fill ``classes.items`` in the order of the keys, missing first, and return their number."""
    items, slots = classes.items, high - low + 2
    if slots * k <= min(n, TABLE_CELLS):  # many rows share a key and a class: add them up first
        table, count = classes.table, 0
        for at in range(slots * k):
            table[at] = 0
        for i in range(n):
            table[u64(max(i64(keys[i]) - low + 1, 0) * k + cells[2 * i])] += cells[2 * i + 1]
        for slot in range(slots):
            key = slot + low - 1 if slot else 0
            for c in range(k):
                h = table[u64(slot * k + c)]
                items[u64(2 * count)], items[u64(2 * count + 1)] = key << 32 | c, h
                count += h != 0
        return count
    starts = classes.sums.view(np.int64)
    for slot in range(slots):
        starts[slot] = 0
    for i in range(n):
        starts[u64(max(i64(keys[i]) - low + 1, 0))] += 2
    before = 0
    for slot in range(slots):
        before, starts[slot] = before + starts[slot], before
    for i in range(n):
        key = i64(keys[i])
        bucket = u64(max(key - low + 1, 0))
        at = starts[bucket]
        starts[bucket] = at + 2
        items[u64(at)], items[u64(at + 1)] = key << 32 | cells[2 * i], cells[2 * i + 1]
    return n


@routine
def cut_classes(
    node_h: int, count: int, k: int, classes: ClassRoom, criterion: int, terms: Terms, floor: float
) -> Finding:
    """Find the best cut of the items. Gini impurity gets its own copy of the loop, without the others' branches."""
    if criterion == GINI:
        return _cut_classes(node_h, count, k, classes, GINI, terms, floor)
    return _cut_classes(node_h, count, k, classes, criterion, terms, floor)


@inline
def _cut_classes(
    node_h: int, count: int, k: int, classes: ClassRoom, criterion: int, terms: Terms, floor: float
) -> Finding:
    """Moving an item to the left changes one class's term of the purity."""
    items, left, right = classes.items, classes.left, classes.right
    count_mask, weight = (1 << terms.count_bits) - 1, float(node_h >> terms.count_bits)
    most_rows = (node_h & count_mask) - terms.min_rows
    parent = purity(classes.totals, k, criterion)
    n_missing = 0
    while items[2 * n_missing] >> 32 == 0:
        n_missing += 1
    best, cut, best_left, best_h = max(floor, -1e-12 * parent), 0, False, 0
    for missing_left in range(2 if n_missing else 1):
        left_sum = right_sum = 0.0
        for c in range(k):
            left[c], right[c] = 0.0, classes.totals[c]
            right_sum += right[c] * right[c] if criterion == GINI else _x_log_x(right[c])
        h, bar = 0, best * (1 + TIE) + parent
        for i in range(0 if missing_left else n_missing, count - 1):
            item, following = items[u64(2 * i)], items[u64(2 * i + 2)]
            c, w = u32(item), float(items[u64(2 * i + 1)] >> terms.count_bits)
            if criterion == GINI:
                left_sum += w * (2 * left[c] + w)
                right_sum -= w * (2 * right[c] - w)
            elif criterion == ENTROPY:
                left_sum += _x_log_x(left[c] + w) - _x_log_x(left[c])
                right_sum += _x_log_x(right[c] - w) - _x_log_x(right[c])
            left[c] += w
            right[c] -= w
            h += items[u64(2 * i + 1)]
            a = float(h >> terms.count_bits)
            valid = (item >> 32 != following >> 32) & (terms.min_rows <= h & count_mask) & (h & count_mask <= most_rows)
            if criterion == GINI:
                children = left_sum / a + right_sum / (weight - a) - weight
            elif not valid:
                continue
            elif criterion == ENTROPY:
                children = 2 * (left_sum + right_sum - _x_log_x(a) - _x_log_x(weight - a))
            else:
                children = purity(left, k, criterion) + purity(right, k, criterion)
            if (children if valid else -np.inf) > bar:
                best, cut, best_left, best_h = children - parent, following >> 32, missing_left == 1, h
                bar = best * (1 + TIE) + parent
    return best, cut, best_left, 0, best_h


@routine
def list_levels(count: int, classes: ClassRoom, levels: LevelRoom) -> int:
    """Write the items' distinct keys in ``levels.present`` and their positions in ``by_key``, missing last."""
    m, last = 0, 0
    for i in range(count):
        key = classes.items[2 * i] >> 32
        levels.present[m] = key
        m += key != last
        last = key
    if classes.items[0] >> 32 == 0:
        levels.present[m] = 0
        m += 1
    for i in range(m):
        levels.by_key[levels.present[i]] = i
    return m


@routine
def score_levels(count: int, m: int, k: int, classes: ClassRoom, levels: LevelRoom, count_bits: int) -> None:
    """Score the levels along the first principal component of their class shares (Coppersmith et al., 1999).

    With two classes that is the share of the later one, which gives the best subset.
    """
    items, direction, weights = classes.items, classes.left, classes.sums
    for c in range(k):
        direction[c] = math.sqrt(classes.present[c] + 1.0)
    for _ in range(1 if k == 2 else _POWER_STEPS):
        for i in range(m):
            levels.score[i] = weights[i] = 0.0
        summed = weight = 0.0
        for i in range(count):
            level, w = levels.by_key[items[2 * i] >> 32], items[2 * i + 1] >> count_bits
            levels.score[level] += w * direction[u32(items[2 * i])]
            weights[level] += w
        for i in range(m):
            summed, weight = summed + levels.score[i], weight + weights[i]
            levels.score[i] = levels.score[i] / weights[i] if m > 2 else i
        for c in range(k):
            direction[c] = 0.0
        for i in range(count):
            offset = levels.score[levels.by_key[items[2 * i] >> 32]] - summed / weight
            direction[u32(items[2 * i])] += (items[2 * i + 1] >> count_bits) / weight * offset


@routine
def best_subset(
    node_h: int,
    count: int,
    m: int,
    k: int,
    classes: ClassRoom,
    levels: LevelRoom,
    criterion: int,
    terms: Terms,
    floor: float,
) -> Finding:
    """Try every subset that holds the first level, in R's order, and rank the best one's levels 1 and the rest 2."""
    table, items, count_mask = classes.table, classes.items, (1 << terms.count_bits) - 1
    for at in range((m + 1) * k):
        table[at] = 0
    for i in range(count):
        table[levels.by_key[items[2 * i] >> 32] * k + u32(items[2 * i])] += items[2 * i + 1]
    chosen, parent = table[m * k :], purity(classes.totals, k, criterion)
    best, best_set, best_h, before = max(floor, -1e-12 * parent), 0, 0, 0
    for subset in range(1, (1 << m) - 1, 2):
        level = 0
        while (subset ^ before) >> level:
            sign = (subset >> level & 1) - (before >> level & 1)
            for c in range(k):
                chosen[c] += sign * table[level * k + c]
            level += 1
        before, h = subset, 0
        for c in range(k):
            h += chosen[c]
            classes.left[c] = chosen[c] >> terms.count_bits
            classes.right[c] = classes.totals[c] - classes.left[c]
        if terms.min_rows <= h & count_mask <= (node_h & count_mask) - terms.min_rows:
            gain = purity(classes.left, k, criterion) + purity(classes.right, k, criterion) - parent
            if gain > best * (1 + TIE):
                best, best_set, best_h = gain, subset, h
    for level in range(m):
        levels.rank[level] = 2 - (best_set >> level & 1)
    return best, 2 if best_set else 0, False, 0, best_h


@routine
def multiway_classes(count: int, k: int, classes: ClassRoom, criterion: int, terms: Terms) -> float:
    """Return the gain of a child for each key, or 0 if one would be too small."""
    items, i = classes.items, 0
    gain = -(1 - 1e-12) * purity(classes.totals, k, criterion)
    while i < count:
        key, h = items[2 * i] >> 32, 0
        for c in range(k):
            classes.left[c] = 0.0
        while i < count and items[2 * i] >> 32 == key:
            classes.left[u32(items[2 * i])] += items[2 * i + 1] >> terms.count_bits
            h += items[2 * i + 1]
            i += 1
        if h & ((1 << terms.count_bits) - 1) < terms.min_rows:
            return 0.0
        gain += purity(classes.left, k, criterion)
    return gain
