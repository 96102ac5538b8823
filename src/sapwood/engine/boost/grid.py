"""How threads form teams, and how a team shares out the rows and the columns."""

import math

import numpy as np

from sapwood.engine.boost.layout import padded_cells
from sapwood.engine.boost.state import Data, Team
from sapwood.kernels.compile import inline

_CACHE_BYTES = 20 << 20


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


def pays_to_keep(data: Data, leaves: int) -> bool:
    """Return whether subtracting from a kept histogram is quicker than adding up the larger child's rows.

    It is while the histograms stay in the cache. Otherwise, at 255 bins and 31 leaves, it is from about 3,000 rows.
    """
    kept_cells = count_cells(data.columns) * (leaves // 2 + 2)
    work = data.by_row.dense.size + 4 * data.by_row.entries.size
    return data.carries or 16 * kept_cells < _CACHE_BYTES or work > 0.7 * kept_cells


def own_columns(thread: int, n_drawn: int, team: Team) -> tuple[int, int]:
    """Return the run of drawn columns that a thread searches: its shard's part of its band."""
    band, shard = divmod(thread, team.n_shards)
    first, stop = n_drawn * band // team.n_bands, n_drawn * (band + 1) // team.n_bands
    return first + (stop - first) * shard // team.n_shards, first + (stop - first) * (shard + 1) // team.n_shards


own_columns_in_kernel = inline(own_columns)


def count_teams(data: Data, leaves: int, trees_per_round: int, threads: int) -> int:
    """Return the teams among which to share out a round's trees. The threads of one team meet at every split."""
    n_rows, p = data.by_row.dense.shape
    cycles = 3 * (n_rows * (p + 4) + 4 * data.by_row.entries.size + leaves * count_cells(data.columns))  # of a tree

    def cost(teams: int) -> float:
        size = threads // teams
        return math.ceil(trees_per_round / teams) * (cycles / size + 12_000 * leaves * (size > 1))

    return min(range(1, min(threads, trees_per_round, 1 + cycles * trees_per_round // 100_000) + 1), key=cost)
