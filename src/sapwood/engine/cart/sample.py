"""The training rows as the deep grower reads them, shared by all threads.

The codes are held twice. By columns, a small node would fetch a cache line for each cell that it reads. By rows,
that line holds the row's other cells too, and the node's whole subtree finds them in the cache.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.codes import Codes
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
    y: np.ndarray
    weight: np.ndarray
    weight_scale: float  # of h
    count_bits: int


def make_sample(codes: Codes, y: np.ndarray, weight: np.ndarray, most_weight: float, threads: int) -> Sample:
    """``most_weight`` bounds the weight of one tree's rows, with repeated draws."""
    n, columns = codes.n_rows, codes.columns
    is_flag = columns["n_bins"] == 2
    is_flag[is_flag] = [codes.data[start : start + n].all() for start in columns["start"][is_flag]]
    order, offsets = np.argsort(~is_flag, kind="stable"), np.empty(columns.size, np.int64)
    ends = np.cumsum(columns["width"][order])
    offsets[order], size = ends - columns["width"][order], int(ends[-1])
    size = 1 << (size - 1).bit_length() if size <= 64 else size | 8  # within a cache line, or over all the cache's sets
    held = n if (n * size > _CACHED or is_flag.any()) and 8 * n * size < memory_limit() else 0
    by_row = aligned(held * size + 32, np.uint8)[: held * size].reshape(held, size)  # a vector may read past the end
    runs = spans(len(by_row), max(_TILE, (1 << 21) // size))
    thread_map(lambda run: _copy_rows(columns, codes.data, offsets, *run, by_row), runs, threads)
    scale = 2.0 ** (weight_bits(n) - 1 - int(np.ceil(np.log2(most_weight))))
    return Sample(
        codes, by_row, offsets, int(is_flag.sum()) if held else 0, np.array(y), np.array(weight), scale, n.bit_length()
    )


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
