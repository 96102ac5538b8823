"""How each row's prediction changes when one column at a time is shuffled.

Rather than predict the table once for each column and shuffle, a row walks its own way once. At the first split
where a shuffled value would turn the other way, a detour starts; in a deep tree on 20 columns, about 5 do for each
shuffle. The shuffles of a column fill the lanes of a vector, and so do the detours, as the rows do in ``model.walk``.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.table import Table
from sapwood.kernels.compile import Record, i64, inline, kernel, routine, u64
from sapwood.kernels.machine import select, trailing_zeros
from sapwood.kernels.simd import bits, load, pick, resize, splat, store, view, where
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import FLAG_BITS, LEAF, Trees, add_leaf, goes_right
from sapwood.model.walk import Walker, go_right

MAX_COLUMNS, MAX_SHUFFLES = 1024, 8  # in one call
EVERY_TREE = np.empty((0, 0), np.uint8)
_ROWS = 32  # whose detours are followed together
_SWEPT_COLUMNS = 50  # small trees predict so fast that, up to here, predicting again beats the detours


class _Shuffles(NamedTuple):
    slot: np.ndarray  # each column's place among the shuffled ones, or -1
    values: np.ndarray  # flat by those places, rows and shuffles, with a vector's room at the end
    n_rows: int
    repeats: int


class _Room(NamedTuple):
    """By detour, but for ``started``."""

    names: np.ndarray  # its column above bit 32, its shuffle above bit 16, and its row within the block below
    values: np.ndarray  # the shuffled one
    at: np.ndarray  # uint32: twice its node
    words: np.ndarray  # that node's test and child
    cells: np.ndarray  # uint32: the cell of `x` that the node tests
    ended: np.ndarray  # pairs of a name and a leaf
    started: np.ndarray  # by shuffled column and row: the turn, above a bit for each shuffle that has a detour in it


def output_changes(
    model: Ensemble, table: Table, columns: dict[int, np.ndarray], threads: int, counted: np.ndarray = EVERY_TREE
) -> np.ndarray:
    """Return the changes in the sum of the trees, by columns, shuffles, rows and outputs.

    ``columns`` has each one's values by shuffles and rows. ``counted`` has bytes of bits by tree and row, and limits
    each row to some of a forest's trees.
    """
    has_lookups = model.features.source.size > table.n_columns  # as only boosted trees have
    is_small = model.trees.n_trees > 3 and model.leaves_per_tree <= 256
    is_swept = is_small and table.n_columns <= _SWEPT_COLUMNS and not counted.size and model.plan
    if has_lookups or is_swept:
        after = [[model.raw(table.replace({j: x}), threads) for x in values] for j, values in columns.items()]
        return (np.array(after) - model.raw(table, threads)) * model.divisor
    values, slot = np.array(list(columns.values()), np.float64), np.full(table.n_columns, -1)
    slot[list(columns)] = np.arange(len(columns))
    shuffles = _Shuffles(slot, np.append(values.swapaxes(1, 2), np.zeros(8)), table.n_rows, values.shape[1])
    changes, size = np.zeros((*values.shape, model.n_outputs)), _ROWS * len(columns) * shuffles.repeats + 8

    def visit(walker: Walker, start: int, count: int) -> None:
        kinds = (np.int64, np.float64, np.uint32, np.int64, np.uint32)
        by_detour = [np.zeros(size, kind) for kind in kinds]
        room = _Room._make([*by_detour, np.empty((size, 2), np.int64), np.zeros(size, np.int64)])
        _add_changes(model.trees, walker, start, count, shuffles, counted, room, model.n_outputs, changes.ravel())

    model.each_block(table, visit, threads)
    return changes


@kernel
def _add_changes(
    trees: Trees,
    walker: Walker,
    start: int,
    count: int,
    shuffles: _Shuffles,
    counted: np.ndarray,
    room: _Room,
    width: int,
    out: np.ndarray,
) -> None:
    turn = i64(0)
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] :], trees.pool[trees.pool_starts[tree] :]
        if nodes[0].test & LEAF:
            continue
        for first in range(0, count, _ROWS):
            n, turn = i64(0), turn + 1
            for row in range(first, min(first + _ROWS, count)):
                walker.active[n] = row
                n += counted[tree, (start + row) >> 3] >> ((start + row) & 7) & 1 if counted.size else 1
            n = _start_detours(nodes, pool, walker, start, n, shuffles, room, turn)
            _follow_detours(nodes.view(np.int64), pool, walker.x, n, room)
            for i in range(n):
                name, new = room.ended[i, 0], nodes[u64(room.ended[i, 1])]
                row, line = name & 0xFFFF, shuffles.slot[u64(name >> 32)] * shuffles.repeats + (name >> 16 & 7)
                old, at = nodes[walker.leaf[u64(row)]], (line * shuffles.n_rows + start + row) * width
                add_leaf(new.cut, i64(new.test), pool, 1.0, out, at)
                add_leaf(old.cut, i64(old.test), pool, -1.0, out, at)


@routine
def _start_detours(
    nodes: np.ndarray,
    pool: np.ndarray,
    walker: Walker,
    start: int,
    count: int,
    shuffles: _Shuffles,
    room: _Room,
    turn: int,
) -> int:
    """Take the active rows to their own leaves, and return the number of detours that start on the way."""
    n, active = i64(0), walker.active
    while count:
        kept = 0
        for i in range(count):
            row, node = active[i] & 0xFFFF, nodes[u64(active[i] >> 32)]
            test, column = i64(node.test), i64(node.test >> FLAG_BITS)
            way = i64(goes_right(node.cut, test, pool, walker.x[u64(column), u64(row)]))
            n = _branch_off(node, way, pool, start, row, shuffles, room, turn, n)
            child = i64(node.child) + way
            walker.leaf[u64(row)] = child
            active[u64(kept)] = child << 32 | row
            kept += nodes[u64(child)].test & LEAF == 0
        count = kept
    return n


@inline
def _branch_off(
    node: Record, way: int, pool: np.ndarray, start: int, row: int, shuffles: _Shuffles, room: _Room, turn: int, n: int
) -> int:
    """Add to the ``n`` detours those of the shuffles that first leave a row's way at this split."""
    test, column = i64(node.test), i64(node.test >> FLAG_BITS)
    slot = shuffles.slot[u64(column)]
    if slot < 0:
        return n
    first, place = (slot * shuffles.n_rows + start + row) * shuffles.repeats, u64(slot * _ROWS + (row & _ROWS - 1))
    ways = go_right(splat(node.cut, 8), splat(test, 8), pool, load(shuffles.values, first, 8))
    mark = select(room.started[place] >> 8 == turn, room.started[place], turn << 8)
    turning = bits(ways != way) & ~mark & (1 << shuffles.repeats) - 1
    room.started[place] = mark | turning
    while turning:
        shuffle = trailing_zeros(turning)
        turning &= turning - 1
        room.names[u64(n)] = column << 32 | shuffle << 16 | row
        room.values[u64(n)] = shuffles.values[u64(first + shuffle)]
        room.at[u64(n)] = 2 * (node.child + 1 - way)
        n += 1
    return n


@routine
def _follow_detours(words: np.ndarray, pool: np.ndarray, x: np.ndarray, count: int, room: _Room) -> None:
    """Take ``count`` detours to their leaves, and list them in ``room.ended``. ``words`` has two for each node."""
    names, values, at, n_ended = room.names, room.values, room.at, 0
    while count:
        store(names, count, splat(names[0], 8))
        store(at, count, splat(at[0], 8))
        for _ in range(4):
            for i in range(0, count, 8):
                word = pick(words[1:], at, i, 8)
                column = where(word & LEAF == 0, (word & 0xFFFFFFFF) >> FLAG_BITS, 0)
                store(room.words, i, word)
                store(room.cells, i, resize(column * x.shape[1] + (load(names, i, 8) & 0xFFFF), np.uint32))
            for i in range(0, count, 8):
                word, cut = load(room.words, i, 8), view(pick(words, at, i, 8), np.float64)
                is_shuffled = (word & 0xFFFFFFFF) >> FLAG_BITS == load(names, i, 8) >> 32
                right = go_right(cut, word, pool, where(is_shuffled, load(values, i, 8), pick(x, room.cells, i, 8)))
                store(at, i, where(word & LEAF == 0, resize((word >> 32) + right << 1, np.uint32), load(at, i, 8)))
        kept = 0
        for i in range(count):
            name, value, place = names[i], values[i], at[i]
            names[u64(kept)], values[u64(kept)], at[u64(kept)] = name, value, place
            room.ended[u64(n_ended), 0], room.ended[u64(n_ended), 1] = name, place >> 1
            at_leaf = words[u64(place + 1)] & LEAF != 0
            kept, n_ended = kept + 1 - at_leaf, n_ended + at_leaf
        count = kept
