"""A node's keys: reading them from a column, and moving rows by them."""

import numpy as np

from sapwood.data.codes import Codes
from sapwood.engine.cart.state import Room
from sapwood.kernels.compile import i64, inline, routine, u32, u64
from sapwood.kernels.machine import address_of, peek, select, trailing_zeros
from sapwood.kernels.simd import bits, largest, load, maximum, minimum, smallest, splat, store, where

_NO_KEY = 2**32 - 1


@inline
def code_at(address: int, width: int, row: int) -> int:
    if width == 1:
        return i64(peek(address + row, np.uint8))
    if width == 2:
        return i64(peek(address + 2 * row, np.uint16))
    return i64(peek(address + 4 * row, np.uint32))


@inline
def gather_keys(address: int, width: int, rows: np.ndarray, keys: np.ndarray) -> tuple[int, int, bool]:
    """Read the rows' codes. Return the least and greatest that are not missing, and whether any is."""
    n = rows.size
    if width == 1:
        for i in range(n):
            keys[i] = peek(address + rows[i], np.uint8)
    else:
        for i in range(n):
            keys[i] = code_at(address, width, i64(rows[i]))
    store(keys, n, splat(keys[0], 16))
    lowest = highest = load(keys, 0, 16)
    below = lowest - 1  # the missing wrap round to the top
    for i in range(16, n, 16):
        key = load(keys, i, 16)
        lowest, highest, below = minimum(lowest, key), maximum(highest, key), minimum(below, key - 1)
    least, above, most = i64(smallest(lowest)), i64(smallest(below)), i64(largest(highest))
    return min(above + 1, most + 1), most, least == 0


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


@inline
def point_at_table(codes: Codes, address: np.ndarray) -> None:
    for j in range(address.size):
        address[j] = address_of(codes.data) + codes.columns[j].start


@routine
def move_to_block(codes: Codes, room: Room, rows: np.ndarray) -> None:
    """Copy these rows into the block, and number them on from the table's last row."""
    n, used = rows.size, 0
    for j in range(room.address.size):
        width, address, block = codes.columns[j].width, room.address[j], room.block[used:]
        if width == 1:
            for i in range(n):
                block[i] = peek(address + rows[i], np.uint8)
        else:
            for byte in range(width):
                for i in range(n):
                    block[u64(i * width + byte)] = peek(address + rows[i] * width + byte, np.uint8)
        room.address[j] = address_of(block) - codes.n_rows * width
        used += n * width
    for i in range(n):
        row, place = rows[i], u32(codes.n_rows + i)
        room.y[place], room.weight[place], room.draws[place] = room.y[row], room.weight[row], room.draws[row]
        room.origin[place], rows[i] = row, place
