"""The arrays of one boosted model in the making.

A team of threads runs the same kernel and meets at barriers. Work on rows is shared out in *stripes*, whose bounds
depend on the table alone, so float sums are made stripe by stripe and then in order. For histograms the team is a
grid: a thread has a *shard* of the rows and a *band* of the columns. Every thread keeps its own copy of the tree.
Where a round has a tree for each class, several teams may share out the classes, and meet only between rounds.
"""

from typing import NamedTuple

import numpy as np

from sapwood.engine.boost.layout import ByRow
from sapwood.engine.ranking import Sorter
from sapwood.engine.scan import Running
from sapwood.kernels.bundles import bundle

TRAINS, HELD_OUT = 1, 2  # a row's role; 0 is idle
SUM_G, SUM_H, TRAIN_LOSS, HELD_LOSS = range(4)

COLUMN = np.dtype(
    [
        ("feature", np.int64),  # in the model
        ("n_bins", np.int64),
        ("first", np.int64),  # of its edges
        ("is_category", np.int64),
        ("direction", np.int64),  # of a monotone constraint
    ]
)
SPLIT = np.dtype(
    [
        ("score", np.float64),  # 0 for none
        ("column", np.int64),
        ("cut", np.int64),  # the first code that goes right
        ("missing_left", np.int64),
        ("g", np.int64),  # the left child's cell
        ("h", np.int64),
        ("levels", np.uint8, 32),  # for a category, a bit for each code that goes right
        ("padding", np.int64, 6),  # to two cache lines
    ]
)
NODE = np.dtype(
    [
        *((name, np.int64) for name in ("g", "h", "depth", "left", "leaf", "slot")),
        ("gain", np.float64),  # of its best split, in the cells' units
        ("low", np.float64),  # monotone constraints' bounds on its value
        ("high", np.float64),
    ]
)
SPAN = np.dtype([(name, np.float64) for name in ("low", "high", "wanted", "padding")])


class Settings(NamedTuple):
    max_leaves: int = 31
    max_depth: int = 1 << 20
    min_rows: int = 20
    l2: float = 0.0
    subsample: float = 1.0
    tree_share: float = 1.0  # of the columns, for each tree
    node_share: float = 1.0  # of those, for each node
    pull: float = 0.0  # rows' worth of its parent's value in a node's value
    level_prior: float = 0.0  # rows' worth of zero in the mean that orders a level
    random_cuts: bool = False  # try two cuts of a column, not all
    vector_leaves: bool = False  # one tree a round for all classes
    refit: bool = False  # keep leaves that are fitted on the held-out rows too


class Objective(NamedTuple):
    """A loss as kernels know it."""

    kind: int
    parameter: float = 0.0
    max_step: float = np.inf  # bound on a leaf's value before the rate
    leaf_quantile: float = -1.0  # if not negative, leaves are this quantile of their residuals


@bundle
class Data(NamedTuple):
    """Arrays by row are padded with idle rows to whole blocks."""

    columns: np.ndarray
    edges: np.ndarray
    by_column: np.ndarray  # codes, for partitions
    by_row: ByRow  # the same, for histograms
    y: np.ndarray
    weight: np.ndarray  # empty if all are 1
    role: np.ndarray
    stripes: np.ndarray  # the first row of each, and the end
    positions: np.ndarray  # the first row of each stripe in the whole table
    groups: np.ndarray  # by group and column, whether it may interact there; no groups for no constraint
    count_bits: int
    packing: int  # of the rows' cells
    tops: tuple[float, float]  # the most that the sums of their |g| and of their h may come to
    limit: float  # and the most for one row
    carries: bool  # whether the root's histogram comes from the last tree's leaves


@bundle
class Team(NamedTuple):
    scores: np.ndarray  # by model (grown, refitted), output and row
    given: np.ndarray  # by model, output and row: probabilities; or a user's negative gradient and hessian
    cells: np.ndarray
    used: np.ndarray  # bytes with a bit for each row that this tree learns from
    sums: np.ndarray  # by stripe: SUM_G to HELD_LOSS
    peaks: np.ndarray  # by stripe: the largest |g| and h of a row
    roots: np.ndarray  # by stripe, the sum of its cells
    tallies: np.ndarray  # by stripe, output and leaf: g, h, weight and rows
    buckets: np.ndarray  # for quantiles, by thread, leaf and bucket
    spans: np.ndarray  # for quantiles, by leaf
    partials: np.ndarray  # one for each shard, if there are several
    found: np.ndarray  # splits by turn (odd or even), thread and child, and then a page to spare
    barrier: np.ndarray
    n_shards: int
    n_bands: int
    number: int  # among the teams
    n_teams: int
    league: np.ndarray  # the barrier of all their threads
    relay: int = 0  # the address of `Relay.hook`, if other processes hold rows too


@bundle
class Desk(NamedTuple):
    """One thread's own arrays."""

    rows: np.ndarray  # of the node whose histogram comes next
    histograms: np.ndarray  # of its own columns: one for each leaf that may yet be split; or for all, to carry
    wrap: int  # a mask for places in a histogram: -1 or, where none is kept, one that wraps round in a tile's room
    leaves: np.ndarray  # of its shard's rows, in the latest tree
    nodes: np.ndarray
    splits: np.ndarray  # the best of each node
    alive: np.ndarray  # by node and interaction group
    tree_columns: np.ndarray  # rising
    drawn: np.ndarray  # those of them that are added up: all or, where no histogram is kept, the node's
    offsets: np.ndarray  # where they start in a histogram, and where the last ends
    scales: np.ndarray  # of g and h, for each tree of a round
    carried: np.ndarray  # those of the carried root, or zeros
    block: np.ndarray  # g, h and loss of a block of rows, and room for more
    lots: np.ndarray  # random bits for the block
    directions: np.ndarray  # the two projections of the classes
    running: Running
    sorter: Sorter
    levels: np.ndarray  # uint32: a category's present codes and their ranks
    ordered: np.ndarray  # its cells by rank
    scratch: np.ndarray  # a histogram of a tile of columns, all zero between uses
    tile: np.ndarray  # the bytes of a row that it counts
    owners: np.ndarray  # the first drawn column in each
    in_tile: np.ndarray  # by byte of a row, its place there
    digits: np.ndarray  # one column's part of a shared byte, all zero between uses
    sparse: np.ndarray  # a histogram of the sparse columns
    totals: np.ndarray  # by node and output: g, h, weight and rows
    values: np.ndarray  # by node and output
    by_leaf: np.ndarray  # one output's values
