"""One boosting fit: its rows, its loss and its constraints; the boosters on it; and their trees as a model."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.codes import code_rows, pad, place_bins
from sapwood.data.table import Table
from sapwood.data.training import Training
from sapwood.engine.boost.booster import Booster, Task
from sapwood.engine.boost.cells import has_fine_detail
from sapwood.engine.boost.inputs import make_inputs
from sapwood.engine.boost.levels import Lookup, class_targets, replace_many_levels
from sapwood.engine.boost.losses import Huber, Loss, Quantile
from sapwood.engine.boost.state import HELD_OUT, TRAINS, Settings
from sapwood.model.ensemble import Ensemble
from sapwood.model.features import make_features
from sapwood.model.nodes import FLAG_BITS, LEAF, POOLED, Trees, join_trees

_LEVEL_BINS = 63  # of a level's target mean or count


class Share(NamedTuple):
    """A booster's part in a model."""

    booster: Booster
    n_rounds: int
    factor: float = 1.0


@dataclass(frozen=True, eq=False)
class Problem:
    """The rows are the training rows, followed by those of any ``eval_set``."""

    training: Training
    loss: Loss
    table: Table
    y: np.ndarray
    weight: np.ndarray
    offset: np.ndarray  # by row, or a single zero
    directions: np.ndarray  # of the monotone constraints, by column
    groups: np.ndarray  # by interaction group and column
    earlier: Ensemble | None = None  # a model to carry on from
    earlier_rounds: int = 0

    @cached_property
    def intercept(self) -> np.ndarray:
        n = self.training.y.size
        return (
            self.earlier.intercept
            if self.earlier
            else self.loss.intercept(self.y[:n], self.weight[:n], self.offset[:n])
        )

    @cached_property
    def _standard(self) -> tuple[np.ndarray, np.ndarray, float]:
        y, shift, factor = self.loss.standardise(self.y, self.intercept)
        return pad(y)[: y.size], shift, factor

    @cached_property
    def task(self) -> Task:
        y, shift, _ = self._standard
        start = self.earlier.raw(self.table).T if self.earlier else self.intercept[:, None]
        is_fine = has_fine_detail(y - self.offset if self.loss.link == "identity" and self.offset.any() else y)
        start = start - shift[:, None] + self.offset
        return Task(self.loss, y, self.weight, start, self.groups, self.earlier_rounds, is_fine)

    def raw(self, scores: np.ndarray) -> np.ndarray:
        """Return boosters' scores as raw predictions, by row and output."""
        return scores.T + self._standard[1]

    def mean_losses(self, boosters: list[Booster]) -> np.ndarray:
        """Return the training and the held-out loss per row, at the start and after each round."""
        with np.errstate(invalid="ignore"):
            return np.sum([b.losses for b in boosters], 0) / sum(b.weights for b in boosters) * self._standard[2]

    def roles(self) -> np.ndarray:
        """Return the roles by which all the training rows train and an ``eval_set`` is held out."""
        return np.repeat(
            np.array([TRAINS, HELD_OUT], np.uint8), [self.training.y.size, self.y.size - self.training.y.size]
        )

    def booster(
        self,
        role: np.ndarray,
        settings: Settings,
        max_bins: int,
        most_levels: int,
        shifted: bool,
        key: int,
        threads: int,
    ) -> Booster:
        """Categories of more than ``most_levels`` become numbers, and the bins may be shifted at random."""
        n_levels = self.training.schema.n_levels
        shifts = np.random.default_rng(key).random(n_levels.size) if shifted else None
        coded = [self._code(self.table, n_levels, max_bins, threads, shifts)]
        lookups: list[Lookup] = []
        if many := {int(j): int(n_levels[j]) for j in np.flatnonzero(n_levels > most_levels)}:
            numbers, lookups = self._level_numbers(many, role == TRAINS, key)
            coded.append(self._code(numbers, np.zeros(len(lookups), int), _LEVEL_BINS, threads, None))
        return self._start(coded, lookups, role, settings, key, threads)

    def _level_numbers(self, many: dict[int, int], train: np.ndarray, key: int) -> tuple[Table, list[Lookup]]:
        training = self.training
        targets = class_targets(self.task.y, training.n_classes)
        if self.offset.any() and training.n_classes == 0:
            start = self.task.start[0]
            targets = targets - (np.exp(start) if self.loss.link == "log" else start)
        if isinstance(self.loss, Huber | Quantile):  # losses that outliers must not sway
            targets = np.clip(targets, *np.quantile(targets[:, train], [0.05, 0.95]))
        groups = None if training.together is None else training.together[train[: training.y.size]]
        return replace_many_levels(self.table, many, targets, self.weight, train, groups, key)

    def _code(self, table: Table, n_levels: np.ndarray, max_bins: int, threads: int, shifts: np.ndarray | None) -> Any:
        """Return what ``_start`` takes for a table. A problem on a cluster has its own way with both."""
        if table is self.training.table and shifts is None:
            return self.training.codes(max_bins, threads)
        return code_rows(table, place_bins(table, n_levels, max_bins, threads, shifts, self.training.y.size), threads)

    def _start(
        self, coded: list[Any], lookups: list[Lookup], role: np.ndarray, settings: Settings, key: int, threads: int
    ) -> Any:
        return Booster(self.task, make_inputs(coded, lookups, self.directions, threads), role, settings, key, threads)

    def model(self, shares: list[Share]) -> tuple[Ensemble, np.ndarray]:
        """Return the boosters' trees as one model, round by round, and the new trees up to the end of each round."""
        schema, earlier = self.training.schema, self.earlier
        p, parts = len(schema.columns), []
        known = range(p, earlier.features.source.size) if earlier else ()
        lookups = [(int(earlier.features.source[f]), earlier.features.lookup(f)) for f in known if earlier]
        for booster, n_rounds, factor in shares:
            trees = booster.trees(n_rounds)
            if lookups:
                trees.nodes["test"][trees.feature >= p] += len(lookups) << FLAG_BITS
            if factor != 1:
                _scale_leaves(trees, factor, self.intercept.size)
                trees.gain[:] *= factor
            lookups += booster.lookups
            parts.append(trees)
        trees = join_trees([earlier.trees, *parts] if earlier else parts)
        rounds = np.concatenate([np.arange(share.n_rounds).repeat(share.booster.trees_per_round) for share in shares])
        if len(shares) > 1:
            trees = trees.take(np.argsort(rounds, kind="stable"))
        model = Ensemble(schema, make_features(p, lookups), trees, self.intercept, self.loss.link)
        return model, np.cumsum(np.bincount(rounds))


def _scale_leaves(trees: Trees, factor: float, n_outputs: int) -> None:
    kind = trees.nodes["test"] & (LEAF | POOLED)
    trees.nodes["cut"][kind == LEAF] *= factor
    vectors = np.flatnonzero(kind == LEAF | POOLED)
    first = trees.pool_starts[trees.tree_of_node[vectors]] + trees.nodes["cut"][vectors].astype(np.int64)
    trees.pool[first[:, None] + 2 + 2 * np.arange(n_outputs)] *= factor
