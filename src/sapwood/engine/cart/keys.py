"""A node's keys: reading them from a column, and moving rows by them."""

import numpy as np

from sapwood.engine.cart.state import Room
from sapwood.kernels.compile import Record, i64, inline, u32, u64
from sapwood.kernels.machine import count_ones, peek, select, trailing_zeros
from sapwood.kernels.simd import bits, largest, load, maximum, minimum, smallest, splat, store, where

_NO_KEY = 2**32 - 1


@inline
def code_at(source: Record, n: int, row: int) -> int:
    """Return a column's code for a row of a node of ``n``."""
    address, step = _place(source, n)
    return _peek_code(address + step * row, source.width)


@inline
def read_codes(source: Record, rows: np.ndarray, out: np.ndarray, stride: int) -> tuple[bool, bool]:
    """Write the rows' codes ``stride`` apart. Return whether they vary enough to part, and whether any is missing."""
    address, step = _place(source, rows.size)
    if source.width == 1:  # a loop for each width, as LLVM would leave the test inside
        others, has_missing = _read_codes(address, step, 1, rows, out, stride)
    elif source.width == 2:
        others, has_missing = _read_codes(address, step, 2, rows, out, stride)
    else:
        others, has_missing = _read_codes(address, step, 4, rows, out, stride)
    return others >= source.fewest_others, has_missing


@inline
def _read_codes(
    address: int, step: int, width: int, rows: np.ndarray, out: np.ndarray, stride: int
) -> tuple[int, bool]:
    """Return how many codes differ from the first, and whether any is missing."""
    first, others, below = _peek_code(address + step * rows[0], width), 0, 0
    for i in range(rows.size):
        code = _peek_code(address + step * rows[i], width)
        out[u64(stride * i)] = code
        others, below = others + (code != first), below | code - 1
    return others, below < 0


@inline
def _place(source: Record, n: int) -> tuple[int, int]:
    """Return the address of a column's first code, and the bytes between its codes."""
    return (source.by_row, source.row_bytes) if n <= source.sparse_rows else (source.by_column, source.width)


@inline
def _peek_code(address: int, width: int) -> int:
    if width == 1:
        return i64(peek(address, np.uint8))
    return i64(peek(address, np.uint16)) if width == 2 else i64(peek(address, np.uint32))


@inline
def describe_keys(source: Record, keys: np.ndarray, n: int) -> tuple[int, int, bool, bool]:
    """Return the least and greatest keys that are not missing, and what ``read_codes`` does, but sooner."""
    first = splat(keys[0], 16)
    store(keys, n, first)
    lowest, highest, below, others = first, first, first - 1, 0  # the missing wrap round to the top
    for i in range(0, n, 16):
        key = load(keys, i, 16)
        lowest, highest, below = minimum(lowest, key), maximum(highest, key), minimum(below, key - 1)
        others += count_ones(bits(key != first))
    least, above, most = i64(smallest(lowest)), i64(smallest(below)), i64(largest(highest))
    return min(above + 1, most + 1), most, others >= source.fewest_others, least == 0


@inline
def rows_beside(keys: np.ndarray, n: int, cut: int) -> tuple[int, int]:
    """Return the positions of the greatest key below ``cut`` and of the least one from it on."""
    store(keys, n, splat(keys[0], 16))
    below, above = splat(u32(0), 16), splat(u32(_NO_KEY), 16)
    for i in range(0, n, 16):
        key = load(keys, i, 16)
        below = maximum(below, where(key < cut, key, 0))
        above = minimum(above, where(key < cut, _NO_KEY, key))
    return _position(keys, largest(below)), _position(keys, smallest(above))


@inline
def _position(keys: np.ndarray, key: int) -> int:
    i = 0
    while not bits(load(keys, i, 16) == key):
        i += 16
    return i + trailing_zeros(bits(load(keys, i, 16) == key))


@inline
def partition(room: Room, start: int, n: int, keys: np.ndarray, cut: int, missing_left: bool, n_left: int) -> int:
    """Copy a node into the other half, rows with a key below ``cut`` first, and return where it now starts."""
    half = room.rows.size // 2
    moved = start + half if start < half else start - half
    left, right = moved, moved + n_left
    shift = 0 if missing_left else 1  # the missing wrap round to the top
    limit = u32(cut - shift)
    for i in range(n):
        goes_left = u32(keys[i] - shift) < limit
        place = select(goes_left, left, right)
        room.rows[u64(place)] = room.rows[u64(start + i)]
        store(room.cells, 2 * place, load(room.cells, 2 * (start + i), 2))
        left += goes_left
        right += 1 - goes_left
    return moved
