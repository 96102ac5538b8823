"""The boosting loop, as each thread of a team runs it."""

import numpy as np

from sapwood.data.codes import BLOCK
from sapwood.engine.boost.carrying import carry_root
from sapwood.engine.boost.cells import rescale, write_cells
from sapwood.engine.boost.gradients import (
    draw_directions,
    fill_block,
    fill_class_losses,
    fill_probabilities,
    project_block,
)
from sapwood.engine.boost.grower import grow_tree
from sapwood.engine.boost.histograms import COUNTED, ROUNDED
from sapwood.engine.boost.leaves import add_values, settle, tally, total_cells, total_nodes, write_tree
from sapwood.engine.boost.quantiles import total_quantiles
from sapwood.engine.boost.relay import SUMS, TALLIES, pool
from sapwood.engine.boost.state import (
    HELD_LOSS,
    SUM_G,
    SUM_H,
    TRAIN_LOSS,
    TRAINS,
    Data,
    Desk,
    Objective,
    Settings,
    Team,
)
from sapwood.engine.scan import Terms
from sapwood.kernels.compile import inline, rolled_kernel
from sapwood.kernels.random import draw
from sapwood.kernels.threads import meet
from sapwood.model.nodes import Trees

_LEAST_HESSIAN = 1e-3  # in a leaf, for the losses whose hessian can vanish
_MOST_L2 = 1e100  # in the cells' units; more chooses the same splits, but overflows their scores


@rolled_kernel
def run_rounds(
    thread: int,
    key: int,
    first_round: int,
    rates: np.ndarray,
    objective: Objective,
    settings: Settings,
    data: Data,
    team: Team,
    desk: Desk,
    quantile: float | None,
    n_classes: int | None,
    out: Trees,
    losses: np.ndarray,
) -> bool:
    """Run a round for each rate. Write this team's trees, and the summed losses before each round and after the last.

    ``quantile`` is the leaves', and ``n_classes`` is for over two. None for either leaves its code uncompiled.
    Return False if the team gave up or the gradients are no longer finite.
    """
    n_stripes, n_threads = data.stripes.size - 1, team.n_shards * team.n_bands
    shard = thread % team.n_shards
    place = shard * team.n_bands + thread // team.n_shards  # so that a thread's stripes lie in its shard
    mine = n_stripes * place // n_threads, n_stripes * (place + 1) // n_threads
    rows = (
        data.stripes[n_stripes * shard // team.n_shards],
        data.stripes[n_stripes * (shard + 1) // team.n_shards],
    )
    per_round, n_trees = desk.scales.shape[0], 0
    for done in range(rates.size + 1):
        round_key, loss = draw(key, first_round + done), losses[done]
        if n_classes is not None and not _share_out(team.number * n_threads + place, data, team):
            return False
        for k in range(team.number, per_round, team.n_teams):
            scales, root = desk.scales[k], desk.nodes[0]
            if not _make_cells(thread, mine, round_key, k, n_classes, objective, settings, data, team, desk, loss):
                return False
            if done == rates.size:
                return True
            root.depth, root.left, root.leaf, root.slot = 0, -1, 0, 0
            root.gain, root.low, root.high = 0.0, -np.inf, np.inf
            least = _LEAST_HESSIAN * scales[1] if objective.max_step < np.inf else 0.0
            l2, paired = min(settings.l2 * scales[1], _MOST_L2), settings.vector_leaves
            terms = Terms(data.count_bits, settings.min_rows, least, l2, paired, 0, -np.inf, np.inf)
            n_nodes = grow_tree(thread, rows, draw(round_key, k + 2), terms, data, settings, team, desk)
            if n_nodes == 0:
                return False
            for model in range(team.scores.shape[0]):
                if not _fit_leaves(thread, mine, model, k, n_nodes, objective, settings, data, team, desk, quantile):
                    return False
                _advance(mine, n_nodes, k, rates[done], data, team.scores[model], desk)
                if data.carries and model == 0:
                    carry_root(thread, n_nodes, rates[done], data, team, desk)
            if thread == 0:
                write_tree(n_nodes, n_trees, k, rates[done], scales[1] / scales[0] / scales[0], data, desk, out)
            n_trees += 1
    return True


@inline
def _share_out(seat: int, data: Data, team: Team) -> bool:
    """Turn the scores into probabilities. A lone team's threads each take their own rows, and need not meet."""
    n_stripes, n_seats = data.stripes.size - 1, team.n_teams * team.n_shards * team.n_bands
    start, stop = data.stripes[n_stripes * seat // n_seats], data.stripes[n_stripes * (seat + 1) // n_seats]
    if team.n_teams > 1 and not meet(team.league, seat):
        return False
    for model in range(team.scores.shape[0]):
        fill_probabilities(team.scores[model], team.given[model], start, stop)
    return team.n_teams == 1 or meet(team.league, seat)


@inline
def _make_cells(
    thread: int,
    mine: tuple[int, int],
    key: int,
    k: int,
    n_classes: int | None,
    objective: Objective,
    settings: Settings,
    data: Data,
    team: Team,
    desk: Desk,
    losses: np.ndarray,
) -> bool:
    """Write the cells and the root's sum of them. The last round's scales nearly always fit; if not, start again."""
    scales, paired, root = desk.scales[k], settings.vector_leaves, desk.nodes[0]
    if n_classes is not None and paired:
        draw_directions(draw(key, 1), desk.directions)
    while True:
        for stripe in range(mine[0], mine[1]):
            team.sums[stripe, 0] = team.sums[stripe, 1] = team.sums[stripe, 2] = team.sums[stripe, 3] = 0
            team.peaks[stripe, 0] = team.peaks[stripe, 1] = team.roots[stripe, 0] = team.roots[stripe, 1] = 0
            for row in range(data.stripes[stripe], data.stripes[stripe + 1], BLOCK):
                fill_block(objective, data.y, team.scores[0], team.given[0], k, row, desk.block)
                if n_classes is not None and k == 0:
                    fill_class_losses(data.y, team.given[0], row, desk.block)
                if n_classes is not None and paired:
                    project_block(data.y, team.given[0], desk.directions, row, desk.block)
                write_cells(data, stripe, row, scales, draw(key, 0), settings, team, desk)
        if not pool(team, thread, SUMS):
            return False
        g = h = peak_g = peak_h = train_loss = held_loss = 0.0
        root.g = root.h = 0
        for stripe in range(team.sums.shape[0]):
            sums = team.sums[stripe]
            g, h = g + sums[SUM_G], h + sums[SUM_H]
            train_loss, held_loss = train_loss + sums[TRAIN_LOSS], held_loss + sums[HELD_LOSS]
            peak_g, peak_h = max(peak_g, team.peaks[stripe, 0]), max(peak_h, team.peaks[stripe, 1])
            root.g, root.h = root.g + team.roots[stripe, 0], root.h + team.roots[stripe, 1]
        if thread == 0 and k == 0:
            losses[0], losses[1] = train_loss, held_loss
        if not g + h + abs(train_loss) < 1e290:
            return False
        scale_g = rescale(scales[0], max(g / data.tops[0], peak_g / data.limit), data.packing == ROUNDED)
        scale_h = rescale(scales[1], max(h / data.tops[1], peak_h / data.limit), data.packing == ROUNDED)
        scale_h = 1.0 if data.packing == COUNTED else scale_h
        if scale_g == scales[0] and scale_h == scales[1]:
            return True
        scales[0], scales[1] = scale_g, scale_h
        if not meet(team.barrier, thread):
            return False


@inline
def _fit_leaves(
    thread: int,
    mine: tuple[int, int],
    model: int,
    k: int,
    n_nodes: int,
    objective: Objective,
    settings: Settings,
    data: Data,
    team: Team,
    desk: Desk,
    quantile: float | None,
) -> bool:
    """Write the nodes' values. Model 0 has the training rows; model 1, the refit, has the held-out rows too."""
    scores, last_role, leaves = team.scores[model], TRAINS + model, desk.leaves
    from_cells = quantile is None and model == 0 and not settings.vector_leaves
    from_cells &= not (data.carries and data.weight.size > 0)  # a carried root's rounding could swamp a light leaf
    if data.weight.size or not from_cells:
        if quantile is not None:
            start, stop = data.stripes[mine[0]], data.stripes[mine[1]]
            if not total_quantiles(thread, quantile, data, team, scores[0], leaves, last_role, start, stop, desk.rows):
                return False
        else:
            if model and not meet(team.barrier, thread):  # others may still be reading the first model's
                return False
            for stripe in range(mine[0], mine[1]):
                start, stop = data.stripes[stripe], data.stripes[stripe + 1]
                given, out = team.given[model], team.tallies[stripe]
                tally(objective, data, scores, given, leaves, k, last_role, start, stop, desk.block, out)
            if not pool(team, thread, TALLIES):
                return False
        total_nodes(desk.nodes[:n_nodes], team.tallies, desk.totals)
    if from_cells:
        total_cells(desk.nodes[:n_nodes], data.count_bits, desk.scales[k], data.weight.size == 0, desk.totals)
    settle(n_nodes, objective, settings, data.columns, desk)
    return True


@inline
def _advance(
    mine: tuple[int, int],
    n_nodes: int,
    k: int,
    rate: float,
    data: Data,
    scores: np.ndarray,
    desk: Desk,
) -> None:
    """Add the tree to the scores of this thread's rows."""
    start, stop = data.stripes[mine[0]], data.stripes[mine[1]]
    for output in range(desk.values.shape[1]):
        for index in range(n_nodes):  # a left child comes after its parent, whose number it has
            desk.by_leaf[desk.nodes[index].leaf] = rate * desk.values[index, output]
        add_values(desk.by_leaf, desk.leaves[start:stop], scores[k + output, start:stop])
