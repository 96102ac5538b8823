"""Sorting eight lists at once, one in each lane of a run of vectors, by Batcher's odd-even merging networks.

A network makes the same comparisons whatever the data, so it has no branch to mispredict. Eight vectors are a
*block*. Blocks are sorted and merged in registers, and a network of such merges sorts the whole run.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from sapwood.kernels.compile import inline
from sapwood.kernels.machine import I32

LANES = 8
LONGEST = 1024  # vectors; they fill 32 KB, about a first-level cache
LAST = 2**32 - 1  # what a run is padded with, up to whole blocks


def _merging(places: range) -> Iterator[tuple[int, int]]:
    """Yield the pairs to put in order, so as to merge the sorted halves of a power of two of places."""
    if len(places) == 2:
        yield places[0], places[1]
    else:
        yield from (*_merging(places[::2]), *_merging(places[1::2]))
        yield from zip(places[1:-1:2], places[2::2], strict=True)


def _sorting(places: range) -> Iterator[tuple[int, int]]:
    if half := len(places) // 2:
        yield from (*_sorting(places[:half]), *_sorting(places[half:]), *_merging(places))


def _on_blocks(pairs: list[tuple[int, int]]) -> Any:
    """Return a function that applies a network to a tuple of blocks of an array of uint32."""

    @intrinsic
    def apply(typing: Any, array: Any, blocks: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
            data = context.make_array(array)(context, builder, args[0]).data
            first = builder.bitcast(data, ir.ArrayType(ir.VectorType(I32, LANES), 8).as_pointer())
            starts = [builder.extract_value(args[1], block) for block in range(blocks.count)]
            places = [builder.gep(first, [start, I32(i)]) for start in starts for i in range(8)]
            values = [builder.load(place, align=4) for place in places]
            for i, j in pairs:
                a, b = values[i], values[j]
                less = builder.icmp_unsigned("<", a, b)
                values[i], values[j] = builder.select(less, a, b), builder.select(less, b, a)
            for value, place in zip(values, places, strict=True):
                builder.store(value, place, align=4)

        return types.void(array, types.containers.UniTuple(types.intp, blocks.count)), build

    return apply


_sort_block, _merge_blocks = _on_blocks([*_sorting(range(8))]), _on_blocks([*_merging(range(16))])


@cache
def merge_plans() -> np.ndarray:
    """Return a row for each number of blocks: the pairs of blocks to merge, each as two bytes, and then zeros."""
    first, second = np.array([*_sorting(range(LONGEST // 8))]).T
    plans = np.zeros((LONGEST // 8 + 1, first.size + 1), np.uint16)
    for blocks, plan in enumerate(plans):
        pairs = (first << 8 | second)[second < blocks]
        plan[: pairs.size] = pairs
    return plans


@inline
def sort_lanes(items: np.ndarray, n: int, plans: np.ndarray) -> None:
    """Sort each lane of ``n`` vectors."""
    blocks = n + 7 >> 3
    for block in range(blocks):
        _sort_block(items, (block,))
    for pair in plans[blocks]:
        if not pair:
            break
        _merge_blocks(items, (pair >> 8, pair & 255))
