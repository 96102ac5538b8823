"""The codes row by row, as histograms read them. The layout changes the speed and never a result.

A histogram costs one addition for each byte of a row. So up to six columns of few codes share a byte, each as one of
its digits. And where many columns nearly always hold one *usual* code, as dummy variables and sparse matrices do, a row
lists only its other codes, and the usual code gets whatever is left of the node.
"""

import math
from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import kernel, u64
from sapwood.kernels.machine import trailing_zeros
from sapwood.kernels.scatter import CODES_PER_LOAD, TILE
from sapwood.kernels.simd import bits, load
from sapwood.kernels.threads import spans, thread_map

SPARSE, ALONE, SHARED = range(3)
PLACE = np.dtype(
    [
        ("kind", np.int64),
        ("byte", np.int64),  # in a row of `dense`
        ("worth", np.int64),  # of its digit: 1, or else a multiple of 8
        ("n_digits", np.int64),
        ("n_values", np.int64),  # of the whole byte
        ("least", np.int64),  # the code whose digit is 0
        ("usual", np.int64),
        ("cell", np.int64),  # where a sparse column starts in a histogram of all those
    ]
)
_ENTRY_COST, _LIST_COST = 4, 32  # of a listed code and of a row's list, in bytes of a dense row
_SAMPLE, _RUN = 255, 4096  # rows
_SHARING_ROWS = 5000  # with fewer, parting a byte's histogram costs more than sharing saves


class ByRow(NamedTuple):
    places: np.ndarray  # by column
    dense: np.ndarray
    starts: np.ndarray  # of each row's entries, and their end; empty if no column is sparse
    entries: np.ndarray  # cells
    n_sparse_cells: int


def padded_cells(n_bins: np.ndarray) -> np.ndarray:
    """Return the columns' room in a histogram: their bins and the missing, in whole vectors."""
    return (n_bins + 8) // 8 * 8


def lay_out(by_column: np.ndarray, n_bins: np.ndarray, n_rows: int, threads: int) -> ByRow:
    sample = np.sort(by_column[:, np.linspace(0, n_rows - 1, _SAMPLE).astype(np.intp)], axis=1, kind="stable")
    places, n = np.zeros(len(by_column), PLACE), by_column.shape[1]
    places["usual"] = usual = sample[:, _SAMPLE // 2]
    saving = np.maximum(1 - _ENTRY_COST * (sample != usual[:, None]).mean(axis=1), 0)
    is_sparse = (saving > 0) & (saving.sum() > _LIST_COST)
    sizes = padded_cells(n_bins) * is_sparse
    places["cell"], places["kind"] = np.cumsum(sizes) - sizes, np.where(is_sparse, SPARSE, ALONE)
    leader = np.arange(places.size)  # of the columns in the same byte
    places["worth"] = 1
    if n_rows >= _SHARING_ROWS:
        _share_bytes(by_column[:, :n_rows], n_bins, places, leader)
    leaders, places["byte"][~is_sparse] = np.unique(leader[~is_sparse], return_inverse=True)
    dense = np.zeros(n * leaders.size + CODES_PER_LOAD, np.uint8)[:-CODES_PER_LOAD].reshape(n, leaders.size)
    runs = spans(n, 256 + (1 << 20) // (leaders.size + 1))
    thread_map(lambda run: _transpose(by_column, places, *run, dense), runs, threads)
    lists = _list_unusual(by_column, places, n_rows, threads) if is_sparse.any() else ((), ())
    return ByRow(places, dense, np.asarray(lists[0], np.int64), np.asarray(lists[1], np.uint32), int(sizes.sum()))


def _share_bytes(by_column: np.ndarray, n_bins: np.ndarray, places: np.ndarray, leader: np.ndarray) -> None:
    """Give the column of most codes those of fewest, and so on, within each run of neighbours that a tile can hold."""
    for start, stop in spans(places.size, TILE):
        few = [j for j in range(start, stop) if places["kind"][j] == ALONE and n_bins[j] <= 128]
        least = {j: int(by_column[j].min()) for j in few}
        counts = {j: int(n_bins[j]) + 1 - least[j] for j in few}
        few.sort(key=counts.__getitem__)
        while len(few) > 1:
            group = [few.pop()]
            while few and math.prod(_digits([*group, few[0]], counts).values()) <= 256:
                group.append(few.pop(0))
            digits, worth = _digits(group, counts), 1
            for j, count in digits.items() if len(group) > 1 else ():
                places[j] = SHARED, 0, worth, count, math.prod(digits.values()), least[j], 0, 0
                leader[j], worth = min(group), worth * count


def _digits(group: list[int], counts: dict[int, int]) -> dict[int, int]:
    """Return each column's digits, from the lowest place up. That place is rounded up to whole vectors."""
    lowest = min(group, key=lambda j: -counts[j] % 8 / counts[j])
    return {lowest: counts[lowest] + -counts[lowest] % 8} | {j: counts[j] for j in group if j != lowest}


def _list_unusual(by_column: np.ndarray, places: np.ndarray, n_rows: int, threads: int) -> tuple[np.ndarray, ...]:
    """Return ``starts`` and ``entries``. A first pass counts each row's entries, and a second writes them."""
    ends, runs = np.zeros(by_column.shape[1] + 2, np.int64), spans(n_rows, _RUN)
    thread_map(lambda run: _note_unusual(by_column, places, *run, ends[2:], np.empty(0, np.uint32)), runs, threads)
    entries = np.empty(np.cumsum(ends, out=ends)[-1], np.uint32)
    thread_map(lambda run: _note_unusual(by_column, places, *run, ends[1:], entries), runs, threads)
    return ends[:-1], entries


@kernel
def _note_unusual(
    by_column: np.ndarray, places: np.ndarray, start: int, stop: int, ends: np.ndarray, entries: np.ndarray
) -> None:
    """Move each row's end on by its unusual codes, and write those there if there is room."""
    for j in range(places.size):
        for first in range(start, stop if places[j].kind == SPARSE else start, 64):
            codes = load(by_column[j], first, 64)
            unusual = bits(codes != places[j].usual) & ~(-1 << (stop - first) if stop - first < 64 else 0)
            while unusual:
                row, unusual = u64(first + trailing_zeros(unusual)), unusual & (unusual - 1)
                if entries.size:
                    entries[u64(ends[row])] = places[j].cell + by_column[j, row]
                ends[row] += 1


@kernel
def _transpose(by_column: np.ndarray, places: np.ndarray, start: int, stop: int, dense: np.ndarray) -> None:
    for first in range(start, stop, 64):
        for j in range(places.size):
            kind, byte, least, worth = places[j].kind, u64(places[j].byte), places[j].least, places[j].worth
            for row in range(first, first if kind == SPARSE else min(first + 64, stop)):
                dense[u64(row), byte] += (by_column[j, u64(row)] - least) * worth
