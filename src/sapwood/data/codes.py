"""A table as the growers see it: each cell a small integer that keeps its column's order.

Code 0 is missing. Code ``k + 1`` is bin ``k`` of a number, or level ``k`` of a category. With as many bins as
values, codes are exact ranks. A column takes one, two or four bytes a row, as its codes need.
"""

from collections.abc import Sequence
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.bins import find_bins, locate
from sapwood.data.table import Table, read_column
from sapwood.kernels.compile import kernel
from sapwood.kernels.threads import spans, thread_map

BLOCK = 256  # rows that kernels handle at a time; columns are padded to a multiple of it
_SAMPLE = 1 << 17  # rows that place the bins of a long table
_BAND = 32  # columns that are sorted together, as they share cache lines in a table of rows
_SHORT_SEARCH, _CACHED_EDGES = 2048, 1 << 15  # bins of a column, and of several
_WIDER_FROM = np.array([1 << 8, 1 << 16])  # bins, from which a code takes two bytes, and four

COLUMN = np.dtype(
    [
        ("start", np.int64),  # of its codes in `data`, in bytes
        ("width", np.int64),  # bytes a code
        ("first", np.int64),  # of its bins in `low` and `edges`
        ("n_bins", np.int64),  # or levels
        ("is_category", np.int64),
        ("is_exact", np.int64),  # every value has its own bin
    ]
)


class Codes(NamedTuple):
    columns: np.ndarray
    data: np.ndarray  # bytes, column after column
    low: np.ndarray  # the least value in each bin
    edges: np.ndarray  # the cut just below each bin; for exact ranks, `low` again
    n_rows: int


def make_codes(table: Table, n_levels: np.ndarray, max_bins: int | None, threads: int) -> Codes:
    """Code a table. ``max_bins=None`` gives exact ranks."""
    return code_rows(table, place_bins(table, n_levels, max_bins, threads), threads)


def place_bins(
    table: Table,
    n_levels: np.ndarray,
    max_bins: int | None,
    threads: int,
    shifts: np.ndarray | None = None,
    bin_rows: int | None = None,
) -> Codes:
    """Return a table's bins, as the codes of no rows. Only the first ``bin_rows`` place them."""
    n, p = table.n_rows, table.n_columns
    bin_rows, max_bins = bin_rows or n, max_bins and int(max_bins)
    by_column = np.zeros(p) if shifts is None else shifts
    n_sample = bin_rows if max_bins is None else min(bin_rows, max(_SAMPLE, 8 * max_bins))
    sampled, threads = n_sample < bin_rows, threads if n * p > (50_000 if n > 4000 else 500_000) else 1
    sample = table.columns_at(_sample_rows(bin_rows, n_sample) if sampled else np.arange(bin_rows))
    is_category = n_levels > 0
    numbers = (~is_category).nonzero()[0]
    widest = min(max(_BAND, _SAMPLE // n_sample), 16 * _SAMPLE // n_sample)
    bands = [numbers[start:stop] for start, stop in spans(numbers.size, _task_size(numbers.size, widest, threads))]
    found = thread_map(lambda band: find_bins(sample(band), max_bins, by_column[band]), bands or [numbers], threads)
    counts, bins = found[0] if len(found) == 1 else (np.hstack(parts) for parts in zip(*found, strict=True))
    sizes, columns = np.zeros(p, np.int64), np.zeros(p, COLUMN)
    sizes[numbers] = counts
    columns["first"], columns["is_category"] = sizes.cumsum() - sizes, is_category
    columns["n_bins"] = n_bins = sizes + n_levels
    columns["is_exact"] = max_bins is None or (not sampled) & (sizes < max_bins)
    columns["width"] = 1 << _WIDER_FROM.searchsorted(n_bins, "right")
    return Codes(columns, np.empty(0, np.uint8), bins[0], bins[-1], 0)


def code_rows(table: Table, bins: Codes, threads: int) -> Codes:
    """Code a table by bins that are already placed."""
    p, codes = table.n_columns, _with_room(bins, table.n_rows)
    threads = threads if table.n_rows * p > 250_000 else 1
    bands, block = [(0, p)], BLOCK
    if bins.edges.size > _SHORT_SEARCH * p:  # few columns at a time, whose edges stay in the cache
        bands, block = spans(p, 1 + _CACHED_EDGES * p // bins.edges.size), 8 * BLOCK
    for first, count, layout in table.chunks():

        def fill(task: tuple[tuple[int, int], ...], first: int = first, layout: np.ndarray = layout) -> None:
            band, (start, stop) = slice(*task[0]), task[1]
            own = Codes(codes.columns[band], *codes[1:])
            _fill_codes(layout[band], start, stop, first, own, np.empty(block), np.empty(block, np.uint32))

        blocks = _task_size(padded(count) // BLOCK, 20_000 * len(bands) // p, -(-threads // len(bands)))
        thread_map(fill, product(bands, spans(count, BLOCK * blocks)), threads)
    return codes


def _task_size(count: int, most: int, threads: int) -> int:
    """Return the size of a task, such that several threads get four each or more."""
    return max(1, min(most, count if threads == 1 else -(-count // (4 * threads))))


def join_codes(bins: Codes, runs: Sequence[Codes]) -> Codes:
    """Return the codes of several runs of rows, end to end."""
    codes, row = _with_room(bins, sum(run.n_rows for run in runs)), 0
    for run in runs:
        for (start, width), own in zip(codes.columns[["start", "width"]].tolist(), run.columns["start"], strict=True):
            codes.data[start + row * width :][: run.n_rows * width] = run.data[own:][: run.n_rows * width]
        row += run.n_rows
    return codes


def _with_room(bins: Codes, n_rows: int) -> Codes:
    columns = bins.columns.copy()
    ends = columns["width"].cumsum() * padded(n_rows)
    columns["start"][1:] = ends[:-1]
    low, edges = (array if array.flags.writeable else array.copy() for array in bins[2:4])  # as kernels were compiled
    return Codes(columns, np.zeros(ends[-1], np.uint8), low, edges, n_rows)


def padded(n_rows: int) -> int:
    return -(-n_rows // BLOCK) * BLOCK


def pad(values: np.ndarray, dtype: Any = None) -> np.ndarray:
    """Return values by row, followed by zeros up to whole blocks. Padding the front of such an array is free."""
    whole: Any = values.base
    dtype = dtype or values.dtype
    is_padded = isinstance(whole, np.ndarray) and (whole.shape, whole.dtype) == ((padded(values.size),), dtype)
    if not (is_padded and values.flags.carray and whole.ctypes.data == values.ctypes.data):
        whole = np.zeros(padded(values.size), dtype)
        whole[: values.size] = values
    return whole


def _sample_rows(n_rows: int, size: int) -> np.ndarray:
    """Return a row from each of ``size`` equal stretches, at random so as not to beat with a pattern."""
    offsets = np.random.default_rng(0).random(size)
    return np.minimum(((np.arange(size) + offsets) * (n_rows / size)).astype(np.int64), n_rows - 1)


@kernel
def _fill_codes(
    layout: np.ndarray, start: int, stop: int, offset: int, codes: Codes, values: np.ndarray, found: np.ndarray
) -> None:
    for row in range(start, stop, values.size):
        count = min(values.size, stop - row)
        for j in range(codes.columns.size):
            column = codes.columns[j]
            read_column(layout, j, row, values[:count])
            if column.is_category:
                for i in range(count):
                    found[i] = np.int32(values[i]) + 1 if values[i] >= 0 else 0
            else:
                locate(codes.edges[column.first : column.first + column.n_bins], values[:count], found)
            out = codes.data[column.start + (offset + row) * column.width :]
            if column.width == 1:
                for i in range(count):
                    out[i] = found[i]
            else:
                for byte in range(column.width):
                    for i in range(count):
                        out[i * column.width + byte] = found[i] >> (8 * byte)
