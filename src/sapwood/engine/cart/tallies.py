"""The best Gini cut from a table of classes by keys, a vector of cuts at a time.

Where a column has few keys and none is missing, this beats moving the items of ``classes`` one by one.
"""

import numpy as np

from sapwood.engine.cart.means import Finding
from sapwood.engine.cart.state import TABLE_CELLS, ClassRoom
from sapwood.engine.scan import TIE, Terms, run_up_lanes, weights_of
from sapwood.kernels.compile import i64, inline, u64
from sapwood.kernels.lookup import WIDTH
from sapwood.kernels.machine import trailing_zeros
from sapwood.kernels.simd import bits, largest, load, maximum, splat, store, where


@inline
def tallies_pay(n: int, k: int, span: int) -> bool:
    """Return whether the table fits, and is small enough beside the node's ``n`` rows."""
    return (span + 8) * (k + 1) <= TABLE_CELLS and span * (k + 2) <= 12 * n + 200


@inline
def cut_tallies(
    node_h: int,
    cells: np.ndarray,
    keys: np.ndarray,
    low: int,
    high: int,
    k: int,
    classes: ClassRoom,
    terms: Terms,
    floor: float,
) -> Finding:
    """The table gets a row of running sums for each class, and then one for them all."""
    table, totals, scores = classes.table, classes.totals, classes.sums
    count_mask, width = (1 << terms.count_bits) - 1, (high - low + WIDTH) // WIDTH * WIDTH
    n, weight = node_h & count_mask, float(node_h >> terms.count_bits)
    zero, top = splat(i64(0), WIDTH), splat(0.0, WIDTH)
    for at in range(0, k * width, WIDTH):
        store(table, at, zero)
    for i in range(n):
        table[u64(cells[2 * i] * width + keys[i] - low)] += cells[2 * i + 1]
    for key in range(0, width, WIDTH):
        h, squares = zero, splat(0.0, WIDTH)
        for c in range(k):
            at = c * width + key
            sums = run_up_lanes(load(table, at, WIDTH), 1) + (table[u64(at - 1)] if key else 0)
            store(table, at, sums)
            h += sums
        a = weights_of(h, terms.count_bits)
        for c in range(k):
            d = weights_of(load(table, c * width + key, WIDTH), terms.count_bits) * weight - a * totals[c]
            squares += d * d
        valid = (h & count_mask >= terms.min_rows) & (h & count_mask <= n - terms.min_rows)
        score = where(valid, squares / (a * (weight - a)), 0.0)
        store(table, k * width + key, h)
        store(scores, key, score)
        top = maximum(score, top)
    best, key = largest(top), 0
    if not best > floor * weight * (1 + TIE):
        return 0.0, 0, False, 0, 0
    while not bits(load(scores, key, WIDTH) >= best * (1 - TIE)):
        key += WIDTH
    key += trailing_zeros(bits(load(scores, key, WIDTH) >= best * (1 - TIE)))
    return best / weight, low + key + 1, False, 0, table[k * width + key]
