"""Choosing a forest's columns per node and leaf size from small pilot forests.

Pilots share their bags, so their errors differ by little noise. The search climbs from cheap settings to
dear ones and stops when a step does not help, which keeps its cost to a fraction of the forest that it chooses.
Leaf sizes differ by too little for small pilots to tell, so they start from how noisy the target is.
"""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.training import Training
from sapwood.engine.cart.bagging import Batch, Planter, out_of_bag
from sapwood.engine.cart.state import Rules
from sapwood.engine.cart.validation import as_ensemble
from sapwood.model.ensemble import Ensemble
from sapwood.model.nodes import join_trees

_LEAF_SIZES = (1, 3, 5, 10, 20, 50)
_TELLING = 50_000  # rows times trees, from which pilots can tell one leaf size from the next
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
    p = training.table.n_columns
    start = max(1, round(math.sqrt(p)))
    search = _Search(planter, training, rules._replace(max_features=start), n_trees, threads)
    if search.best.loss < np.inf:  # else no row was left out twice
        if tune_leaf:
            search.suit_leaf()
        more = sorted({min(start << doublings, p) for doublings in range(1, p.bit_length() + 1)} - {start})
        if not search.climb("max_features", more):
            search.climb("max_features", (start >> halvings for halvings in range(1, start.bit_length())))
        if tune_leaf:  # again, as the error is now lower and less noisy
            search.suit_leaf()
        if tune_leaf and training.y.size * search.n_pilot >= _TELLING:
            leaf = search.best.rules.min_leaf
            if not search.climb("min_leaf", (size for size in _LEAF_SIZES if size > leaf)):
                search.climb("min_leaf", (size for size in _LEAF_SIZES[::-1] if size < leaf))
    return search.best.rules, search.best.batches


class _Search:
    def __init__(self, planter: Planter, training: Training, first: Rules, n_trees: int, threads: int) -> None:
        self._planter, self._training, self._n_trees, self._threads = planter, training, n_trees, threads
        self.n_pilot = min(n_trees, max(6, n_trees // (20 if training.y.size < 5000 else 40)), 64)
        self.best, self._spent = self._grow(first), 0.0

    def _grow(self, rules: Rules) -> _Pilot:
        training, batches = self._training, self._planter.grow(rules, 0, self.n_pilot)
        model, left_out, _ = gather(training, batches, self._threads)
        oob, _ = out_of_bag(model, left_out, training.table, training.y, training.weight, self._threads)
        visits = model.trees.rows.sum(dtype=float) + 10 * model.trees.nodes.size
        cost = visits * (rules.max_features + 3) / self.n_pilot
        return _Pilot(rules, batches, oob.loss_with(self._n_trees, training.y, training.weight), cost)

    def climb(self, field: str, values: Iterable[Any]) -> bool:
        """Take these values of a rule for as long as each is better, and return whether any was."""
        before = self.best
        for value in values:
            best = self.best
            if self._spent + self.n_pilot * best.cost > _BUDGET * max(self._n_trees, 50) * best.cost:
                break
            tried = self._grow(best.rules._replace(**{field: value}))
            wins = tried.loss * (1 + _WORTH * math.log2(tried.cost / best.cost)) < best.loss
            self._spent += self.n_pilot * (best if wins else tried).cost
            if not wins:
                break
            self.best = tried
        return self.best is not before

    def suit_leaf(self) -> None:
        """Take the leaf size for the share of the target's variance that is left unexplained.

        On 22 tables its error was within 2.2% of the best size's, and on most within 0.5%.
        """
        y, weight, best = self._training.y, self._training.weight, self.best
        if self._training.n_outputs == 1:
            variance = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
        else:
            variance = 1 - np.sum((np.bincount(y.astype(np.intp), weight) / weight.sum()) ** 2)
        leaf = 1 if best.loss <= 0.5 * variance else 5 if best.loss <= 0.9 * variance else 20
        is_lopsided = best.loss > 2 * variance  # rows of hardly any weight have leaves to themselves
        leaf = min(leaf, max(best.rules.min_leaf, y.size // (5 if is_lopsided else 20)))
        if leaf != best.rules.min_leaf:
            self._spent += self.n_pilot * best.cost
            self.best = self._grow(best.rules._replace(min_leaf=leaf))
