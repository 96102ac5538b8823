"""The shape of a team of threads, and the room that it works in."""

import math

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.layout import padded_cells
from sapwood.engine.boost.losses import GIVEN, SOFTMAX
from sapwood.engine.boost.quantiles import N_BUCKETS
from sapwood.engine.boost.state import NODE, SPAN, SPLIT, Data, Desk, Objective, Settings, Team
from sapwood.engine.ranking import new_sorter
from sapwood.engine.scan import new_running
from sapwood.kernels.memory import aligned, require_memory
from sapwood.kernels.scatter import STRIDE, TILE
from sapwood.kernels.threads import new_barrier


def count_cells(columns: np.ndarray) -> int:
    """Return the cells of one histogram."""
    return int(padded_cells(columns["n_bins"]).sum())


def choose_grid(data: Data, threads: int) -> tuple[int, int]:
    """Return the shards and bands of the team. Shards must merge histograms; bands repeat each other's partitions."""
    (n_rows, p), n_cells, n_entries = data.by_row.dense.shape, count_cells(data.columns), data.by_row.entries.size
    threads = max(1, min(threads, (n_rows * p + n_entries + 8 * n_cells) // 12_000))

    def cost(grid: tuple[int, int]) -> float:
        shards, bands = grid
        merging = 130 * n_cells / bands if shards > 1 else 0
        return (n_rows * (4 * math.ceil(p / bands) + 14) + 16 * n_entries) / shards + merging

    return min(((shards, threads // shards) for shards in range(1, min(threads, data.positions.size) + 1)), key=cost)


def new_team(
    data: Data, settings: Settings, objective: Objective, n_outputs: int, threads: int
) -> tuple[Team, list[Desk]]:
    """Return what the threads share, and a desk for each. There may be fewer than ``threads``."""
    n_shards, n_bands = choose_grid(data, threads)
    threads, leaves, models = n_shards * n_bands, settings.max_leaves, 1 + settings.refit
    n, n_stripes, n_cells = data.y.size, data.positions.size, count_cells(data.columns)
    width, by_quantile = n_outputs if settings.vector_leaves else 1, objective.leaf_quantile >= 0
    given = {SOFTMAX: n_outputs, GIVEN: 2}.get(objective.kind, 0)
    needed = 16 * n_cells * (leaves // 2 + 2 + n_shards) + 8 * n * models * (n_outputs + given)
    require_memory(needed, "Boosting's histograms and scores")
    team = Team(
        scores=aligned((models, n_outputs, n), np.float64),
        given=aligned((models, given, n), np.float64),
        cells=aligned(n if data.packing else 2 * n, np.int64),
        used=aligned(n // 8, np.uint8),
        leaves=aligned((n_bands, n), np.uint8 if leaves <= 256 else np.uint16),
        sums=np.zeros((n_stripes, 4)),
        peaks=np.zeros((n_stripes, 2)),
        roots=np.zeros((n_stripes, 2), np.int64),
        tallies=aligned((1 if by_quantile else n_stripes, width, leaves, 4), np.float64),
        buckets=aligned((threads * by_quantile, leaves, N_BUCKETS, 4), np.float64),
        spans=aligned(leaves, SPAN),
        histograms=aligned((leaves // 2 + 2, 2 * n_cells), np.int64),
        partials=aligned((n_shards, 2 * n_cells), np.int64),
        found=aligned((2, threads, 2), SPLIT),
        barrier=new_barrier(threads),
        n_shards=n_shards,
        n_bands=n_bands,
    )
    shard_rows = math.ceil(n_stripes / n_shards) * int(np.diff(data.stripes).max())
    return team, [_new_desk(data, shard_rows, leaves, n_outputs // width, width) for _ in range(threads)]


def _new_desk(data: Data, shard_rows: int, leaves: int, trees_per_round: int, width: int) -> Desk:
    return Desk(
        rows=np.empty(shard_rows + 64, np.uint32),
        nodes=aligned(2 * leaves, NODE),
        splits=aligned(2 * leaves, SPLIT),
        alive=np.ones((2 * leaves, len(data.groups)), np.uint8),
        drawn=np.empty(data.columns.size, np.uint32),
        offsets=np.zeros(data.columns.size + 1, np.int64),
        scales=np.zeros((trees_per_round, 2)),
        block=aligned((8, BLOCK), np.float64),
        lots=np.zeros(BLOCK // 4, np.int64),
        directions=np.empty((2, width)),
        running=new_running(256),
        sorter=new_sorter(256),
        levels=np.empty((2, 256 + 32), np.uint32),
        ordered=np.empty(2 * (256 + 16), np.int64),
        scratch=aligned(2 * min(data.columns.size, TILE) * STRIDE, np.int64),
        tile=np.empty(TILE, np.uint32),
        owners=np.empty(TILE, np.int64),
        in_tile=np.zeros(data.columns.size, np.uint32),
        digits=aligned(2 * STRIDE, np.int64),
        sparse=aligned(2 * data.by_row.n_sparse_cells + 16, np.int64),
        totals=aligned((2 * leaves, width, 4), np.float64),
        values=np.empty((2 * leaves, width)),
        by_leaf=np.empty(leaves),
    )
