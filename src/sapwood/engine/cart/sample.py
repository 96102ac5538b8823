"""The training rows as the deep grower reads them, shared by all threads.

The codes are held twice. By columns, a small node would fetch a cache line for each cell that it reads. By rows,
that line holds the row's other cells too, and the node's whole subtree finds them in the cache.
"""

import math
from typing import NamedTuple

import numpy as np

from sapwood.data.codes import Codes
from sapwood.engine.cart.rarities import Rarities, list_rarities
from sapwood.engine.scan import weight_bits
from sapwood.kernels.compile import kernel, u64
from sapwood.kernels.memory import aligned, memory_limit
from sapwood.kernels.threads import spans, thread_map

_TILE = 128  # rows that are copied column by column
_CACHED = 1 << 17  # bytes of codes that stay in the cache in any order


class Sample(NamedTuple):
    codes: Codes
    by_row: np.ndarray  # bytes; it has no rows for a small table, or if memory is short
    offsets: np.ndarray  # of each column in such a row
    n_flags: int  # the columns that come first in it; see `flags`
    rarities: Rarities
    most_levels: int  # of a category
    y: np.ndarray
    weight: np.ndarray
    weight_scale: float  # of h
    count_bits: int


def make_sample(codes: Codes, y: np.ndarray, weight: np.ndarray, most_weight: float, threads: int) -> Sample:
    """``most_weight`` bounds the weight of one tree's rows, with repeated draws."""
    n, scale = codes.n_rows, 2.0 ** (weight_bits(codes.n_rows) - 1 - math.ceil(math.log2(most_weight)))
    most_levels = max((codes.columns["n_bins"] * codes.columns["is_category"]).tolist())
    by_row, offsets, n_flags = _lay_out_rows(codes, threads)
    rarities, y, weight = list_rarities(codes), np.array(y), np.array(weight)
    return Sample(codes, by_row, offsets, n_flags, rarities, most_levels, y, weight, scale, n.bit_length())


def _lay_out_rows(codes: Codes, threads: int) -> tuple[np.ndarray, np.ndarray, int]:
    n, columns = codes.n_rows, codes.columns
    pairs = (columns["n_bins"] == 2).nonzero()[0].tolist()
    flags = [j for j in pairs if np.count_nonzero(codes.data[columns["start"][j] :][:n]) == n]
    if (codes.data.size <= _CACHED and not flags) or 8 * codes.data.size > memory_limit():
        return np.empty((0, 0), np.uint8), np.zeros(columns.size, np.int64), 0
    widths = columns["width"].copy()
    widths[flags] = 0
    offsets, size = len(flags) + widths.cumsum() - widths, len(flags) + int(widths.sum())
    offsets[flags] = np.arange(len(flags))
    size = 1 << (size - 1).bit_length() if size <= 64 else size | 8  # within a cache line, or over all the cache's sets
    by_row = aligned(n * size + 32, np.uint8)[: n * size].reshape(n, size)  # a vector may read past the end
    runs = spans(n, max(_TILE, (1 << 21) // size))
    thread_map(lambda run: _copy_rows(columns, codes.data, offsets, *run, by_row), runs, threads)
    return by_row, offsets, len(flags)


@kernel
def _copy_rows(
    columns: np.ndarray, data: np.ndarray, offsets: np.ndarray, start: int, stop: int, by_row: np.ndarray
) -> None:
    for first in range(start, stop, _TILE):
        for j in range(offsets.size):
            at, width, offset = columns[j].start, columns[j].width, offsets[j]
            for byte in range(width):
                for row in range(first, min(first + _TILE, stop)):
                    by_row[u64(row), u64(offset + byte)] = data[u64(at + row * width + byte)]
