"""Growing one tree, best leaf first, as one thread of a team.

Each turn splits a leaf: every shard moves its rows and adds up the smaller child; the larger child's histogram is
the parent's less that; each thread searches its own columns; and all take the same best split from what was found.

On a short, wide table the parent's histogram would come from main memory, which takes longer than adding up its few
rows. There both children are added up, a tile at a time, and no histogram is kept.
"""

import numpy as np

from sapwood.engine.boost.grid import own_columns_in_kernel
from sapwood.engine.boost.histograms import add_up_tile, merge, running_sums, subtract
from sapwood.engine.boost.layout import padded_cells
from sapwood.engine.boost.partition import list_leaf, list_root, split_leaf
from sapwood.engine.boost.relay import HISTOGRAM, pool
from sapwood.engine.boost.sparse import add_up_sparse
from sapwood.engine.boost.splitting import search_column
from sapwood.engine.boost.state import Data, Desk, Settings, Team
from sapwood.engine.scan import Terms
from sapwood.kernels.compile import Record, i64, inline, routine, u64
from sapwood.kernels.machine import claim
from sapwood.kernels.random import draw, draw_share
from sapwood.kernels.scatter import CACHED_ROWS, TILE
from sapwood.kernels.threads import meet

_padded_cells = inline(padded_cells)
_CARRIED = -1  # in place of the number of rows to add up


@inline
def draw_columns(data: Data, share: float, key: int, desk: Desk) -> int:
    """Draw the tree's columns, each set of them equally likely, and return their number."""
    p, n = data.columns.size, 0
    wanted = max(1, i64(share * p + 1e-9))
    for j in range(p):
        if wanted == p or draw_share(key, j) * (p - j) < wanted - n:
            desk.tree_columns[n] = j
            n = _list_column(j, n, data, desk)
    return n


@inline
def _list_column(j: int, n: int, data: Data, desk: Desk) -> int:
    desk.drawn[n], desk.offsets[n + 1] = j, desk.offsets[n] + 2 * _padded_cells(data.columns[j].n_bins)
    return n + 1


@inline
def grow_tree(
    thread: int, shard: tuple[int, int], key: int, terms: Terms, data: Data, settings: Settings, team: Team, desk: Desk
) -> int:
    """Grow from ``desk.nodes[0]``, and return the number of nodes: none if the team gave up."""
    nodes, splits, count_mask, keeps = desk.nodes, desk.splits, (1 << data.count_bits) - 1, desk.wrap < 0
    n_drawn = draw_columns(data, settings.tree_share, draw(key, 0), desk)
    n_nodes, small, large, n_rows = 1, 0, -1, list_root(team.used, desk.leaves, shard, desk.rows)
    if data.carries and desk.carried[0] == desk.scales[0, 0] and desk.carried[1] == desk.scales[0, 1]:
        n_rows = _CARRIED
    for turn in range(settings.max_leaves - 1 + data.carries):  # to carry, the last leaves need histograms too
        if small >= 0:
            found = team.found[turn & 1]
            for child in range(1 + (large >= 0 and not keeps)):
                n_rows = list_leaf(nodes[large].leaf, team.used, desk.leaves, shard, desk.rows) if child else n_rows
                counted, other, own = large if child else small, large if keeps else -1, found[thread, child:]
                if not _search(thread, key, counted, other, n_rows, n_drawn, terms, data, settings, team, desk, own):
                    return 0
            for child in range(1 + (large >= 0)):
                _choose(found, child, nodes[large if child else small], splits, large if child else small, terms)
        elif not meet(team.barrier, thread):  # keeps the turns' parity apart
            return 0
        parent = 0
        for index in range(1, n_nodes):
            if nodes[index].gain > nodes[parent].gain:
                parent = index
        if nodes[parent].gain <= 0 or turn + 1 == settings.max_leaves:
            break
        split, node = splits[parent], nodes[parent]
        column, left, right = data.columns[split.column], nodes[n_nodes], nodes[n_nodes + 1]
        _make_children(node, split, column.direction, left, right, terms.l2, data.count_bits)
        node.left, node.gain, right.leaf = n_nodes, -node.gain, turn + 1
        for group in range(data.groups.shape[0]):
            desk.alive[n_nodes, group] = desk.alive[parent, group] & data.groups[group, split.column]
            desk.alive[n_nodes + 1, group] = desk.alive[n_nodes, group]
        left_is_small = left.h & count_mask <= right.h & count_mask
        small, large = n_nodes + 1 - left_is_small, n_nodes + left_is_small
        slot = turn + 1 if keeps else 0
        if keeps and not data.carries:
            slot = _free_slot(nodes[:n_nodes], settings.max_leaves - 2 - turn)
        nodes[small].slot, nodes[large].slot = slot, node.slot
        n_nodes += 2
        codes, moved = data.by_column[split.column], (node.leaf, right.leaf, left_is_small)
        n_rows = split_leaf(split, column.is_category, codes, moved, team.used, desk.leaves, shard, desk.rows)
        if not data.carries and (turn + 2 == settings.max_leaves or not _may_split(nodes[large], settings, count_mask)):
            small = -1
    return n_nodes


@inline
def _free_slot(nodes: np.ndarray, turns_left: int) -> int:
    """Return room for a new leaf's histogram: that of a leaf that will never be split, or else the next unused."""
    worst, n_waiting = -1, 0
    for index in range(nodes.size):
        node = nodes[index]
        if node.left < 0 and node.slot >= 0:
            worst = index if worst < 0 or node.gain <= nodes[worst].gain else worst
            n_waiting += 1
    if worst < 0 or (nodes[worst].gain > 0 and n_waiting <= turns_left):
        return n_waiting + 1
    slot, nodes[worst].slot, nodes[worst].gain = nodes[worst].slot, -1, 0.0
    return slot


@inline
def _may_split(node: Record, settings: Settings, count_mask: int) -> bool:
    return node.h & count_mask >= 2 * settings.min_rows and node.depth < settings.max_depth


@inline
def _make_children(
    node: Record, split: Record, direction: int, left: Record, right: Record, l2: float, bits: int
) -> None:
    left.g, left.h, right.g, right.h = split.g, split.h, node.g - split.g, node.h - split.h
    left.leaf = node.leaf
    left.depth = right.depth = node.depth + 1
    left.left = right.left = -1
    left.gain = right.gain = 0.0
    bound_children(
        node, direction, left, right, left.g / ((left.h >> bits) + l2), right.g / ((right.h >> bits) + l2), 0.5
    )


@inline
def bound_children(node: Record, direction: int, left: Record, right: Record, u: float, v: float, share: float) -> None:
    """Pass bounds down and, under a monotone constraint, part the children at a value between ``u`` and ``v``."""
    left.low, left.high, right.low, right.high = node.low, node.high, node.low, node.high
    u, v = min(max(u, node.low), node.high), min(max(v, node.low), node.high)
    between = min(max(u + share * (v - u), node.low), node.high)
    if direction > 0:
        left.high = right.low = between
    elif direction < 0:
        left.low = right.high = between


@inline
def _search(
    thread: int,
    key: int,
    small: int,
    large: int,
    n_rows: int,
    n_drawn: int,
    terms: Terms,
    data: Data,
    settings: Settings,
    team: Team,
    desk: Desk,
    found: np.ndarray,
) -> bool:
    """Make both children's histograms, and write each one's best split among this thread's columns."""
    band, shard = divmod(thread, team.n_shards)
    first, stop = n_drawn * band // team.n_bands, n_drawn * (band + 1) // team.n_bands
    node, alone, is_carried = desk.nodes[small], team.n_shards == 1 and team.relay == 0, n_rows == _CARRIED
    out = desk.histograms[node.slot] if alone else team.partials[shard]
    for at in range(desk.offsets[first], desk.offsets[first if alone else stop], 8):
        claim(out, at)
    found[0].score = found[1].score = 0.0
    if desk.wrap >= 0:  # no child will need this histogram, so only the columns that the node searches are added up
        band_stop, stop = stop, first
        for d in range(first, band_stop):
            if _searches(key, small, d, n_drawn, data, settings, desk):
                stop = _list_column(desk.tree_columns[d], stop, data, desk)
    per_tile = CACHED_ROWS if 2 * data.by_row.dense.shape[1] > data.columns.size else TILE  # or they take few bytes
    n_tiles = 0 if is_carried else (stop - first + per_tile - 1) // per_tile
    if data.by_row.dense.shape[1] <= TILE and desk.wrap < 0:  # as the columns share bytes, one pass holds them all
        n_tiles = min(n_tiles, 1)
    if data.by_row.n_sparse_cells and n_tiles:
        add_up_sparse(n_rows, first, stop, data, team.cells, desk)
    for tile in range(n_tiles + (is_carried or not alone)):
        if tile < n_tiles:
            a, b = first + (stop - first) * tile // n_tiles, first + (stop - first) * (tile + 1) // n_tiles
            add_up_tile(n_rows, a, b, data, team.cells, desk, out)
            if not alone:
                continue
        elif is_carried or pool(team, thread, HISTOGRAM):
            a, b = own_columns_in_kernel(thread, n_drawn, team)
            if not is_carried:
                merge(team.partials, desk.histograms[node.slot], desk.offsets[a], desk.offsets[b])
        else:
            return False
        _search_columns(key, small, large, a, b, n_drawn, terms, data, settings, team, desk, found)
    return meet(team.barrier, thread)


@inline
def _search_columns(
    key: int,
    small: int,
    large: int,
    first: int,
    stop: int,
    n_drawn: int,
    terms: Terms,
    data: Data,
    settings: Settings,
    team: Team,
    desk: Desk,
    found: np.ndarray,
) -> None:
    small_histogram = desk.histograms[desk.nodes[small].slot]
    for d in range(first, stop):
        j, start, end = i64(desk.drawn[d]), i64(desk.offsets[d]), i64(desk.offsets[d + 1])
        for child in range(1 + (large >= 0)):
            index = large if child else small
            node, node_key = desk.nodes[index], draw(key, index + 1)
            histogram = desk.histograms[node.slot]
            if child:
                subtract(histogram, small_histogram, start, end)
            if desk.wrap >= 0 or _searches(key, index, d, n_drawn, data, settings, desk):
                sums = running_sums(histogram, desk, d)
                search_column(sums, data.columns[j], j, node, terms, settings, node_key + j, desk, found[child])


@inline
def _searches(key: int, index: int, d: int, n_drawn: int, data: Data, settings: Settings, desk: Desk) -> bool:
    """Return whether a node searches one of the tree's columns. Its draw holds at least one."""
    j, node_key = i64(desk.tree_columns[u64(d)]), draw(key, index + 1)
    if not _may_split(desk.nodes[index], settings, (1 << data.count_bits) - 1):
        return False
    is_drawn = settings.node_share == 1 or draw_share(node_key, j) < settings.node_share or d == node_key % n_drawn
    return is_drawn and _may_interact(data.groups, desk.alive[index], j)


@inline
def _may_interact(groups: np.ndarray, alive: np.ndarray, j: int) -> bool:
    allowed = groups.shape[0] == 0
    for group in range(groups.shape[0]):
        allowed |= alive[group] & groups[group, j] != 0
    return allowed


@routine
def _choose(found: np.ndarray, child: int, node: Record, splits: np.ndarray, index: int, terms: Terms) -> None:
    """Take the best of the threads' splits, the first column winning a tie, and work out its gain."""
    best = 0
    for thread in range(1, found.shape[0]):
        if found[thread, child].score > found[best, child].score:
            best = thread
    splits[index] = found[best, child]
    weight, rows = node.h >> terms.count_bits, node.h & (1 << terms.count_bits) - 1
    penalty = 0.0 if terms.paired else float(node.g) ** 2 * terms.l2 / (weight + terms.l2)
    gain = splits[index].score - penalty
    node.gain = gain / (weight + 2 * terms.l2) if gain > 4.0 * rows else 0.0  # less is rounding error
