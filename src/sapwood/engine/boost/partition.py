"""Moving a shard's rows between leaves.

A split passes over every row's leaf number, 64 at a time, and lists the rows of its smaller child as it goes. Up to
256 leaves that is quicker than moving each leaf's rows about in a list, and the lists come out in rising order.
"""

import numpy as np

from sapwood.kernels.compile import Record, i64, inline, routine
from sapwood.kernels.machine import address_of, peek
from sapwood.kernels.masks import append_rows, members
from sapwood.kernels.simd import bits, load, splat, store, where


@inline
def _used_from(used: np.ndarray, row: int) -> int:
    return peek(address_of(used) + (row >> 3), np.int64)


@inline
def list_root(used: np.ndarray, leaves: np.ndarray, shard: tuple[int, int], rows: np.ndarray) -> int:
    """Put every row in leaf 0, and list it."""
    for row in range(shard[0], shard[1], 64):
        store(leaves, row, splat(leaves.dtype.type(0), 64))
    return list_leaf(0, used, leaves, shard, rows)


@routine
def list_leaf(leaf: int, used: np.ndarray, leaves: np.ndarray, shard: tuple[int, int], rows: np.ndarray) -> int:
    """List a leaf's rows that the tree learns from, and count them."""
    n = 0
    for row in range(shard[0], shard[1], 64):
        n = append_rows(rows, n, row, bits(load(leaves, row, 64) == leaf) & _used_from(used, row))
    return n


@routine
def split_leaf(
    split: Record,
    is_category: bool,
    codes: np.ndarray,
    move: tuple[int, int, bool],
    used: np.ndarray,
    leaves: np.ndarray,
    shard: tuple[int, int],
    rows: np.ndarray,
) -> int:
    """Move the rows that go right from leaf ``source`` to ``target``. List one child's used rows, and count them."""
    source, target, list_left = move
    n, flip, flags = 0, -i64(list_left), split.levels
    low = split.cut
    span = 0 if is_category else 256 - split.missing_left - low  # codes wrap round from 255 to the missing
    for row in range(shard[0], shard[1], 64):
        leaf, code = load(leaves, row, 64), load(codes, row, 64)
        here = leaf == source
        goes = where(members(code, flags), splat(np.uint8(0), 64), 255) if is_category else code - low
        right = here & (goes <= span)
        store(leaves, row, where(right, target, leaf))
        n = append_rows(rows, n, row, (bits(right) ^ bits(here) & flip) & _used_from(used, row))
    return n
