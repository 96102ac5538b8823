"""The one model: a tree, a forest and a boosted model are all a sum of trees."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.kernels.threads import spans, thread_map
from sapwood.model.circuit import run_circuit
from sapwood.model.features import Features
from sapwood.model.links import respond
from sapwood.model.nodes import Trees
from sapwood.model.plan import Plan, make_plan
from sapwood.model.walk import NO_LEAVES, NO_SUMS, RowWalk, Walker, new_walker, read_block, walk_block, walk_rows

FEW_ROWS = 16  # up to here, a row walks down many trees at once
_PLAN_ROWS = 512  # fewer rows never pay for a plan, or for compiling its kernels
_BLOCK_CELLS = 1 << 22  # that a thread reads at a time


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

    @property
    def leaves_per_tree(self) -> int:
        return self.trees.nodes.size // self.trees.n_trees // 2 + 1

    @cached_property
    def used(self) -> np.ndarray:
        """The features that some split looks at."""
        return np.flatnonzero(self._splits[:, 0])

    @cached_property
    def _splits(self) -> np.ndarray:
        return self.trees.splits_by_feature(self.features.source.size)

    def __getstate__(self) -> dict[str, Any]:
        """Leave out all that is cached, such as the plan."""
        return {name: self.__dict__[name] for name in self.__dataclass_fields__}

    def raw(self, table: Table, threads: int = 1) -> np.ndarray:
        """Return the predictions before the link, by rows and outputs."""
        if table.n_rows <= FEW_ROWS:
            return self.raw_of_rows(table.as_rows())
        if self._wants_plan(table.n_rows) and self.plan:
            return run_circuit(self.plan, self.features, table, self.n_outputs, self._finish, threads)
        sums = np.zeros((table.n_rows, self.n_outputs))

        def visit(walker: Walker, start: int, count: int) -> None:
            walk_block(self.trees, walker, count, sums[start : start + count].ravel(), NO_LEAVES)

        self.each_block(table, visit, threads)
        return self._finish(sums)

    def _finish(self, sums: np.ndarray) -> np.ndarray:
        """Turn the sums of the trees into raw predictions, in place."""
        if self.divisor != 1:
            sums /= self.divisor
        sums += self.intercept
        return sums

    def raw_of_rows(self, rows: np.ndarray) -> np.ndarray:
        """Return ``raw`` of a few rows of float64, which lie one after another."""
        raw = np.empty((len(rows), self.intercept.size))
        walk_rows(self.features.extend(rows), raw, *self._row_walk)
        return raw

    def _wants_plan(self, n_rows: int) -> bool:
        """Return whether the circuit is the quicker, and the rows so far would have paid for making its plan."""
        if self.trees.n_trees <= 3 or n_rows < self.leaves_per_tree // 8:
            return False
        self.__dict__["_rows_seen"] = seen = self.__dict__.get("_rows_seen", 0) + n_rows
        return "plan" in self.__dict__ or (n_rows >= _PLAN_ROWS and seen >= 2 * self.leaves_per_tree)

    @cached_property
    def _row_walk(self) -> RowWalk:
        trees = self.trees
        words, pool_starts = trees.nodes.view(np.int64), trees.pool_starts.astype(float)
        return RowWalk(words, trees.starts, trees.pool, pool_starts, self.intercept, float(self.divisor))

    @cached_property
    def plan(self) -> Plan | None:
        return make_plan(self.trees, self.features.n_levels(self.schema.n_levels), self.used, self.n_outputs)

    def leaves(self, table: Table, threads: int = 1) -> np.ndarray:
        """Return each row's leaf in each tree, counted from that tree's root."""
        leaves = np.empty((table.n_rows, self.trees.n_trees), np.int32)

        def visit(walker: Walker, start: int, count: int) -> None:
            walk_block(self.trees, walker, count, NO_SUMS, leaves[start : start + count])

        self.each_block(table, visit, threads)
        return leaves

    def each_block(self, table: Table, visit: Callable[[Walker, int, int], Any], threads: int) -> list[Any]:
        """Return ``visit(walker, first row, rows)`` for each block of rows, with its features in ``walker.x``.

        The blocks depend on the model and the table alone, so sums over them do not depend on the threads.
        """
        size = max(512, min(self.leaves_per_tree, table.n_rows // 16, 32_768))  # a large tree is read once a block
        most = min(_BLOCK_CELLS // max(self.used.size, 1), (1 << 31) // self.features.source.size)  # in 32-bit places
        size = max(16, min(size, most))
        threads = threads if table.n_rows * self.trees.n_trees > 20_000 else 1
        results = []
        for first, count, layout in table.chunks(self.features.source[self.used]):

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
