"""Writing the deep grower's leaves and splits as nodes."""

import numpy as np

from sapwood.data.bins import midpoint
from sapwood.data.codes import Codes
from sapwood.engine.cart.keys import code_at, rows_beside
from sapwood.engine.cart.state import ClassRoom, LevelRoom
from sapwood.engine.ranking import Sorter, rank_keys
from sapwood.kernels.compile import Record, i64, inline, routine, u32
from sapwood.model.nodes import FLAG_BITS, LEAF, MASK, MASK_LEVELS, POOLED


@inline
def mean_leaf(out: Record, rows: np.ndarray, y: np.ndarray, weight: np.ndarray, draws: np.ndarray) -> None:
    """Write the rows' mean, measured from the first so that equal targets give exactly their value."""
    first = y[rows[0]] if rows.size else 0.0
    summed = total = 0.0
    for row in rows:
        summed += draws[row] * weight[row] * (y[row] - first)
        total += draws[row] * weight[row]
    out.cut, out.test, out.child = first + (summed / total if summed else 0.0), LEAF, 0


@routine
def shares_leaf(out: Record, k: int, classes: ClassRoom, pool: np.ndarray, at: int) -> int:
    """Write the shares of the ``k`` classes just counted, and return the end of the pool."""
    if k == 1:
        out.cut, out.test, out.child = 1.0, LEAF | classes.present[0] << FLAG_BITS, 0
        return at
    total = 0.0
    for c in range(k):
        total += classes.totals[c]
    out.cut, out.test, out.child = at, LEAF | POOLED, 0
    pool[at] = k
    for c in range(k):
        pool[at + 1 + 2 * c], pool[at + 2 + 2 * c] = classes.present[c], classes.totals[c] / total
    return at + 1 + 2 * k


@inline
def numeric_cut(codes: Codes, j: int, source: Record, rows: np.ndarray, keys: np.ndarray, cut: int) -> float:
    """Return the midpoint of the node's values on either side of a cut or, for bins, the edge in that gap."""
    column = codes.columns[j]
    before, after = rows_beside(keys, rows.size, cut)
    below, above = code_at(source, rows.size, rows[before]), code_at(source, rows.size, rows[after])
    if below == 0:
        return -np.inf
    if column.is_exact:
        return midpoint(codes.low[column.first + below - 1], codes.low[column.first + above - 1])
    return codes.edges[column.first + (below + above - 1) // 2]


@inline
def level_split(
    out: Record,
    column: Record,
    source: Record,
    rows: np.ndarray,
    keys: np.ndarray,
    cut: int,
    missing_left: bool,
    both_sides: bool,
    sorter: Sorter,
    levels: LevelRoom,
    pool: np.ndarray,
    at: int,
) -> tuple[bool, int]:
    """Write the levels that go against the missing values. Return the way of those, and the end of the pool.

    ``missing_left`` is their way in case the node has none.
    """
    side, m = levels.side, 0
    for i in range(rows.size):
        code = u32(code_at(source, rows.size, rows[i]))
        levels.present[m] = code
        m += side[code] == 0
        side[code] = 1 if keys[i] < cut else 2
    missing_left = side[0] == 1 if side[0] else missing_left
    against = 2 if missing_left else 1
    if column.n_bins <= MASK_LEVELS and not both_sides:
        mask = 0
        for code in levels.present[:m]:
            mask |= i64(side[code] == against) << code
        out.cut, out.test = mask >> 1, MASK
    else:
        for i in range(m):
            levels.rank[i] = levels.present[i]
        rank_keys(levels.rank, m, 1, column.n_bins, sorter)
        for i in range(m + 1):
            levels.by_key[i] = 0
        for i in range(m):
            levels.by_key[levels.rank[i]] = levels.present[i]
        out.cut, out.test = at, POOLED
        for wanted in (against, 3 - against if both_sides else 0):
            count = 0
            for code in levels.by_key[: m + 1]:
                pool[at + 1 + count] = code - 1.0
                count += (code > 0) & (side[code] == wanted)
            pool[at] = count
            at += 1 + count
    for code in levels.present[:m]:
        side[code] = 0
    return missing_left, at
