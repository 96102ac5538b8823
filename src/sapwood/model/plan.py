"""Trees laid out for ``circuit``: the questions that they ask, a gate for each split, and the leaves."""

from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import Record, i64, inline, kernel
from sapwood.kernels.memory import aligned
from sapwood.model.nodes import FLAG_BITS, LEAF, POOLED, Trees
from sapwood.model.questions import WORDS, Questions, find_questions
from sapwood.model.slices import ENTRIES, MOST_SLICED, slice_up

GROUP = 4  # small trees that are worked out together; trees of one zero leaf fill the last group
_MOST_LEAVES, _MOST_GROUPED_LEAVES = 4000, 256  # of a tree; a group's masks are named in 16 bits
_ANSWERS_PER_TREE = 500  # beyond these, a walk is quicker
_MOST_VALUES, _MOST_ANSWERS = 1 << 25, 1 << 19

_GATE = np.dtype([("answer", np.uint32), ("low", np.uint16), ("high", np.uint16)])  # a group's k-th writes mask k + 2
# A node, its first leaf, and the masks of the rows that end in or beyond that leaf, and beyond its last.
_WAITING = np.dtype([(name, np.int64) for name in ("tree", "node", "leaf", "low", "high")])


class Plan(NamedTuple):
    questions: Questions
    group: int  # trees
    gates: np.ndarray  # group by group, parents first
    n_leaves: np.ndarray  # by tree
    leaf_starts: np.ndarray  # by tree, and the end
    pasts: np.ndarray  # by leaf from left to right: the mask of the rows that end in it or beyond
    values: np.ndarray  # by leaf; for vector leaves, a part for each eight outputs
    slices: np.ndarray  # of the values, if any tree is small enough
    outputs: np.ndarray  # by tree, unless its leaves are vectors
    n_masks: int  # that the largest group or feature needs


def make_plan(trees: Trees, n_levels: np.ndarray, used: np.ndarray, n_outputs: int) -> Plan | None:
    """Return ``None`` where walking the trees is quicker, or the plan would be too large."""
    leaves = (np.diff(trees.starts) + 1) // 2
    if leaves.max() > _MOST_LEAVES:
        return None
    group = GROUP if leaves.max() <= _MOST_GROUPED_LEAVES else 1
    leaves = np.append(leaves, np.ones(-trees.n_trees % group, np.int64))
    outputs = np.zeros(leaves.size, np.int64)
    most_answers = min(_ANSWERS_PER_TREE * trees.n_trees, _MOST_ANSWERS)
    found = find_questions(trees, n_levels, used, most_answers, outputs[: trees.n_trees])
    if found is None:
        return None
    questions, answers = found
    has_vectors, n_parts = outputs.min() < 0, -(-n_outputs // 8)
    if has_vectors and (group < GROUP or 8 * n_parts * leaves.sum() > _MOST_VALUES):
        return None

    # One output's sums at a time stay in the cache, and their order is the same.
    turns = np.arange(leaves.size) if has_vectors else np.argsort(outputs, kind="stable")
    leaves, outputs = leaves[turns], outputs[turns]
    is_sliced = not has_vectors and leaves.min() <= MOST_SLICED
    padding = -leaves % ENTRIES if is_sliced else 0  # so that each tree starts a table of slices
    starts = np.append(0, np.cumsum(leaves + padding))
    gates, pasts = np.empty(leaves.sum() - leaves.size, _GATE), np.empty(starts[-1], np.uint16)
    values = aligned((n_parts, starts[-1], 8) if has_vectors else (1, starts[-1], 1), np.float64)
    n_masks = int(max(group * leaves.max(), np.diff(questions.edge_starts).max())) + 2
    plan = Plan(questions, group, gates, leaves, starts, pasts, values, slice_up(np.empty(0)), outputs, n_masks)
    _write_gates(trees, turns, answers, plan, np.empty_like(answers), np.empty(2 * group * leaves.max(), _WAITING))
    return plan._replace(slices=slice_up(values)) if is_sliced else plan


@kernel
def _write_gates(
    trees: Trees, turns: np.ndarray, answers: np.ndarray, plan: Plan, sizes: np.ndarray, queue: np.ndarray
) -> None:
    """Write a group's gates level by level, so that few have to wait for the one before, and write the leaves.

    ``turns`` is the order of the trees, and ``sizes`` has room for each node's number of leaves.
    """
    n_gates = 0
    for group in range(0, turns.size, plan.group):
        n_waiting, mask = 0, 2 * WORDS
        for turn in range(group, group + plan.group):
            if turns[turn] < trees.starts.size - 1:
                root = trees.starts[turns[turn]]
                _count_leaves(trees.nodes[root : trees.starts[turns[turn] + 1]], sizes[root:])
                _wait(queue[n_waiting], turns[turn], root, plan.leaf_starts[turn], WORDS, 0)
                n_waiting += 1
        place = 0
        while place < n_waiting:
            item, place = queue[place], place + 1
            node = trees.nodes[item.node]
            if node.test & LEAF:
                pool = trees.pool[trees.pool_starts[item.tree] :]
                _write_leaf(node.cut, i64(node.test), pool, plan.values, item.leaf)
                plan.pasts[item.leaf] = item.low
                continue
            gate, left = plan.gates[n_gates], trees.starts[item.tree] + node.child
            gate.answer, gate.low, gate.high = answers[item.node], item.low, item.high
            _wait(queue[n_waiting], item.tree, left, item.leaf, item.low, mask)
            _wait(queue[n_waiting + 1], item.tree, left + 1, item.leaf + sizes[left], mask, item.high)
            n_gates, n_waiting, mask = n_gates + 1, n_waiting + 2, mask + WORDS


@inline
def _count_leaves(nodes: np.ndarray, sizes: np.ndarray) -> None:
    for index in range(nodes.size - 1, -1, -1):
        node = nodes[index]
        sizes[index] = 1 if node.test & LEAF else sizes[node.child] + sizes[node.child + 1]


@inline
def _wait(item: Record, tree: int, node: int, leaf: int, low: int, high: int) -> None:
    item.tree, item.node, item.leaf, item.low, item.high = tree, node, leaf, low, high


@inline
def _write_leaf(cut: float, test: int, pool: np.ndarray, values: np.ndarray, leaf: int) -> None:
    if test & POOLED:
        first = i64(cut) + 1
        for pair in range(first, first + 2 * i64(pool[first - 1]), 2):
            output = i64(pool[pair])
            values[output >> 3, leaf, output & 7] += pool[pair + 1]
    else:
        output = test >> FLAG_BITS if values.shape[2] > 1 else 0
        values[output >> 3, leaf, output & 7] += cut
