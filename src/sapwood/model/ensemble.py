"""The one model: a tree, a forest and a boosted model are all a sum of trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.features import Features
from sapwood.model.nodes import Trees
from sapwood.model.small_trees import ROWS, Plan, add_sums, make_plan
from sapwood.model.walk import ROW_ROOM, RowWalk, Walker, new_walker, read_block, walk_block, walk_rows

LINKS = ("identity", "log", "shares", "logit")
_SIGNS, _FIRST = np.array([-1.0, 1.0]), np.array([1.0, 0.0])  # of two classes
_FEW_ROWS = 16
_PLAN_ROWS = 512  # from here on, a plan for the sweep pays for itself in one call
_NO_SUMS, _NO_LEAVES = np.empty(0), np.empty((0, 0), np.int32)


@dataclass(frozen=True, eq=False)
class Ensemble:
    """``raw = intercept + sum of the trees / divisor``, and the link turns that into a prediction.

    Two classes have one output, that of the second class; more classes have one each. With the link
    ``shares`` the outputs are probabilities already, and with ``logit`` they are log odds or softmax scores.
    """

    schema: Schema
    features: Features
    trees: Trees
    intercept: np.ndarray
    link: str
    divisor: float = 1.0

    @property
    def n_outputs(self) -> int:
        return self.intercept.size

    @cached_property
    def used(self) -> np.ndarray:
        """The features that some split looks at."""
        return np.flatnonzero(self._splits[:, 0])

    @cached_property
    def _splits(self) -> np.ndarray:
        return self.trees.splits_by_feature(self.features.source.size)

    def __getstate__(self) -> dict[str, Any]:
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    def raw(self, table: Table, threads: int = 1) -> np.ndarray:
        """Return the predictions before the link, by rows and outputs."""
        sums = np.zeros((table.n_rows, self.n_outputs))
        if table.n_rows <= _FEW_ROWS:
            walk_rows(self.features.extend(table.as_rows()), np.empty(ROW_ROOM, np.int64), sums, *self._row_walk)
            return sums

        def visit(walker: Walker, start: int, count: int) -> None:
            walk_block(self.trees, walker, count, sums[start : start + count].ravel(), _NO_LEAVES)

        if (table.n_rows >= _PLAN_ROWS or "plan" in self.__dict__) and self.trees.n_trees > 3 and self.plan:
            self._sweep(self.plan, table, sums, threads)
        else:
            self.each_block(table, visit, threads)
        if self.divisor != 1:
            sums /= self.divisor
        sums += self.intercept
        return sums

    @cached_property
    def _row_walk(self) -> RowWalk:
        trees = self.trees
        depth = max(1, (trees.nodes.size // trees.n_trees).bit_length() - 1)
        pool_starts = trees.pool_starts.astype(float)
        return RowWalk(
            trees.nodes.view(np.int64),
            trees.starts,
            trees.pool,
            pool_starts,
            self.intercept,
            float(self.divisor),
            depth,
        )

    @cached_property
    def plan(self) -> Plan | None:
        n_levels = np.zeros(self.features.source.size, np.int64)
        n_levels[: len(self.schema.columns)] = self.schema.n_levels
        return make_plan(self.trees, n_levels, self.used, self.n_outputs)

    def _sweep(self, plan: Plan, table: Table, sums: np.ndarray, threads: int) -> None:
        threads = threads if table.n_rows * self.trees.n_trees > 500_000 else 1
        for first, count, layout in table.chunks():
            blocks = min(-(-count // (ROWS * threads)), 1 + 40_000 // (self.trees.n_trees + 8 * self.used.size))

            def run(span: tuple[int, int], first: int = first, layout: np.ndarray = layout) -> None:
                add_sums(plan, layout, self.features, span[0], sums[first + span[0] : first + span[1]])

            thread_map(run, spans(count, blocks * ROWS), threads)

    def leaves(self, table: Table, threads: int = 1) -> np.ndarray:
        """Return each row's leaf in each tree, counted from that tree's root."""
        leaves = np.empty((table.n_rows, self.trees.n_trees), np.int32)

        def visit(walker: Walker, start: int, count: int) -> None:
            walk_block(self.trees, walker, count, _NO_SUMS, leaves[start : start + count])

        self.each_block(table, visit, threads)
        return leaves

    def each_block(self, table: Table, visit: Callable[[Walker, int, int], Any], threads: int) -> list[Any]:
        """Return ``visit(walker, first row, rows)`` for each block of rows, with its features in ``walker.x``.

        The blocks depend on the model and the table alone, so sums over them do not depend on the threads.
        """
        per_tree = self.trees.nodes.size // self.trees.n_trees
        size = max(512, min(per_tree // 2, table.n_rows // 16, 32_768))  # a large tree is read once a block
        size = max(16, min(size, (1 << 22) // max(self.used.size, 1), (1 << 31) // self.features.source.size))
        threads = threads if table.n_rows * self.trees.n_trees > 20_000 else 1
        results = []
        for first, count, layout in table.chunks():

            def run(span: tuple[int, int], first: int = first, layout: np.ndarray = layout) -> Any:
                walker = new_walker(self.features.source.size, span[1] - span[0])
                read_block(layout, self.features, self.used, span[0], span[1] - span[0], walker.x)
                return visit(walker, first + span[0], span[1] - span[0])

            results += thread_map(run, spans(count, size), threads)
        return results

    def respond(self, raw: np.ndarray) -> np.ndarray:
        """Apply the link: return a number for each row, or each class's probability."""
        return respond(self.link, raw)

    def part(self, first: int, stop: int) -> "Ensemble":
        """Return a run of the trees as a model: their mean for a forest, their sum otherwise."""
        divisor = float(stop - first) if self.divisor > 1 else 1.0
        return replace(self, trees=self.trees.part(first, stop), divisor=divisor)

    def gain_by_column(self) -> np.ndarray:
        """Return the sum of the gains of each column's splits, per tree for a forest."""
        return np.bincount(self.features.source, self._splits[:, 1], len(self.schema.columns)) / self.divisor


def respond(link: str, raw: np.ndarray) -> np.ndarray:
    if link in ("identity", "log"):
        return raw[:, 0] if link == "identity" else np.exp(raw[:, 0])
    if link == "shares":
        return raw if raw.shape[1] > 1 else raw * _SIGNS + _FIRST
    if raw.shape[1] == 1:
        return expit(raw * _SIGNS)
    odds = np.exp(raw - raw.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)
