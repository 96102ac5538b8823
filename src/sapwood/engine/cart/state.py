"""What the deep grower is told, and the room that one thread grows its trees in.

A node is a range of ``rows`` and of ``cells`` (see ``scan``). Both arrays have two halves, and a split copies
its range from one half into the other. A *key* is a row's code in the column under search, or a rank of it.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.codes import Codes
from sapwood.engine.ranking import Sorter, new_sorter
from sapwood.engine.scan import Running, new_running
from sapwood.kernels.memory import aligned

SQUARED_ERROR, GINI, ENTROPY, ERROR = range(4)
CRITERIA = {"squared_error": SQUARED_ERROR, "gini": GINI, "entropy": ENTROPY, "error": ERROR}
SPARE = 32  # elements past the end of an array that a vector may touch
TABLE_CELLS = 1 << 14  # of a table of keys by classes

PENDING = np.dtype(
    [
        ("index", np.int64),  # in the tree
        ("start", np.int64),
        ("stop", np.int64),
        ("depth", np.int64),
        ("g", np.int64),  # the sum of its cells
        ("h", np.int64),
        ("unit", np.float64),  # impurity for each unit of gain in the cells; 0 while they hold classes
        ("coarse", np.float64),  # targets that span less than this need a finer scale
        ("chain", np.int64),  # the column whose multiway split it carries on, or -1
    ]
)
PROGRESS = np.dtype(
    [
        *((name, np.int64) for name in ("tree", "pending", "nodes", "pooled", "members", "block_floor")),
        ("root_impurity", np.float64),
    ]
)


class Rules(NamedTuple):
    criterion: int
    n_classes: int  # 0 for regression
    max_features: int
    max_depth: int
    min_split: int  # draws
    min_leaf: int  # distinct rows
    min_gain: float = 0.0  # as a share of the root's impurity
    multiway: bool = False
    textbook: bool = False  # search all subsets of a few levels, and list the levels on both sides
    free_levels: int = 32  # a column with more levels must beat the gain that they would find in noise


class Sample(NamedTuple):
    """The training rows, shared by all threads."""

    codes: Codes
    weight: np.ndarray
    weight_scale: float  # of h
    count_bits: int


class Room(NamedTuple):
    y: np.ndarray  # by row; this and the next three go on past the table, for the rows of `block`
    weight: np.ndarray  # with repeated draws
    draws: np.ndarray
    origin: np.ndarray  # the row's place in the table
    block: np.ndarray  # the codes of one subtree's rows, side by side so that they stay in the cache
    address: np.ndarray  # of row 0 of each column, in the table or in the block
    order: np.ndarray  # of the columns: the first few are this node's draw
    rows: np.ndarray
    cells: np.ndarray
    keys: np.ndarray  # two runs: the best column's so far, and the one under search
    histogram: np.ndarray
    running: Running
    sorter: Sorter
    stack: np.ndarray
    progress: np.ndarray


class LevelRoom(NamedTuple):
    """For tables with categories."""

    present: np.ndarray  # keys
    score: np.ndarray  # by position in `present`
    rank: np.ndarray
    by_key: np.ndarray
    ordered: np.ndarray  # cells by rank
    side: np.ndarray  # by code; zero between uses


class ClassRoom(NamedTuple):
    """For targets whose impurity is no squared error: three or more classes, entropy or error."""

    position: np.ndarray  # of each class among those at the node, or -1; -1 between uses
    present: np.ndarray
    totals: np.ndarray
    left: np.ndarray
    right: np.ndarray
    table: np.ndarray
    items: np.ndarray  # rows, or sums of them, in the order of their keys: key << 32 | class, and h
    sums: np.ndarray  # two for each key


def new_rooms(sample: Sample, y: np.ndarray, rules: Rules) -> tuple[Room, LevelRoom | None, ClassRoom | None]:
    """Return one thread's room. Numba compiles no code for a part that is ``None``."""
    columns, n, k = sample.codes.columns, y.size, rules.n_classes
    row_bytes = int(columns["width"].sum())
    # Copying every column pays only if the subtree will read most of them several times.
    block_rows = min(n // 16, 400_000 // row_bytes) if n > 20_000 and columns.size < 16 * rules.max_features else 0
    n_keys = max(n, int(columns["n_bins"].max())) + SPARE
    room = Room(
        np.concatenate([y, np.empty(block_rows)]),
        np.empty(n + block_rows),
        np.empty(n + block_rows, np.uint8),
        np.arange(n + block_rows, dtype=np.uint32),
        np.empty(block_rows * row_bytes, np.uint8),
        np.empty(columns.size, np.int64),
        np.empty(columns.size, np.int64),
        np.empty(2 * n, np.uint32),
        aligned(4 * n, np.int64),
        np.empty((2, n + SPARE), np.uint32),
        aligned(2 * n_keys, np.int64),
        new_running(n_keys),
        new_sorter(n),
        np.empty(min(n, rules.max_depth if not rules.multiway else n) + 4, PENDING),
        np.zeros(1, PROGRESS),
    )
    levels = classes = None
    if columns["is_category"].any():
        m = int(columns["n_bins"][columns["is_category"] > 0].max()) + SPARE + 2
        present, rank, by_key = np.empty((3, m), np.uint32)
        levels = LevelRoom(present, np.empty(m), rank, by_key, np.empty(2 * m, np.int64), np.zeros(m, np.uint8))
    if k > 2 or rules.criterion > GINI:
        totals, left, right = np.empty((3, k))
        table, items = np.empty(max(TABLE_CELLS, 16 * k), np.int64), np.empty(2 * n + 2, np.int64)
        classes = ClassRoom(
            np.full(k, -1), np.empty(k, np.int64), totals, left, right, table, items, np.empty(2 * n_keys)
        )
    return room, levels, classes
