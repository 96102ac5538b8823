"""One boosted model that can be advanced a few rounds at a time."""

import copy
import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from sapwood.data.codes import BLOCK, pad, padded
from sapwood.engine.boost.inputs import Inputs
from sapwood.engine.boost.losses import SOFTMAX, Custom, Loss
from sapwood.engine.boost.rounds import run_rounds
from sapwood.engine.boost.state import HELD_OUT, NODE, SPLIT, TRAINS, Data, Desk, Settings, Team
from sapwood.engine.ranking import new_sorter
from sapwood.engine.scan import new_running, weight_bits
from sapwood.errors import InputError
from sapwood.kernels.crowding import Crowding
from sapwood.kernels.memory import aligned, require_memory
from sapwood.kernels.threads import abandon, check_cancelled, new_barrier, run_together
from sapwood.model.nodes import Trees, empty_trees, join_trees
from sapwood.model.sweep import STEP

_STRIPE_ROWS, _MOST_STRIPES = 512, 256
_CALL = 150_000_000  # cells' worth of work between returns to Python: about 0.1 s


@dataclass(frozen=True, eq=False)
class Task:
    """What all the boosters of one fit learn. The arrays are by row, with any ``eval_set`` at the end."""

    loss: Loss
    y: np.ndarray
    weight: np.ndarray
    start: np.ndarray  # the scores before the first tree, by output and row; may have a single row for all
    groups: np.ndarray  # see `Data.groups`, but by the table's columns
    first_round: int = 0


class Booster:
    def __init__(
        self, task: Task, inputs: Inputs, role: np.ndarray, settings: Settings, key: int, threads: int
    ) -> None:
        self._task, self._key, self._objective = task, key, task.loss.objective
        self.lookups = inputs.lookups
        n, n_train = task.y.size, int(np.count_nonzero(role == TRAINS))
        most = min(settings.max_leaves, n_train // settings.min_rows, 1 << min(settings.max_depth, 30))
        self._settings = settings = settings._replace(max_leaves=max(most, 2))
        n_blocks = padded(n) // BLOCK
        n_stripes = min(max(1, n // _STRIPE_ROWS), _MOST_STRIPES)
        weight = np.empty(0) if (task.weight == 1).all() else pad(task.weight)
        self._data = Data(
            *(inputs.columns, inputs.edges, inputs.by_column, inputs.by_row),
            *(pad(task.y), weight, pad(role)),
            np.arange(n_stripes + 1) * n_blocks // n_stripes * BLOCK,
            np.ascontiguousarray(task.groups[:, inputs.source]),
            n.bit_length(),
            weight_bits(n),
        )
        self.n_outputs = task.start.shape[0]
        self._width = self.n_outputs if settings.vector_leaves else 1
        self.trees_per_round = self.n_outputs // self._width
        self._grid = partial(choose_grid, n_train, inputs, n_stripes)
        self._team = self._new_team(*self._grid(threads))
        self._team.scores[:, :, :n] = task.start
        self._desks = [self._new_desk() for _ in range(self._team.n_shards * self._team.n_bands)]
        quantiles = self._objective.leaf_quantile >= 0
        self._residuals = [
            np.empty(2 * padded(n) + settings.max_leaves + 8) if quantiles else None for _ in self._desks
        ]
        cost = self.trees_per_round * (
            4 * n * (inputs.columns.size + 8 * self._width) + 4 * most * _n_cells(inputs.columns)
        )
        self.rounds_per_call = 1 if isinstance(task.loss, Custom) else max(1, _CALL * len(self._desks) // cost)
        self._crowding, self._size, self._calls = Crowding(threads), threads, 0
        self._parts: list[Trees] = []
        self.role = role
        self._constants = self._sum_by_role(task.loss.constant(task.y))
        self.weights = self._sum_by_role(1.0)  # of the training and the held-out rows
        self.losses = np.zeros((1, 2))  # their summed losses, at the start and after each round

    @property
    def n_rounds(self) -> int:
        return len(self.losses) - 1

    @property
    def scores(self) -> np.ndarray:
        """By output and row, from the leaves that held-out rows had no part in."""
        return self._team.scores[0, :, : self._task.y.size]

    def trees(self, n_rounds: int) -> Trees:
        self._parts = [join_trees(self._parts)] if len(self._parts) > 1 else self._parts
        return self._parts[0].part(0, n_rounds * self.trees_per_round)

    def release(self) -> None:
        """Free all but the trees and the losses."""
        del self._grid, self._data, self._team, self._desks, self._residuals

    def advance(self, rates: np.ndarray) -> None:
        """Run a round at each of these learning rates."""
        while rates.size:
            check_cancelled()
            if (size := self._crowding.threads()) != self._size:
                self._resize_team(size)
            shorter = max(0, 6 - self._calls) if len(self._desks) > 1 else 0  # a new team may turn out to be crowded
            now, rates = np.split(rates, [max(1, self.rounds_per_call >> shorter)])
            self._run(now)
            self._calls += 1

    def _resize_team(self, threads: int) -> None:
        scores, given, scales = self._team.scores, self._team.given, self._desks[0].scales
        self._team = self._new_team(*self._grid(threads))._replace(scores=scores, given=given)
        size = self._team.n_shards * self._team.n_bands
        self._desks = [self._new_desk()._replace(scales=scales.copy()) for _ in range(size)]
        self._residuals = [copy.copy(self._residuals[0]) for _ in range(size)]
        self._size, self._calls = threads, 0

    def _run(self, rates: np.ndarray) -> None:
        loss, team, leaves = self._task.loss, self._team, self._settings.max_leaves
        n_trees, losses, before = rates.size * self.trees_per_round, np.empty((rates.size + 1, 2)), None
        pooled = 2 * self._width + 1 + 258 * int(self._data.columns["is_category"].any())
        out = empty_trees(n_trees, n_trees * 2 * leaves, n_trees * leaves * pooled)
        if isinstance(loss, Custom):
            if not self.n_rounds:
                self._ask(loss)
            before = team.given[0, 0, : self._task.y.size].copy(), self.scores[0].copy()

        def work(thread: int) -> None:
            shared = (
                self._key,
                self._task.first_round + self.n_rounds,
                rates,
                self._objective,
                self._settings,
                self._data,
                team,
            )
            own = self._desks[thread], self._residuals[thread]
            with self._crowding.watching(thread):
                finished[thread] = run_rounds(thread, *shared, *own, out, losses)

        finished = [False] * len(self._desks)
        run_together(work, len(self._desks), lambda: abandon(team.barrier))
        if not all(finished):
            raise InputError("Boosting diverged: its loss is no longer finite. Lower the learning_rate.")
        losses = losses * loss.factor + self._constants
        if before and isinstance(loss, Custom):  # all that is known of the loss is its slope, so integrate that
            self._ask(loss)
            slope = (before[0] + team.given[0, 0, : self._task.y.size]) / 2
            losses = self.losses[-1] - [np.zeros(2), self._sum_by_role(slope * (self.scores[0] - before[1]))]
        self.losses = np.concatenate([self.losses[:-1], losses])
        self._parts.append(join_trees([out.part(0, n_trees)]))

    def _ask(self, loss: Custom) -> None:
        n = self._task.y.size
        for scores, given in zip(self._team.scores, self._team.given, strict=True):
            given[:, :n] = loss.derivatives(self._task.y, scores[0, :n])

    def _sum_by_role(self, by_row: np.ndarray | float) -> np.ndarray:
        weighted = np.broadcast_to(by_row, self.role.shape)
        if self._data.weight.size:
            weighted = weighted * self._task.weight
        return np.array([weighted.sum(where=self.role == role) for role in (TRAINS, HELD_OUT)])

    def _new_team(self, n_shards: int, n_bands: int) -> Team:
        data, leaves, models = self._data, self._settings.max_leaves, 1 + self._settings.refit
        n, n_stripes, n_cells = data.y.size, data.stripes.size - 1, _n_cells(data.columns)
        given = self.n_outputs if self._objective.kind == SOFTMAX else 2 * isinstance(self._task.loss, Custom)
        needed = 16 * n_cells * (leaves + n_shards) + 8 * n * models * (self.n_outputs + given)
        require_memory(needed, "Boosting's histograms and scores")
        return Team(
            aligned((models, self.n_outputs, n), np.float64),
            aligned((models, given, n), np.float64),
            aligned(2 * n, np.int64),
            aligned(n, np.uint8 if leaves <= 256 else np.uint16),
            np.zeros((n_stripes, 4)),
            np.zeros((n_stripes, 2), np.int64),
            aligned(
                (models, 1 if self._objective.leaf_quantile >= 0 else n_stripes, self._width, leaves, 4), np.float64
            ),
            aligned((leaves, 2 * n_cells), np.int64),
            aligned((n_shards, 2 * n_cells), np.int64),
            aligned((2, n_shards * n_bands, 2), SPLIT),
            new_barrier(n_shards * n_bands),
            n_shards,
            n_bands,
        )

    def _new_desk(self) -> Desk:
        data, leaves = self._data, self._settings.max_leaves
        shard_rows = math.ceil((data.stripes.size - 1) / self._team.n_shards) * int(np.diff(data.stripes).max())
        return Desk(
            np.empty(3 * (shard_rows + 1), np.uint32),
            aligned(2 * leaves, NODE),
            aligned(2 * leaves, SPLIT),
            np.ones((2 * leaves, len(data.groups)), np.uint8),
            np.empty(data.columns.size, np.uint32),
            np.empty(data.columns.size, np.uint32),
            np.ones((self.trees_per_round, 2)),
            aligned((8, BLOCK), np.float64),
            np.empty((2, self._width)),
            new_running(256),
            new_sorter(256),
            np.empty((2, 256 + 32), np.uint32),
            np.empty(2 * (256 + 16), np.int64),
            np.empty(256, np.uint8),
            np.empty(leaves * (128 if data.columns["is_category"].any() else 1), STEP),
            aligned((2 * leaves, self._width, 4), np.float64),
            np.empty((2 * leaves, self._width)),
            np.empty(leaves),
        )


def _n_cells(columns: np.ndarray) -> int:
    return int(columns["cell"][-1] + (columns["n_bins"][-1] + 4) // 4 * 4) + 8  # a scan reads past the end


def choose_grid(n_rows: int, inputs: Inputs, n_stripes: int, threads: int) -> tuple[int, int]:
    """Return the shards and bands of the team. Shards must merge histograms; bands repeat each other's partitions."""
    p, n_cells = inputs.columns.size, _n_cells(inputs.columns)
    threads = max(1, min(threads, (n_rows * p + 8 * n_cells) // 12_000))

    def cost(grid: tuple[int, int]) -> float:
        shards, bands = grid
        merging = 60 * n_cells / bands if shards > 1 else 0
        return n_rows * (4 * math.ceil(p / bands) + 14) / shards + merging

    return min(((shards, threads // shards) for shards in range(1, min(threads, n_stripes) + 1)), key=cost)
