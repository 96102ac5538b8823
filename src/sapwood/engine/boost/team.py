"""The shape of the teams of threads, and the room that they work in."""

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


def count_teams(data: Data, leaves: int, trees_per_round: int, threads: int) -> int:
    """Return the teams among which to share out a round's trees. The threads of one team meet at every split."""
    n_rows, p = data.by_row.dense.shape
    cycles = 3 * (n_rows * (p + 4) + 4 * data.by_row.entries.size + leaves * count_cells(data.columns))  # of a tree

    def cost(teams: int) -> float:
        size = threads // teams
        return math.ceil(trees_per_round / teams) * (cycles / size + 12_000 * leaves * (size > 1))

    return min(range(1, min(threads, trees_per_round, 1 + cycles * trees_per_round // 100_000) + 1), key=cost)


def new_scores(n_rows: int, settings: Settings, objective: Objective, n_outputs: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the teams' ``scores`` and ``given``."""
    models, given = 1 + settings.refit, {SOFTMAX: n_outputs, GIVEN: 2}.get(objective.kind, 0)
    require_memory(8 * n_rows * models * (n_outputs + given), "Boosting's scores")
    return aligned((models, n_outputs, n_rows), np.float64), aligned((models, given, n_rows), np.float64)


def new_teams(
    data: Data,
    settings: Settings,
    objective: Objective,
    scores: np.ndarray,
    given: np.ndarray,
    threads: int,
    alone: bool,
) -> tuple[list[Team], list[Desk]]:
    """Return what each team's threads share, and the desks team by team. There may be fewer than ``threads``.

    Unless this process is ``alone``, there is one team, as the processes keep in step.
    """
    n_outputs, leaves, by_quantile = scores.shape[1], settings.max_leaves, objective.leaf_quantile >= 0
    width = n_outputs if settings.vector_leaves else 1
    n_teams = count_teams(data, leaves, n_outputs // width, threads) if alone else 1
    n_shards, n_bands = choose_grid(data, threads // n_teams)
    size, n, n_stripes, n_cells = n_shards * n_bands, data.y.size, data.positions.size, count_cells(data.columns)
    n_histograms, league = leaves if data.carries else leaves // 2 + 2, new_barrier(n_teams * size)
    needed = n_teams * 16 * n_cells * (n_histograms + n_shards) + scores.nbytes + given.nbytes
    require_memory(needed, "Boosting's histograms and scores")
    teams = [
        Team(
            scores=scores,
            given=given,
            cells=aligned(n if data.packing else 2 * n, np.int64),
            used=aligned(n // 8, np.uint8),
            leaves=aligned((n_bands, n), np.uint8 if leaves <= 256 else np.uint16),
            sums=aligned((n_stripes, 4), np.float64),
            peaks=aligned((n_stripes, 2), np.float64),
            roots=aligned((n_stripes, 2), np.int64),
            tallies=aligned((1 if by_quantile else n_stripes, width, leaves, 4), np.float64),
            buckets=aligned((size * by_quantile, leaves, N_BUCKETS, 4), np.float64),
            spans=aligned(leaves, SPAN),
            histograms=aligned((n_histograms, 2 * n_cells), np.int64),
            partials=aligned((n_shards, 2 * n_cells), np.int64),
            found=aligned((2, size, 2), SPLIT),
            barrier=new_barrier(size),
            n_shards=n_shards,
            n_bands=n_bands,
            number=number,
            n_teams=n_teams,
            league=league,
        )
        for number in range(n_teams)
    ]
    shard_rows = math.ceil(n_stripes / n_shards) * int(np.diff(data.stripes).max())
    return teams, [_new_desk(data, shard_rows, leaves, n_outputs // width, width) for _ in range(n_teams * size)]


def _new_desk(data: Data, shard_rows: int, leaves: int, trees_per_round: int, width: int) -> Desk:
    return Desk(
        rows=np.empty(shard_rows + 64, np.uint32),
        nodes=aligned(2 * leaves, NODE),
        splits=aligned(2 * leaves, SPLIT),
        alive=np.ones((2 * leaves, len(data.groups)), np.uint8),
        drawn=aligned(data.columns.size, np.uint32),
        offsets=aligned(data.columns.size + 1, np.int64),
        scales=aligned((trees_per_round, 2), np.float64),
        carried=aligned(2, np.float64),
        block=aligned((8, BLOCK), np.float64),
        lots=aligned(BLOCK // 4, np.int64),
        directions=aligned((2, width), np.float64),
        running=new_running(256),
        sorter=new_sorter(256),
        levels=aligned((2, 256 + 32), np.uint32),
        ordered=aligned(2 * (256 + 16), np.int64),
        scratch=aligned(2 * min(data.columns.size, TILE) * STRIDE, np.int64),
        tile=aligned(TILE, np.uint32),
        owners=aligned(TILE, np.int64),
        in_tile=aligned(data.columns.size, np.uint32),
        digits=aligned(2 * STRIDE, np.int64),
        sparse=aligned(2 * data.by_row.n_sparse_cells + 16, np.int64),
        totals=aligned((2 * leaves, width, 4), np.float64),
        values=aligned((2 * leaves, width), np.float64),
        by_leaf=aligned(leaves, np.float64),
    )
