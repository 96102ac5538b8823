"""The codes row by row, as histograms read them. The layout changes the speed and never a result.

A dense column has a byte in every row. Where many columns nearly always hold one *usual* code, as dummy variables and
sparse matrices do, a row lists only its other codes, and the usual code gets whatever is left of the node.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from sapwood.kernels.compile import kernel, u32, u64
from sapwood.kernels.threads import spans, thread_map

PLACE = np.dtype(
    [
        ("byte", np.int64),  # in a row of `dense`; -1 for a sparse column
        ("usual", np.int64),
        ("cell", np.int64),  # where a sparse column starts in a histogram of all those
    ]
)
_ENTRY_COST, _LIST_COST = 4, 32  # of a listed code and of a row's list, in bytes of a dense row
_SAMPLE = 255  # rows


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
    places["cell"], places["byte"] = np.cumsum(sizes) - sizes, np.where(is_sparse, -1, np.cumsum(~is_sparse) - 1)
    kept = np.flatnonzero(~is_sparse)
    dense = np.empty((n, kept.size), np.uint8)
    thread_map(
        lambda span: _transpose(by_column, kept, *span, dense), spans(n, 256 + (1 << 20) // (kept.size + 1)), threads
    )
    lists = _list_unusual(by_column[:, :n_rows], places) if is_sparse.any() else ((), ())
    return ByRow(places, dense, np.asarray(lists[0], np.int64), np.asarray(lists[1], np.uint32), int(sizes.sum()))


def _list_unusual(by_column: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, cells = [], []
    for j in np.flatnonzero(places["byte"] < 0):
        rows.append(np.flatnonzero(by_column[j] != np.uint8(places[j]["usual"])).astype(np.int32))
        cells.append(by_column[j, rows[-1]] + u32(places[j]["cell"]))
    ends = np.cumsum([0, *map(len, rows)])
    lists = csc_array((np.concatenate(cells), np.concatenate(rows), ends), (by_column.shape[1], len(rows))).tocsr()
    return lists.indptr, lists.data


@kernel
def _transpose(by_column: np.ndarray, kept: np.ndarray, start: int, stop: int, dense: np.ndarray) -> None:
    for first in range(start, stop, 64):
        for byte in range(kept.size):
            codes = by_column[kept[byte]]
            for row in range(first, min(first + 64, stop)):
                dense[u64(row), byte] = codes[u64(row)]
