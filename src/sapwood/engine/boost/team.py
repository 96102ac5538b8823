"""The room that teams of threads work in."""

import math
from typing import Any

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.grid import choose_grid, count_cells, count_teams, own_columns, pays_to_keep
from sapwood.engine.boost.layout import padded_cells
from sapwood.engine.boost.losses import GIVEN, SOFTMAX
from sapwood.engine.boost.quantiles import N_BUCKETS
from sapwood.engine.boost.state import NODE, SPAN, SPLIT, Data, Desk, Objective, Settings, Team
from sapwood.engine.ranking import new_sorter
from sapwood.engine.scan import new_running
from sapwood.kernels.memory import aligned, require_memory
from sapwood.kernels.scatter import STRIDE, TILE
from sapwood.kernels.threads import new_barrier

_TILE_ROOM = 2 * 256 * TILE  # integers; a power of two
_PAGE = 4096 + 64  # bytes, and a line more so that the parts start in different cache sets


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
    keeps = n_shards > 1 or not alone or pays_to_keep(data, leaves)
    needed = n_teams * 16 * n_cells * (n_histograms * keeps + n_shards) + scores.nbytes + given.nbytes
    require_memory(needed, "Boosting's histograms and scores")
    teams = [
        Team(
            scores=scores,
            given=given,
            cells=aligned(n if data.packing else 2 * n, np.int64),
            used=aligned(n // 8, np.uint8),
            sums=aligned((n_stripes, 4), np.float64),
            peaks=aligned((n_stripes, 2), np.float64),
            roots=aligned((n_stripes, 2), np.int64),
            tallies=aligned((1 if by_quantile else n_stripes, width, leaves, 4), np.float64),
            buckets=aligned((size * by_quantile, leaves, N_BUCKETS, 4), np.float64),
            spans=aligned(leaves, SPAN),
            partials=aligned((n_shards, 2 * n_cells), np.int64),
            found=aligned((2, size, 1 + _PAGE // SPLIT.itemsize), SPLIT),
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
    desks, kind = [], np.uint8 if leaves <= 256 else np.uint16
    for _ in teams:
        by_row = [view[0] for _ in range(n_bands) for view in _views_apart(1, n, kind, n_shards)]
        if keeps:
            histograms, wrap = _views_apart(n_histograms, 2 * n_cells, np.int64, size), -1
        else:
            histograms, wrap = [aligned((1, _TILE_ROOM + 2 * STRIDE), np.int64) for _ in by_row], _TILE_ROOM - 1
        for own in zip(histograms, by_row, strict=True):
            desks.append(_new_desk(data, shard_rows, wrap, *own, leaves, n_outputs // width, width))
    return teams, desks


def _views_apart(count: int, size: int, dtype: Any, threads: int) -> list[np.ndarray]:
    """Return a view for each of the threads that share out an array's rows in order, with a page between their parts.

    A processor reads on past the end of a run, which would take a neighbour's lines from it at every split.
    """
    gap = _PAGE // np.dtype(dtype).itemsize
    width = size + gap * threads * (threads > 1)
    room = aligned(count * width + gap * threads, dtype)
    return [room[gap * thread :][: count * width].reshape(count, width) for thread in range(threads)]


def _new_desk(
    data: Data,
    shard_rows: int,
    wrap: int,
    histograms: np.ndarray,
    by_row: np.ndarray,
    leaves: int,
    trees: int,
    width: int,
) -> Desk:
    return Desk(
        rows=np.empty(shard_rows + 64, np.uint32),
        histograms=histograms,
        wrap=wrap,
        leaves=by_row,
        nodes=aligned(2 * leaves, NODE),
        splits=aligned(2 * leaves, SPLIT),
        alive=np.ones((2 * leaves, len(data.groups)), np.uint8),
        tree_columns=aligned(data.columns.size, np.uint32),
        drawn=aligned(data.columns.size, np.uint32),
        offsets=aligned(data.columns.size + 1, np.int64),
        scales=aligned((trees, 2), np.float64),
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


def hand_over(data: Data, teams: list[Team], desks: list[Desk]) -> tuple[np.ndarray, ...]:
    """Return what teams of another shape need to grow the same trees from here: the scales, and any carried root."""
    leads = desks[:: len(desks) // len(teams)]
    scales = np.array([leads[k % len(leads)].scales[k] for k in range(len(desks[0].scales))])
    return scales, desks[0].carried, np.concatenate(_root_parts(data, teams[0], desks))


def take_over(kept: tuple[np.ndarray, ...], data: Data, teams: list[Team], desks: list[Desk]) -> None:
    scales, carried, root = kept
    for desk in desks:
        desk.scales[:], desk.carried[:] = scales, carried
    for part in _root_parts(data, teams[0], desks):
        part[:], root = root[: part.size], root[part.size :]


def _root_parts(data: Data, team: Team, desks: list[Desk]) -> list[np.ndarray]:
    offsets = np.cumsum([0, *2 * padded_cells(data.columns["n_bins"])]) * data.carries
    runs = (own_columns(thread, data.columns.size, team) for thread in range(team.n_shards * team.n_bands))
    return [
        desk.histograms[0, offsets[first] : offsets[stop]] for desk, (first, stop) in zip(desks, runs, strict=False)
    ]
