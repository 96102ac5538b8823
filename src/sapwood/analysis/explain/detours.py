"""How each row's prediction changes when one column at a time takes other values.

Rather than predict the table once for each column, a row walks its own way once. At the first split where a
column's other value would turn the other way, a detour starts; most columns never start one. As in
``model.walk``, many rows take each step together and without a branch.
"""

from typing import NamedTuple

import numpy as np

from sapwood.analysis.explain.inputs import Overwrite, overwrite
from sapwood.data.table import Table
from sapwood.kernels.compile import i64, kernel, routine, u64
from sapwood.kernels.machine import address_of, peek, select
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import FLAG_BITS, LEAF, Trees, add_leaf, goes_right
from sapwood.model.walk import GROUP, Walker

MAX_COLUMNS = 1024  # in one call
EVERY_TREE = np.empty((0, 0), np.uint8)
_SWEPT_COLUMNS = 50  # small trees predict so fast that, up to here, predicting again beats the detours
_LOW = 0xFFFFFFFF


class _Room(NamedTuple):
    """A detour is an int64: its node above bit 32, and below that ``column * GROUP + row`` within the group."""

    detours: np.ndarray
    ended: np.ndarray
    started: np.ndarray  # by column and row: the turn in which it last started a detour


def output_changes(
    model: Ensemble, table: Table, columns: dict[int, np.ndarray], threads: int, counted: np.ndarray = EVERY_TREE
) -> np.ndarray:
    """Return the changes in the sum of the trees, by overwritten columns, rows and outputs.

    ``counted`` has bytes of bits by tree and row, and limits each row to some of the trees.
    """
    if not counted.size and model.trees.n_trees > 3 and table.n_columns <= _SWEPT_COLUMNS and model._plan:
        before = model.raw(table, threads)
        after = [model.raw(table.replace({j: values}), threads) for j, values in columns.items()]
        return (np.array(after) - before) * model.divisor
    others = overwrite(model, columns)
    changes = np.zeros((len(columns), table.n_rows, model.n_outputs))
    size = len(changes) * GROUP + 1

    def visit(walker: Walker, start: int, count: int) -> None:
        room = _Room(np.empty(size, np.int64), np.empty(size, np.int64), np.full(size, -1))
        _add_changes(model.trees, walker, start, count, others, counted, room, model.n_outputs, changes.ravel())

    model.each_block(table, visit, threads)
    return changes


@kernel
def _add_changes(
    trees: Trees,
    walker: Walker,
    start: int,
    count: int,
    others: Overwrite,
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
        for first in range(0, count, GROUP):
            n, offset, turn = i64(0), start + first, turn + 1
            for row in range(min(GROUP, count - first)):
                walker.active[n] = row
                n += counted[tree, (offset + row) >> 3] >> ((offset + row) & 7) & 1 if counted.size else 1
            n = _start_detours(nodes, pool, walker, first, offset, n, others, room, turn)
            _follow_detours(nodes, pool, walker.x, first, offset, n, others, room)
            for detour in room.ended[:n]:
                column, row = (detour & _LOW) // GROUP, detour & (GROUP - 1)
                new, old = nodes[u64(detour >> 32)], nodes[walker.leaf[u64(row)]]
                at = (column * others.values.shape[1] + offset + row) * width
                add_leaf(new.cut, i64(new.test), pool, 1.0, out, at)
                add_leaf(old.cut, i64(old.test), pool, -1.0, out, at)


@routine
def _start_detours(
    nodes: np.ndarray,
    pool: np.ndarray,
    walker: Walker,
    first: int,
    offset: int,
    count: int,
    others: Overwrite,
    room: _Room,
    turn: int,
) -> int:
    """Take the active rows to their own leaves, and return the number of detours that start on the way."""
    x, active, leaf = walker.x, walker.active, walker.leaf
    n = 0
    while count:
        kept = 0
        for i in range(count):
            row, index = active[i] & _LOW, active[i] >> 32
            node = nodes[u64(index)]
            test = i64(node.test)
            feature = u64(test >> FLAG_BITS)
            way = goes_right(node.cut, test, pool, x[feature, u64(first + row)])
            slot = others.slot[feature]
            if slot >= 0:
                key = u64(others.column[feature] * GROUP + row)
                turns = goes_right(node.cut, test, pool, others.values[u64(slot), u64(offset + row)]) != way
                room.detours[u64(n)] = index << 32 | i64(key)
                n += turns & (room.started[key] != turn)
                room.started[key] = select(turns, turn, room.started[key])
            child = i64(node.child) + way
            leaf[u64(row)] = child
            active[u64(kept)] = child << 32 | row
            kept += nodes[u64(child)].test & LEAF == 0
        count = kept
    return n


@routine
def _follow_detours(
    nodes: np.ndarray,
    pool: np.ndarray,
    x: np.ndarray,
    first: int,
    offset: int,
    count: int,
    others: Overwrite,
    room: _Room,
) -> None:
    """Take ``count`` detours to their leaves, and list them in ``room.ended``."""
    n_ended = 0
    while count:
        kept = 0
        for detour in room.detours[:count]:
            key, row, node = detour & _LOW, detour & (GROUP - 1), nodes[u64(detour >> 32)]
            test = i64(node.test)
            feature = u64(test >> FLAG_BITS)
            own = address_of(x) + i64(feature) * x.strides[0] + 8 * (first + row)
            other = address_of(others.values) + others.slot[feature] * others.values.strides[0] + 8 * (offset + row)
            value = peek(select(others.column[feature] == key // GROUP, other, own), np.float64)
            child = i64(node.child) + goes_right(node.cut, test, pool, value)
            at_leaf = nodes[u64(child)].test & LEAF != 0
            room.detours[u64(kept)] = room.ended[u64(n_ended)] = child << 32 | key
            kept += 1 - at_leaf
            n_ended += at_leaf
        count = kept
