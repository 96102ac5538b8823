"""What the deep grower is told, and the room that one thread grows its trees in.

A node is a range of ``rows`` and of ``cells`` (see ``scan``). Both arrays have two halves, and a split copies
its range from one half into the other. A *key* is a row's code in the column under search, or a rank of it.
"""

from typing import NamedTuple

import numpy as np

from sapwood.engine.cart.networks import LANES, LONGEST, merge_plans
from sapwood.engine.cart.sample import Sample
from sapwood.engine.ranking import Sorter, new_sorter
from sapwood.engine.scan import Running, new_running
from sapwood.kernels.memory import aligned

SQUARED_ERROR, GINI, ENTROPY, ERROR = range(4)
CRITERIA = {"squared_error": SQUARED_ERROR, "gini": GINI, "entropy": ENTROPY, "error": ERROR}
SPARE = 32  # elements past the end of an array that a vector may touch
TABLE_CELLS = 1 << 14  # of a table of keys by classes
COPIED_CELLS = 4096  # of all the copies of a short histogram
_FREE_LEVELS = 32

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
    [*((name, np.int64) for name in ("tree", "pending", "nodes", "pooled", "members")), ("root_impurity", np.float64)]
)
SOURCE = np.dtype(
    [
        ("by_column", np.int64),  # the address of its first code
        ("by_row", np.int64),
        ("row_bytes", np.int64),
        ("width", np.int64),
        ("sparse_rows", np.int64),  # a node of at most so many rows reads it by row
        ("lane_rows", np.int64),  # and one of at most so many may sort it in a lane
        ("flag", np.int64),  # its place among the flags, if they are searched together; else -1
        ("rare_rows", np.int64),  # a node of more rows goes by its list of rarities
        ("entries", np.int64),  # the address of that list
        ("n_entries", np.int64),
        ("usual", np.int64),
        ("n_bins", np.int64),
        ("fewest_others", np.int64),  # it counts as constant where fewer rows differ from a node's first
        ("constant_until", np.int64),  # the end, among the tree's rows, of the last node that found it constant
        ("is_category", np.int64),
        ("is_handicapped", np.int64),  # it must beat the gain that its many levels would find in noise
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
    textbook: bool = False  # take all columns in order and all subsets of a few levels; list both sides' levels


class Room(NamedTuple):
    rows: np.ndarray
    cells: np.ndarray
    keys: np.ndarray  # two runs: the best column's so far, and the one under search
    sources: np.ndarray
    order: np.ndarray  # of the columns: the first few are this node's draw
    draw: np.ndarray  # those of them that may vary
    stack: np.ndarray
    progress: np.ndarray


class LaneRoom(NamedTuple):
    """For the columns that a node sorts. All but ``plans`` are runs of vectors."""

    items: np.ndarray
    places: np.ndarray  # of the sorted items' cells
    scores: np.ndarray
    about: np.ndarray  # each lane's column
    plans: np.ndarray


class SumRoom(NamedTuple):
    """For the columns that a node adds up by key."""

    histogram: np.ndarray
    running: Running
    sorter: Sorter


class LevelRoom(NamedTuple):
    """For tables with categories, or with many flags or rarities."""

    present: np.ndarray  # keys
    score: np.ndarray  # by position in `present`
    rank: np.ndarray
    by_key: np.ndarray
    ordered: np.ndarray  # cells by rank
    side: np.ndarray  # by code; zero between uses
    flag_sums: np.ndarray
    positions: np.ndarray  # by row, in the node; empty without rarities
    rare_cells: np.ndarray


class ClassRoom(NamedTuple):
    """For targets whose impurity is no squared error: three or more classes, entropy or error."""

    by_class: np.ndarray  # sums of h; zero between uses
    position: np.ndarray  # of each class among those at the node
    present: np.ndarray
    totals: np.ndarray
    left: np.ndarray  # a number for each class, or a vector
    right: np.ndarray
    table: np.ndarray
    items: np.ndarray  # rows, or sums of them, in the order of their keys: key << 32 | class, and h
    sums: np.ndarray  # two for each key


def _count_flags(sample: Sample, rules: Rules, has_rarities: bool) -> int:
    """Return the flags, if summing all of them is cheaper than searching those that a node draws."""
    n_listed = np.count_nonzero(sample.offsets[sample.rarities.columns] < sample.n_flags) if has_rarities else 0
    drawn = (sample.n_flags - n_listed) * rules.max_features / sample.offsets.size
    is_cheaper = drawn >= 3 + sample.n_flags / 32 * (1 + rules.n_classes / 16)
    return sample.n_flags if is_cheaper and not rules.multiway and rules.criterion <= GINI else 0


def _plan_sources(sample: Sample, rules: Rules, n_flags: int, has_rarities: bool) -> np.ndarray:
    """Return how each column is read and searched. That changes the time of a fit, and not its splits."""
    columns = sample.codes.columns
    sources, n_bins = np.zeros(columns.size, SOURCE), columns["n_bins"]
    sources["by_column"] = sample.codes.data.ctypes.data + columns["start"]
    sources["width"], sources["n_bins"], sources["flag"] = columns["width"], n_bins, -1
    # A column that cannot fill a leaf is as good as constant, unless a draw has to go on until one varies.
    sources["fewest_others"] = rules.min_leaf if rules.max_features == columns.size else 1
    if sample.most_levels:
        sources["is_category"] = columns["is_category"]
        sources["is_handicapped"] = columns["is_category"] & (n_bins > _FREE_LEVELS)
    if not rules.multiway and rules.criterion <= GINI:
        sources["lane_rows"] = np.minimum(LONGEST, (1 << 30) // (n_bins + 2))  # a key and a position share 32 bits
    if sample.by_row.size:
        sources["by_row"], sources["row_bytes"] = sample.by_row.ctypes.data + sample.offsets, sample.by_row.shape[1]
        sources["sparse_rows"] = len(sample.by_row) // 16  # an eighth was up to half slower, a 64th up to a quarter
        sources["flag"] = np.where(sample.offsets < n_flags, sample.offsets, -1)
        sources["lane_rows"] *= sample.offsets >= n_flags
    sources["rare_rows"] = sample.y.size
    if has_rarities:
        listed, usual, starts, entries = sample.rarities
        sources["entries"][listed], sources["usual"][listed] = entries.ctypes.data + 8 * starts[:-1], usual
        sources["n_entries"][listed], sources["rare_rows"][listed] = np.diff(starts), np.diff(starts) + 16
        sources["lane_rows"] = np.minimum(sources["lane_rows"], sources["rare_rows"])
    return sources


def new_rooms(sample: Sample, rules: Rules) -> tuple[Room, LaneRoom, SumRoom, LevelRoom | None, ClassRoom | None]:
    """Return one thread's room. Numba compiles no code for a part that is ``None``."""
    columns, n, k = sample.codes.columns, sample.y.size, rules.n_classes
    n_keys, n_items = max(min(n, COPIED_CELLS), *columns["n_bins"].tolist()) + SPARE, LANES * (min(n, LONGEST) + 8)
    has_classes = k > 2 or rules.criterion > GINI
    has_rarities = sample.rarities.columns.size > 0 and not has_classes
    n_flags = _count_flags(sample, rules, has_rarities)
    room = Room(
        np.empty(2 * n, np.uint32),
        np.empty(4 * n + SPARE, np.int64),
        np.empty((2, n + SPARE), np.uint32),
        _plan_sources(sample, rules, n_flags, has_rarities),
        np.empty(columns.size, np.int64),
        np.empty(columns.size, np.int64),
        np.empty(min(n, rules.max_depth if not rules.multiway else n) + 4, PENDING),
        np.zeros(1, PROGRESS),
    )
    lists = aligned((2, n_items), np.uint32)
    lanes = LaneRoom(lists[0], lists[1], aligned(n_items, float), np.zeros(5 * LANES, np.uint32), merge_plans())
    sums = SumRoom(aligned(2 * n_keys, np.int64), new_running(n_keys), new_sorter(n))
    levels = classes = None
    if n_flags or has_rarities or sample.most_levels:
        m = sample.most_levels + SPARE + 2
        present, rank, by_key = np.empty((3, m), np.uint32)
        flag_sums = aligned((2 + k, -(-n_flags // 32) * 32), np.int64)
        rare = np.zeros(n * has_rarities, np.uint32), np.empty(2 * n * has_rarities, np.int64)
        levels = LevelRoom(
            present, np.empty(m), rank, by_key, np.empty(2 * m, np.int64), np.zeros(m, np.uint8), flag_sums, *rare
        )
    if has_classes:
        by_class, position, labels = np.zeros((3, k + 1), np.int64)
        left, totals, right = aligned((3, LANES * k), float)
        table, listed = aligned(max(TABLE_CELLS, 16 * k), np.int64), np.empty(2 * n + 2, np.int64)
        pairs = np.empty(2 * (n + n_keys))
        classes = ClassRoom(by_class, position, labels, totals, left, right, table, listed, pairs)
    return room, lanes, sums, levels, classes
