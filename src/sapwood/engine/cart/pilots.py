"""Choosing a forest's columns per node and leaf size from small pilot forests.

Pilots share their bags, so their errors differ by little noise. The search climbs from cheap settings to
dear ones and stops when a step does not help, which keeps its cost to a fraction of the forest that it chooses.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from sapwood.data.training import Training
from sapwood.engine.cart.bagging import Batch, Planter, out_of_bag
from sapwood.engine.cart.state import Rules
from sapwood.engine.cart.validation import as_ensemble
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import join_trees

_LEAF_SIZES = (3, 8, 20, 50)
_BUDGET = 0.4  # what the pilots that lose may cost, as a share of the forest that wins
_WORTH = 0.005  # the share of the error that a step must remove to be worth twice the cost


class _Pilot(NamedTuple):
    rules: Rules
    batches: list[Batch]
    loss: float
    cost: float  # of one tree, counted from its nodes so that the choice does not depend on a clock


def gather(training: Training, batches: list[Batch], threads: int = 1) -> tuple[Ensemble, np.ndarray, np.ndarray]:
    """Return batches as one model, with their out-of-bag bits and their members."""
    trees, left_out, members = zip(*batches, strict=True)
    return as_ensemble(training, join_trees(trees, threads)), np.concatenate(left_out), np.concatenate(members)


def choose_rules(
    planter: Planter, training: Training, rules: Rules, n_trees: int, tune_leaf: bool, threads: int
) -> tuple[Rules, list[Batch]]:
    """Return the best rules, and the pilot that was grown by them, which starts the forest."""
    p, share = training.table.n_columns, 20 if training.y.size < 5000 else 40
    n_pilot = min(n_trees, max(6, n_trees // share), 64)
    start = max(1, round(math.sqrt(p)))

    def grow(candidate: Rules) -> _Pilot:
        batches = planter.grow(candidate, 0, n_pilot)
        model, left_out, _ = gather(training, batches, threads)
        oob, _ = out_of_bag(model, left_out, training.table, training.y, training.weight, threads)
        visits = model.trees.rows.sum(dtype=float) + 10 * model.trees.nodes.size
        cost = visits * (candidate.max_features + 3) / n_pilot
        return _Pilot(candidate, batches, oob.limit_loss(training.y, training.weight), cost)

    best, spent = grow(rules._replace(max_features=start)), 0.0

    def climb(field: str, values: Iterable[int]) -> bool:
        nonlocal best, spent
        before = best
        for value in values:
            if spent + n_pilot * best.cost > _BUDGET * max(n_trees, 100) * best.cost:
                break
            tried = grow(best.rules._replace(**{field: value}))  # type: ignore[arg-type]
            wins = tried.loss * (1 + _WORTH * math.log2(tried.cost / best.cost)) < best.loss
            spent += n_pilot * (best if wins else tried).cost
            if not wins:
                break
            best = tried
        return best is not before

    more = sorted({min(start << doublings, p) for doublings in range(1, p.bit_length() + 1)} - {start})
    if tune_leaf:
        climb("min_leaf", _LEAF_SIZES[:2])
    if not climb("max_features", more):
        climb("max_features", (start >> halvings for halvings in range(1, start.bit_length())))
    if tune_leaf and (best.rules.max_features > start or best.rules.min_leaf == _LEAF_SIZES[1]):
        climb("min_leaf", [size for size in _LEAF_SIZES if size > best.rules.min_leaf])
    return best.rules, best.batches
