"""Predicting many rows with small trees: bin a block by the model's own cuts, then sweep each tree.

A feature with more cuts than a byte can tell apart has several planes, each for a window of its cuts.
"""

from typing import NamedTuple

import numpy as np

from sapwood.data.bins import locate
from sapwood.kernels.compile import i64, inline, kernel
from sapwood.kernels.memory import aligned
from sapwood.kernels.simd import load, permute, permutes_quickly, pick, resize, store, where
from sapwood.model.features import Features, read_feature
from sapwood.model.nodes import FLAG_BITS, LEAF, MASK, MISSING_LEFT, POOLED, Trees, add_leaf, goes_right
from sapwood.model.sweep import STEP, sweep, write_set_steps, write_step

ROWS = 256
_WINDOW = 254  # cuts that a plane tells apart
_MOST_VALUES = 1 << 25


class Plan(NamedTuple):
    used: np.ndarray  # features
    n_levels: np.ndarray  # by feature
    edge_starts: np.ndarray  # by feature, and the end
    edges: np.ndarray  # -inf, then the feature's cuts
    plane_starts: np.ndarray  # by feature, and the end
    steps: np.ndarray
    step_starts: np.ndarray  # by tree, and the end
    values: np.ndarray  # by leaf, in the sweep's numbering; one output, or all of them padded to whole vectors
    value_starts: np.ndarray  # by tree, and the end
    outputs: np.ndarray  # by tree, if it has one output


def make_plan(trees: Trees, n_levels: np.ndarray, used: np.ndarray, n_outputs: int) -> Plan | None:
    """Return ``None`` if the trees are too large, or split on too many levels, for bytes."""
    leaves = (np.diff(trees.starts) + 1) // 2
    if leaves.max() > 256 or (n_levels[used] > 255).any():
        return None
    test, feature = trees.nodes["test"], trees.feature
    leaf_tests = test[feature < 0]
    value_starts = np.concatenate([[0], np.cumsum(leaves)])
    first_tests = leaf_tests[value_starts[:-1]]
    is_scalar = (leaf_tests == np.repeat(first_tests, leaves)).all() and not (first_tests & POOLED).any()
    width = 1 if is_scalar else -(-n_outputs // 8) * 8
    if width * value_starts[-1] > _MOST_VALUES:
        return None

    is_cut = test & (LEAF | MASK | POOLED) == 0
    cuts, cut_features = (
        np.concatenate([trees.nodes["cut"][is_cut], np.full(used.size, -np.inf)]),
        np.concatenate([feature[is_cut], used]),
    )
    distinct = np.unique(cuts)
    keys, ranks = np.unique(cut_features * distinct.size + np.searchsorted(distinct, cuts), return_inverse=True)
    edge_starts = np.searchsorted(keys, np.arange(n_levels.size + 1) * distinct.size)
    n_edges = np.diff(edge_starts)
    n_planes = np.where(n_edges > 1, (n_edges - 2) // _WINDOW + 1, n_edges)
    plan = Plan(
        *(
            used,
            n_levels,
            edge_starts,
            distinct[keys % max(distinct.size, 1)],
            np.concatenate([[0], np.cumsum(n_planes)]),
        ),
        np.empty(int((n_levels[feature[feature >= 0]] // 2 + 1).sum()), STEP),
        np.zeros(trees.n_trees + 1, np.int64),
        aligned((int(value_starts[-1]) + 32, width), np.float64),
        value_starts,
        (first_tests >> FLAG_BITS).astype(np.int64),
    )
    _write_plan(trees, ranks, plan, np.empty(512, np.int64), np.empty(256, np.uint8))
    return plan


def add_sums(plan: Plan, layout: np.ndarray, features: Features, start: int, out: np.ndarray) -> None:
    """Write the sums of the trees for the rows of ``out``, which begin at row ``start`` of the layout."""
    planes, leaves = aligned((plan.plane_starts[-1] + 1, ROWS), np.uint8), np.zeros(ROWS, np.uint8)
    sums = aligned(ROWS * max(out.shape[1], plan.values.shape[1]), np.float64)
    _add_sums(plan, layout, features, start, out, planes, leaves, sums, np.empty(ROWS), np.empty(ROWS, np.uint32))


@kernel
def _write_plan(trees: Trees, ranks: np.ndarray, plan: Plan, numbers: np.ndarray, goes: np.ndarray) -> None:
    at = n_cuts = 0
    for tree in range(trees.starts.size - 1):
        nodes, pool = trees.nodes[trees.starts[tree] : trees.starts[tree + 1]], trees.pool[trees.pool_starts[tree] :]
        numbers[0] = target = 0
        for index in range(nodes.size):
            node, source = nodes[index], numbers[index]
            test, feature = i64(node.test), node.test >> FLAG_BITS
            if test & LEAF:
                values = plan.values[plan.value_starts[tree] + source]
                add_leaf(node.cut, test, pool, 1.0, values, -plan.outputs[tree] if values.size == 1 else 0)
                continue
            target += 1
            numbers[node.child], numbers[node.child + 1] = source, target
            plane = plan.plane_starts[feature]
            if test & (MASK | POOLED):
                for byte in range(plan.n_levels[feature] + 1):
                    goes[byte] = goes_right(node.cut, test, pool, byte - 1.0)
                at = write_set_steps(plan.steps, at, plane, source, target, goes[: plan.n_levels[feature] + 1])
            else:
                code = ranks[n_cuts] - plan.edge_starts[feature] + 1
                window = max(code - 2, 0) // _WINDOW
                high = 256 - (test & MISSING_LEFT)
                at = write_step(plan.steps, at, plane + window, source, target, code - window * _WINDOW, high)
                n_cuts += 1
        plan.step_starts[tree + 1] = at


@inline
def _add_leaves(values: np.ndarray, n_leaves: int, leaves: np.ndarray, sums: np.ndarray) -> None:
    """Add each row's leaf value. Looking up 32 values held in registers is several times faster than loading each."""
    if not permutes_quickly() or n_leaves > 96:
        for at in range(0, ROWS, 8):
            store(sums, at, load(sums, at, 8) + pick(values, leaves, at, 8))
        return
    for first in range(0, n_leaves, 32):
        a, b = load(values, first, 16), load(values, first + 16, 16)
        for at in range(0, ROWS, 8):
            leaf, before = resize(load(leaves, at, 8), np.int64), load(sums, at, 8)
            value = where(leaf & 16 == 0, permute(a, leaf), permute(b, leaf))
            store(sums, at, where(leaf & -32 == first, before + value, before))


@kernel
def _add_sums(
    plan: Plan,
    layout: np.ndarray,
    features: Features,
    start: int,
    out: np.ndarray,
    planes: np.ndarray,
    leaves: np.ndarray,
    sums: np.ndarray,
    x: np.ndarray,
    codes: np.ndarray,
) -> None:
    width = plan.values.shape[1]
    for first in range(0, out.shape[0], ROWS):
        count = min(ROWS, out.shape[0] - first)
        for feature in plan.used:
            read_feature(layout, features, feature, start + first, x[:count])
            if plan.n_levels[feature]:
                for i in range(count):
                    codes[i] = np.int32(x[i]) + 1 if x[i] >= 0 else 0
            else:
                locate(plan.edges[plan.edge_starts[feature] : plan.edge_starts[feature + 1]], x[:count], codes)
            for window in range(plan.plane_starts[feature + 1] - plan.plane_starts[feature]):
                plane, skipped = planes[plan.plane_starts[feature] + window], np.int32(window * _WINDOW)
                for i in range(ROWS):
                    plane[i] = min(max(np.int32(codes[i] - skipped), np.int32(1)), np.int32(255)) if codes[i] else 0
        for i in range(sums.size):
            sums[i] = 0.0
        for tree in range(plan.outputs.size):
            sweep(plan.steps[plan.step_starts[tree] : plan.step_starts[tree + 1]], planes, 0, leaves, 0)
            values = plan.values[plan.value_starts[tree] :]
            if width == 1:
                n_leaves = plan.value_starts[tree + 1] - plan.value_starts[tree]
                _add_leaves(values, n_leaves, leaves, sums[plan.outputs[tree] * ROWS :])
            else:
                for i in range(count):
                    for k in range(0, width, 8):
                        store(
                            sums, i * width + k, load(sums, i * width + k, 8) + load(values, leaves[i] * width + k, 8)
                        )
        for i in range(count):
            for k in range(out.shape[1]):
                out[first + i, k] = sums[k * ROWS + i if width == 1 else i * width + k]
