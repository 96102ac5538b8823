"""Trees laid out for ``circuit``: the distinct questions that they ask, a gate for each split, and the leaves.

A feature's *code* is 0 where it is missing, and otherwise counts its edges up to the value, or is its level plus 1.
A mask is named by the place of its first word. Mask 0 has no row and mask 1 has all; mask ``k + 1`` has the rows
with code ``k`` or, for a number, with at least that.
"""

import math
import secrets
from typing import NamedTuple

import numpy as np

from sapwood.kernels.compile import i64, inline, kernel
from sapwood.kernels.machine import retyped
from sapwood.kernels.memory import aligned
from sapwood.model.nodes import CHAINED, FLAG_BITS, LEAF, MISSING_LEFT, POOLED, Trees, goes_right

ROWS = 1024
WORDS = ROWS // 64
GROUP = 4  # trees with vector leaves that are added together; trees of one zero leaf fill the last group
_MOST_LEAVES, _MOST_VECTOR_LEAVES = 4000, 256  # of a tree, whose masks are named in 16 bits
_MASKS_PER_TREE, _TERMS_PER_MASK = 500, 32  # beyond these, a walk is quicker
_MOST_VALUES, _MOST_MASKS = 1 << 25, 1 << 19

# The k-th gate of a tree writes mask k + 2, and its `past` is that of leaf k + 1.
_GATE = np.dtype([("answer", np.uint32), ("low", np.uint16), ("high", np.uint16), ("past", np.uint16)], align=True)


class Plan(NamedTuple):
    used: np.ndarray  # features
    n_levels: np.ndarray  # by feature
    edge_starts: np.ndarray  # by feature, and the end
    edges: np.ndarray  # -inf, then the feature's cuts
    question_starts: np.ndarray  # by feature, and the end
    term_starts: np.ndarray  # by question, and the end
    terms: np.ndarray  # the masks whose parity is the answer, padded to fours
    gates: np.ndarray  # parents first
    leaf_starts: np.ndarray  # by tree, and the end
    values: np.ndarray  # by leaf from left to right, then zeros; for vector leaves, a part for each eight outputs
    outputs: np.ndarray  # by tree, unless its leaves are vectors
    n_masks: int  # that the largest tree or feature needs


def make_plan(trees: Trees, n_levels: np.ndarray, used: np.ndarray, n_outputs: int) -> Plan | None:
    """Return ``None`` where walking the trees is quicker, or the plan would be too large."""
    leaves = (np.diff(trees.starts) + 1) // 2
    if leaves.max() > _MOST_LEAVES:
        return None
    leaf_starts, outputs = np.concatenate([[0], np.cumsum(leaves)]), np.empty(trees.n_trees, np.int64)
    asked = np.zeros(trees.nodes.size, np.uint32)
    tests, cuts = _find_questions(trees, asked, outputs)
    has_vectors = outputs.min() < 0
    shape = (-(-n_outputs // 8), leaf_starts[-1] + 64, 8) if has_vectors else (1, leaf_starts[-1] + 64, 1)
    if has_vectors and (leaves.max() > _MOST_VECTOR_LEAVES or math.prod(shape) > _MOST_VALUES):
        return None
    most_terms, n_masks = n_levels[tests >> FLAG_BITS].sum() + 5 * tests.size, tests.size + n_levels[used].sum()
    if max(n_masks, most_terms // _TERMS_PER_MASK) > min(_MASKS_PER_TREE * trees.n_trees, _MOST_MASKS):
        return None
    if has_vectors:
        outputs = np.zeros(-(-trees.n_trees // GROUP) * GROUP, np.int64)
        leaf_starts = np.append(leaf_starts, leaf_starts[-1] + 1 + np.arange(outputs.size - trees.n_trees))
    elif (np.diff(outputs) < 0).any():  # one output's sums at a time stay in the cache, and their order is the same
        return make_plan(trees.take(np.argsort(outputs, kind="stable")), n_levels, used, n_outputs)

    order, every = np.lexsort((cuts, tests >> FLAG_BITS)), np.arange(n_levels.size + 1)
    tests, cuts = tests[order], cuts[order]
    plan = Plan(
        used,
        n_levels,
        np.zeros(every.size, np.int64),
        np.empty(used.size + tests.size),
        np.searchsorted(tests >> FLAG_BITS, every),
        np.zeros(tests.size + 1, np.int64),
        np.empty(most_terms, np.uint32),
        np.empty(leaves.sum() - trees.n_trees, _GATE),
        leaf_starts,
        aligned(shape, np.float64),
        outputs,
        0,
    )
    _write_terms(tests, cuts, trees.pool, plan)
    _write_gates(trees, asked, np.argsort(order), plan, np.empty((4, 2 * leaves.max()), np.int64))
    most = max(leaves.max(), (np.diff(plan.edge_starts) + n_levels)[used].max(initial=0))
    return plan._replace(terms=plan.terms[: plan.term_starts[-1]].copy(), n_masks=int(most) + 2)


def _find_questions(trees: Trees, asked: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the test and the cut of each distinct split, up to one past the limit.

    Write which of them each split asks, and each tree's output, or -1 if it has several.
    """
    most = min(asked.size // 2, _MOST_MASKS) + 1
    tests, cuts, table = np.empty(most, np.int64), np.empty(most), np.zeros(2 << most.bit_length(), np.uint32)
    mixer = secrets.randbits(63) | 1  # so that no model file can be made to collide; the result is the same
    count = _hash_questions(trees, mixer, table, tests, cuts, asked, outputs)
    return tests[:count], cuts[:count]


@kernel
def _hash_questions(
    trees: Trees,
    mixer: int,
    table: np.ndarray,
    tests: np.ndarray,
    cuts: np.ndarray,
    asked: np.ndarray,
    outputs: np.ndarray,
) -> int:
    count = 0
    for tree in range(outputs.size):
        nodes = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]]
        last = i64(nodes[-1].test)  # a leaf
        outputs[tree] = -1 if last & POOLED else last >> FLAG_BITS
        for index in range(nodes.size):
            test, cut = nodes[index].test & ~CHAINED, nodes[index].cut
            if test & LEAF:
                outputs[tree] |= -1 if test != last else 0
                continue
            cuts[count] = cut = cut + trees.pool_starts[tree] if test & POOLED else cut
            mixed = (retyped(cuts, np.int64)[count] + test * mixer) * mixer
            slot = (mixed ^ mixed >> 32) * mixer >> 32 & table.size - 1
            while table[slot] and (tests[table[slot] - 1] != test or cuts[table[slot] - 1] != cut):
                slot = slot + 1 & table.size - 1
            if not table[slot]:
                tests[count], table[slot] = test, count + 1
                count += 1
                if count == tests.size:
                    return count
            asked[trees.starts[tree] + index] = table[slot] - 1
    return count


@kernel
def _write_terms(tests: np.ndarray, cuts: np.ndarray, pool: np.ndarray, plan: Plan) -> None:
    """Write each feature's edges and the terms of its questions, which come in the order of their cuts."""
    terms, edges, at, n_edges = plan.terms, plan.edges, 0, 0
    for feature in range(plan.n_levels.size):
        n_levels, first = plan.n_levels[feature], n_edges
        for question in range(plan.question_starts[feature], plan.question_starts[feature + 1]):
            test, cut = tests[question], cuts[question]
            # The answer starts as that of the missing. Each term is written, and kept if it changes the answer.
            right, terms[at] = test & MISSING_LEFT == 0, WORDS
            at += right
            for level in range(n_levels):
                terms[at] = (level + 2) * WORDS
                at += goes_right(cut, test, pool, 1.0 * level) != right
            if not n_levels:
                for edge in (-np.inf, cut):
                    if n_edges == first or edge > edges[n_edges - 1]:
                        edges[n_edges] = edge
                        n_edges += 1
                terms[at] = 2 * WORDS
                terms[at + right] = (n_edges - first + 1) * WORDS
                at += right + 1
            while at & 3:
                terms[at] = 0
                at += 1
            plan.term_starts[question + 1] = at
        plan.edge_starts[feature + 1] = n_edges


@kernel
def _write_gates(trees: Trees, asked: np.ndarray, places: np.ndarray, plan: Plan, room: np.ndarray) -> None:
    """Write the gates level by level, so that few have to wait for the one before, and write the leaves."""
    sizes, firsts, masks, queue = room[0], room[1], room[2], room[3]  # `sizes` and `firsts`: of a node's leaves
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]], trees.pool[trees.pool_starts[tree] :]
        for index in range(nodes.size - 1, -1, -1):
            node = nodes[index]
            sizes[index] = 1 if node.test & LEAF else sizes[node.child] + sizes[node.child + 1]
        gates, at = plan.gates[plan.leaf_starts[tree] - tree :], 0
        queue[0], firsts[0], masks[0], masks[sizes[0]] = 0, 0, WORDS, 0
        for turn in range(nodes.size):
            index = queue[turn]
            node, low = nodes[index], firsts[index]
            if node.test & LEAF:
                _write_leaf(node.cut, i64(node.test), pool, plan.values, plan.leaf_starts[tree] + low)
                continue
            gate, middle = gates[at], low + sizes[node.child]
            queue[2 * at + 1], queue[2 * at + 2] = node.child, node.child + 1
            firsts[node.child], firsts[node.child + 1] = low, middle
            gates[middle - 1].past = masks[middle] = (at + 2) * WORDS
            gate.low, gate.high = masks[low], masks[low + sizes[index]]
            gate.answer = places[asked[trees.starts[tree] + index]] * WORDS
            at += 1


@inline
def _write_leaf(cut: float, test: int, pool: np.ndarray, values: np.ndarray, leaf: int) -> None:
    for pair in range(i64(pool[i64(cut)]) if test & POOLED else 1):
        at = i64(cut) + 1 + 2 * pair
        output, value = (i64(pool[at]), pool[at + 1]) if test & POOLED else (test >> FLAG_BITS, cut)
        place = output if values.shape[2] > 1 else 0
        values[place >> 3, leaf, place & 7] += value
