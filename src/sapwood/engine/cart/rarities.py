"""Searching columns that nearly always hold one *usual* code, as those of a sparse matrix do.

Such a column lists its other rows. A large node looks those up among its own, and the usual code gets what is left of
the node. So the search takes time by the length of the list, however many rows the node has.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.codes import Codes
from sapwood.kernels.compile import Record, i64, inline, u64
from sapwood.kernels.machine import peek

_LEAST_ROWS, _LEAST_COLUMNS = 1000, 32  # a smaller table is spared the look for them, and compiling their code
_ROWS_AN_ENTRY, _ROWS_A_FLAG = 16, 64  # at least, in a column that is listed; one of two values has a quick way too


class Rarities(NamedTuple):
    columns: np.ndarray  # those that are listed
    usual: np.ndarray  # their codes
    starts: np.ndarray  # of their entries, and the end
    entries: np.ndarray  # a row and its code


NO_RARITIES = Rarities(np.empty(0, np.int64), np.empty(0, np.int64), np.zeros(1, np.int64), np.empty((0, 2), np.uint32))


def list_rarities(codes: Codes) -> Rarities:
    n, columns = codes.n_rows, codes.columns
    if n < _LEAST_ROWS or columns.size < _LEAST_COLUMNS:
        return NO_RARITIES
    spread = np.arange(16) * (n // 16)
    low_bytes = np.sort(codes.data[columns["start"][:, None] + columns["width"][:, None] * spread])
    likely = ((low_bytes[:, 3] == low_bytes[:, 12]) & (columns["is_category"] == 0)).nonzero()[0]
    found = []
    for j in likely if likely.size >= _LEAST_COLUMNS else ():
        column = codes.data[columns["start"][j] :][: n * columns["width"][j]].view(f"u{columns['width'][j]}")
        usual = np.sort(column[spread])[8]
        is_rare = column != usual
        if np.count_nonzero(is_rare) * (_ROWS_A_FLAG if columns["n_bins"][j] == 2 else _ROWS_AN_ENTRY) <= n:
            rows = is_rare.nonzero()[0]
            found.append((j, usual, np.array([rows, column[rows]], np.uint32).T))
    if len(found) < _LEAST_COLUMNS:
        return NO_RARITIES
    listed, usuals, lists = zip(*found, strict=True)
    starts, entries = np.cumsum([0, *map(len, lists)]), np.ascontiguousarray(np.concatenate(lists))
    return Rarities(np.array(listed, np.int64), np.array(usuals, np.int64), starts, entries)


@inline
def note_positions(rows: np.ndarray, positions: np.ndarray) -> None:
    """Other rows keep stale positions, at which ``rows`` holds another row or has ended."""
    for i in range(rows.size):
        positions[rows[i]] = i


@inline
def gather_rare(
    source: Record,
    node: Record,
    rows: np.ndarray,
    cells: np.ndarray,
    positions: np.ndarray,
    keys: np.ndarray,
    out: np.ndarray,
) -> int:
    """Write a key and a cell for all the node's usual rows together, then for each other row. Return their number."""
    count, g, h = 1, node.g, node.h
    for entry in range(source.entries, source.entries + 8 * source.n_entries, 8):
        row = peek(entry, np.uint32)
        at = min(i64(positions[row]), rows.size - 1)
        is_here, own_g, own_h = i64(rows[u64(at)] == row), cells[u64(2 * at)], cells[u64(2 * at + 1)]
        keys[u64(count)], out[u64(2 * count)], out[u64(2 * count + 1)] = peek(entry + 4, np.uint32), own_g, own_h
        count, g, h = count + is_here, g - is_here * own_g, h - is_here * own_h
    keys[0], out[0], out[1] = source.usual, g, h
    return count
