"""One boosted model that can be advanced a few rounds at a time."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from sapwood.data.codes import pad
from sapwood.engine.boost.carrying import may_carry
from sapwood.engine.boost.cells import LIGHT, choose_cells
from sapwood.engine.boost.grid import count_cells
from sapwood.engine.boost.inputs import Inputs
from sapwood.engine.boost.losses import Custom, Loss
from sapwood.engine.boost.relay import Relay
from sapwood.engine.boost.rounds import run_rounds
from sapwood.engine.boost.state import HELD_OUT, TRAINS, Data, Settings
from sapwood.engine.boost.team import hand_over, new_scores, new_teams, take_over
from sapwood.errors import InputError
from sapwood.kernels.crowding import Crowding
from sapwood.kernels.threads import abandon, check_cancelled, run_together
from sapwood.model.nodes import Trees, empty_trees, join_trees

_CALL = 300_000_000  # cells' worth of work between returns to Python: about 0.1 s


@dataclass(frozen=True, eq=False)
class Task:
    """What all the boosters of one fit learn. The arrays are by row, with any ``eval_set`` at the end."""

    loss: Loss
    y: np.ndarray
    weight: np.ndarray
    start: np.ndarray  # the scores before the first tree, by output and row; may have a single row for all
    groups: np.ndarray  # see `Data.groups`, but by the table's columns
    first_round: int = 0
    is_fine: bool = False  # see `has_fine_detail`


class Booster:
    def __init__(
        self,
        task: Task,
        inputs: Inputs,
        role: np.ndarray,
        settings: Settings,
        key: int,
        threads: int,
        relay: Relay | None = None,
    ) -> None:
        """With a ``relay``, the arrays hold this process's rows, and the other processes do the same in step."""
        self._task, self._key, self._objective = task, key, task.loss.objective
        self._relay = relay = relay or Relay(task.y.size)
        self.lookups = inputs.lookups
        counts = [np.count_nonzero(rows) for rows in (role == TRAINS, task.weight != 1, task.weight < LIGHT)]
        n, (n_train, n_weighted, n_light) = relay.n_rows, relay.add(np.array(counts)).tolist()
        most = min(settings.max_leaves, n_train // settings.min_rows, 1 << min(settings.max_depth, 30))
        self._settings = settings = settings._replace(max_leaves=max(most, 2))
        packing, tops, limit = choose_cells(
            self._objective.kind, n, n_weighted, n_light, task.is_fine, settings.vector_leaves
        )
        self._data = Data(
            inputs.columns,
            inputs.edges,
            inputs.by_column,
            inputs.by_row,
            pad(task.y),
            pad(task.weight) if n_weighted else np.empty(0),
            pad(role),
            relay.bounds,
            relay.positions,
            np.ascontiguousarray(task.groups[:, inputs.source]),
            n.bit_length(),
            packing,
            tops,
            limit,
            may_carry(self._objective.kind, n, settings, task.is_fine),
        )
        self.role, self.held_rows = role, np.flatnonzero(role == HELD_OUT)
        self._constants = self._sum_by_role(task.loss.constant(task.y))
        self.weights = self._sum_by_role(1.0)  # of the training and the held-out rows
        self.n_outputs = task.start.shape[0]
        self._width = self.n_outputs if settings.vector_leaves else 1
        self.trees_per_round = self.n_outputs // self._width
        self._scores, self._given = new_scores(self._data.y.size, settings, self._objective, self.n_outputs)
        self._scores[:, :, : task.y.size] = task.start
        self._form_teams(threads)
        row_bytes = inputs.by_row.dense.shape[1] + 2 * inputs.by_row.entries.size // max(role.size, 1)
        cost = self.trees_per_round * (4 * n * (row_bytes + 8 * self._width) + 4 * most * count_cells(inputs.columns))
        self.rounds_per_call = 1 if isinstance(task.loss, Custom) else max(1, _CALL * len(self._desks) // cost)
        self._crowding = Crowding(threads)
        self._parts: list[Trees] = []
        self.losses = np.zeros((1, 2))  # their summed losses, at the start and after each round

    @property
    def n_rounds(self) -> int:
        return len(self.losses) - 1

    @property
    def scores(self) -> np.ndarray:
        """By output and row, from the leaves that held-out rows had no part in."""
        return self._scores[0, :, : self._task.y.size]

    def held_scores(self) -> np.ndarray:
        return self.scores.take(self.held_rows, axis=1)

    def trees(self, n_rounds: int) -> Trees:
        self._parts = [join_trees(self._parts)] if len(self._parts) > 1 else self._parts
        return self._parts[0].part(0, n_rounds * self.trees_per_round)

    def release(self) -> None:
        """Free all but the trees and the losses."""
        del self._data, self._scores, self._given, self._teams, self._desks

    def advance(self, rates: np.ndarray) -> None:
        """Run a round at each of these learning rates."""
        while rates.size:
            check_cancelled()
            if self._relay.is_alone and (size := self._crowding.threads()) != self._size:  # waiting looks like crowding
                self._resize_teams(size)
            shorter = max(0, 6 - 2 * self._calls) if len(self._desks) > 1 else 0  # a new team may be crowded
            count = max(1, self.rounds_per_call >> shorter)
            if not self._relay.is_alone:  # the processes must agree, whatever their threads
                count = 1 if isinstance(self._task.loss, Custom) else rates.size
            now, rates = np.split(rates, [count])
            self._run(now)
            self._calls += 1

    def _form_teams(self, threads: int) -> None:
        shared = self._data, self._settings, self._objective, self._scores, self._given
        self._teams, self._desks = new_teams(*shared, threads, self._relay.is_alone)
        self._size, self._calls = threads, 0

    def _resize_teams(self, threads: int) -> None:
        kept = hand_over(self._data, self._teams, self._desks)
        del self._teams, self._desks  # there may be no room for two
        self._form_teams(threads)
        take_over(kept, self._data, self._teams, self._desks)

    def _run(self, rates: np.ndarray) -> None:
        loss, n, before = self._task.loss, self._task.y.size, None
        if isinstance(loss, Custom):
            if not self.n_rounds:
                self._ask(loss)
            before = self._given[0, 0, :n].copy(), self.scores[0].copy()
        trees, losses = self._grow(rates)
        losses = losses * loss.factor + self._constants
        if before and isinstance(loss, Custom):  # all that is known of the loss is its slope, so integrate that
            self._ask(loss)
            slope = (before[0] + self._given[0, 0, :n]) / 2
            losses = self.losses[-1] - [np.zeros(2), self._sum_by_role(slope * (self.scores[0] - before[1]))]
        self.losses = np.concatenate([self.losses[:-1], losses])
        self._parts.append(trees)

    def _grow(self, rates: np.ndarray) -> tuple[Trees, np.ndarray]:
        """Run the kernel on every thread. Return the trees, and the summed losses before each round and after all."""
        teams, leaves, losses = self._teams, self._settings.max_leaves, np.empty((rates.size + 1, 2))
        numbers = np.arange(rates.size * self.trees_per_round).reshape(rates.size, -1)
        shares = [numbers[:, team.number :: len(teams)].ravel() for team in teams]
        pooled = 2 * self._width + 1 + 258 * int(self._data.columns["is_category"].any())
        outs = [empty_trees(share.size, share.size * 2 * leaves, share.size * leaves * pooled) for share in shares]
        if not self._relay.is_alone:
            hook: Any = self._relay.hook(teams[0])
            teams = [teams[0]._replace(relay=ctypes.c_void_p.from_buffer(hook).value or 0)]
        quantile = self._objective.leaf_quantile if self._objective.leaf_quantile >= 0 else None
        optional = quantile, self.n_outputs if self.n_outputs > 1 else None
        shared = self._key, self._task.first_round + self.n_rounds, rates, self._objective, self._settings, self._data

        def work(seat: int) -> None:
            (team, thread), desk = divmod(seat, len(self._desks) // len(teams)), self._desks[seat]
            with self._crowding.watching(seat):
                finished[seat] = run_rounds(thread, *shared, teams[team], desk, *optional, outs[team], losses)
            if not finished[seat]:
                give_up()

        def give_up() -> None:
            for barrier in (teams[0].league, *(team.barrier for team in teams)):
                abandon(barrier)

        finished = [False] * len(self._desks)
        run_together(work, len(self._desks), give_up)
        if self._relay.failure:
            raise self._relay.failure
        if not all(finished):
            raise InputError("Boosting diverged: its loss is no longer finite. Lower the learning_rate.")
        trees = join_trees([out.part(0, share.size) for out, share in zip(outs, shares, strict=True)])
        return trees.take(np.argsort(np.concatenate(shares))) if len(teams) > 1 else trees, losses

    def _ask(self, loss: Custom) -> None:
        n = self._task.y.size
        for scores, given in zip(self._scores, self._given, strict=True):
            given[:, :n] = loss.derivatives(self._task.y, scores[0, :n])

    def _sum_by_role(self, by_row: np.ndarray | float) -> np.ndarray:
        weighted, role = np.broadcast_to(by_row, self.role.shape), self.role
        if self._data.weight.size:
            weighted = weighted * self._task.weight
        starts = self._data.stripes[:-1]
        sums = [np.add.reduceat(np.where(role == kind, weighted, 0), starts) for kind in (TRAINS, HELD_OUT)]
        return self._relay.total(np.column_stack(sums))
