"""Sets of 64 rows, as the bits of an int64."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from sapwood.kernels.compile import inline, u64
from sapwood.kernels.lookup import COMPRESSES_BYTES, gather
from sapwood.kernels.machine import call, count_ones, trailing_zeros
from sapwood.kernels.simd import Vector, load, resize, shuffler, store, where

_FIRST, _SECOND, _THIRD, _FOURTH = (shuffler(*range(first, first + 16)) for first in range(0, 64, 16))
_POWERS = np.array([1 << k % 8 for k in range(16)], np.uint8)
# For each mask of eight lanes, their numbers with the chosen ones first.
CHOSEN_FIRST = np.argsort(~np.arange(256)[:, None] >> np.arange(8) & 1, kind="stable").astype(np.uint32)


@intrinsic
def _places(typing: Any, mask: Any) -> Any:
    """Return the positions of the set bits, in the first of 64 bytes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        every = ir.Constant(ir.VectorType(ir.IntType(8), 64), list(range(64)))
        chosen = builder.bitcast(args[0], ir.VectorType(ir.IntType(1), 64))
        return call(builder, "llvm.experimental.vector.compress.v64i8", every.type, every, chosen, every)

    return Vector(types.uint8, 64)(types.int64), build


@inline
def append_rows(rows: np.ndarray, n: int, first: int, mask: int) -> int:
    """Write the set's rows, counted from ``first``, to ``rows[n:]`` and return the new end. Overwrites 64 at most."""
    count = count_ones(mask)
    if COMPRESSES_BYTES:
        places = _places(mask)
        store(rows, n, resize(_FIRST(places, places), np.uint32) + first)
        if count > 16:
            store(rows, n + 16, resize(_SECOND(places, places), np.uint32) + first)
            store(rows, n + 32, resize(_THIRD(places, places), np.uint32) + first)
            store(rows, n + 48, resize(_FOURTH(places, places), np.uint32) + first)
    elif count <= 16:  # four at a time, so that the loop's end is easier to foresee
        at, mask = n + 4, _append_four(rows, n, first, mask)
        while mask:
            at, mask = at + 4, _append_four(rows, at, first, mask)
    else:
        at = n
        for byte in range(0, 64, 8):
            store(rows, at, load(CHOSEN_FIRST, 8 * (mask >> byte & 255), 8) + (first + byte))
            at += count_ones(mask >> byte & 255)
    return n + count


@inline
def _append_four(rows: np.ndarray, n: int, first: int, mask: int) -> int:
    """Return the rest of the set."""
    rows[u64(n)], mask = first + trailing_zeros(mask), mask & (mask - 1)
    rows[u64(n + 1)], mask = first + trailing_zeros(mask), mask & (mask - 1)
    rows[u64(n + 2)], mask = first + trailing_zeros(mask), mask & (mask - 1)
    rows[u64(n + 3)], mask = first + trailing_zeros(mask), mask & (mask - 1)
    return mask


@inline
def members(codes: np.ndarray, flags: np.ndarray) -> np.ndarray:
    """Return which of a vector of bytes have their bit set among 32 bytes of flags. Each step is a byte shuffle."""
    place = codes >> 3 & 15
    byte = where(codes < 128, gather(load(flags, 0, 16), place), gather(load(flags, 16, 16), place))
    return byte & gather(load(_POWERS, 0, 16), codes & 7) != 0
