"""Choosing a forest's columns per node and leaf size from small pilot forests.

Pilots share their bags, so their errors differ by little noise. The search climbs from cheap settings to
dear ones and stops when a step does not help, which keeps its cost to a fraction of the forest that it chooses.
"""

import math
from collections.abc import Iterable

import numpy as np

from sapwood.data.training import Training
from sapwood.engine.cart.bagging import Batch, Planter, out_of_bag
from sapwood.engine.cart.state import Rules
from sapwood.engine.cart.validation import as_ensemble
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import join_trees

_LEAF_SIZES = (3, 6, 12, 25, 50, 100)


def gather(training: Training, batches: list[Batch]) -> tuple[Ensemble, np.ndarray, np.ndarray]:
    """Return batches as one model, with their out-of-bag bits and their members."""
    trees, left_out, members = zip(*batches, strict=True)
    return as_ensemble(training, join_trees(trees)), np.concatenate(left_out), np.concatenate(members)


def choose_rules(
    planter: Planter, training: Training, rules: Rules, n_trees: int, tune_leaf: bool, threads: int
) -> tuple[Rules, list[Batch]]:
    """Return the best rules, and the pilot that was grown by them, which starts the forest."""
    p, n_pilot = training.table.n_columns, min(n_trees, max(8, n_trees // 16), 64)
    start = max(1, round(math.sqrt(p)))

    def trial(candidate: Rules) -> tuple[float, Rules, list[Batch]]:
        batches = planter.grow(candidate, 0, n_pilot)
        model, left_out, _ = gather(training, batches)
        oob, _ = out_of_bag(model, left_out, training.table, training.y, training.weight, threads)
        return oob.limit_loss(training.y, training.weight), candidate, batches

    best = trial(rules._replace(max_features=start))

    def climb(field: str, values: Iterable[int]) -> bool:
        nonlocal best
        before = best
        for value in values:
            tried = trial(best[1]._replace(**{field: value}))  # type: ignore[arg-type]
            if not tried[0] < best[0]:
                break
            best = tried
        return best is not before

    more = sorted({min(start << doublings, p) for doublings in range(1, p.bit_length() + 1)} - {start})
    if tune_leaf:
        climb("min_leaf", _LEAF_SIZES)
    if not climb("max_features", more):
        climb("max_features", (start >> halvings for halvings in range(1, start.bit_length())))
    elif tune_leaf:
        climb("min_leaf", (size for size in _LEAF_SIZES if size > best[1].min_leaf))
    return best[1], best[2]
