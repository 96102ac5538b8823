"""Boosting with the rows left on their workers.

The client runs the usual recipe on ``Crew``s in place of boosters. A crew's members each code and hold some stripes of
the rows, and grow the same trees from the histograms that they exchange.
"""

import itertools
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from sapwood.cluster.member import Brief, Member
from sapwood.cluster.parts import ClusterParts
from sapwood.cluster.peers import Place
from sapwood.cluster.stripes import deal_stripes, runs_of
from sapwood.cluster.workers import WorkerLostError
from sapwood.data.codes import Codes, code_rows, join_codes, place_bins
from sapwood.data.table import Table
from sapwood.engine.boost.levels import Lookup
from sapwood.engine.boost.losses import Custom
from sapwood.engine.boost.problem import Problem
from sapwood.engine.boost.state import HELD_OUT, Settings
from sapwood.kernels.progress import report_progress
from sapwood.model.nodes import Trees

MEMBER_CELLS = 1_000_000  # with fewer, a member would spend most of its time on exchanges


class Uncoded(NamedTuple):
    """A table on the cluster, and the bins that its workers are to code it by."""

    parts: ClusterParts
    bins: Codes


@dataclass(frozen=True, eq=False)
class ClusterProblem(Problem):
    n_jobs: int | None = None  # on each worker
    _turns: itertools.count = field(default_factory=itertools.count, init=False)

    def _code(self, table: Any, n_levels: np.ndarray, max_bins: int, threads: int, shifts: np.ndarray | None) -> Any:
        return Uncoded(table.parts, place_bins(table, n_levels, max_bins, threads, shifts, self.training.y.size))

    def _start(
        self, coded: list[Any], lookups: list[Lookup], role: np.ndarray, settings: Settings, key: int, threads: int
    ) -> Any:
        brief = Brief(self.task, role, lookups, self.directions, settings, key, self.n_jobs)
        # A user's loss function may look at all rows together, so it gets them all.
        most = 1 if isinstance(self.loss, Custom) else max(1, role.size * self.table.n_columns // MEMBER_CELLS)
        return Crew(coded, brief, most, next(self._turns))


class Crew:
    """As much of a ``Booster`` as a ``Run`` uses. After the loss of a worker, new members repeat the rounds so far."""

    def __init__(self, tables: list[Uncoded], brief: Brief, most_members: int, turn: int) -> None:
        self._tables, self._brief, self._most_members, self._turn = tables, brief, most_members, turn
        self._workers = tables[0].parts.workers
        self._members: dict[str, Future] = {}
        self._rates: list[np.ndarray] = []
        self.lookups, self.held_rows = brief.lookups, np.flatnonzero(brief.role == HELD_OUT)
        self.losses = np.zeros((1, 2))
        self._workers.surviving(self._muster)

    @property
    def n_rounds(self) -> int:
        return len(self.losses) - 1

    def advance(self, rates: np.ndarray) -> None:
        losses = self._ask(methodcaller("advance", rates))[0]
        self._rates.append(rates)
        self.losses = np.concatenate([self.losses[:-1], losses])

    def held_scores(self) -> np.ndarray:
        shares = self._ask(lambda member: member.booster.held_scores())
        scores = np.empty((len(shares[0]), self.held_rows.size))
        for seat, share in enumerate(shares):
            scores[:, self._held_seats == seat] = share
        return scores

    def release(self) -> None:
        n_rounds = self.n_rounds
        self._trees: Trees = self._ask(lambda member: member.booster.trees(n_rounds), first_only=True)[0]
        del self._members, self._tables, self._brief

    def trees(self, n_rounds: int) -> Trees:
        return self._trees.part(0, n_rounds * self.trees_per_round)

    def _ask(self, action: Callable[[Member], Any], first_only: bool = False) -> list[Any]:
        def attempt() -> list[Any]:
            if not self._members:
                self._muster()
            members, self._members = self._members, {}  # if the call fails, they are dismissed
            answers = self._call(dict(itertools.islice(members.items(), 1)) if first_only else members, action)
            self._members = members
            return answers

        return self._workers.surviving(attempt)

    def _call(self, members: dict[str, Future], action: Callable[[Member], Any]) -> list[Any]:
        call = methodcaller("attend", action, next(self._calls))
        futures = [self._workers.submit(call, member, at=at, only=True) for at, member in members.items()]
        answers = self._workers.results(futures, members)
        for answer in answers:
            if isinstance(answer, WorkerLostError):
                raise answer
        return answers

    def _muster(self) -> None:
        """Start members on the workers that there are now, and bring them up to the present round."""
        addresses, parts = list(self._workers.threads()), self._tables[0].parts
        size = min(len(addresses), self._most_members)
        addresses = [addresses[(self._turn * size + seat) % len(addresses)] for seat in range(size)]
        bounds, seats = deal_stripes(parts.bounds, parts.locate()[1], addresses)
        members = dict(self._enlist(addresses[: seats.max() + 1], bounds, seats))
        self._workers.wait(list(members.values()), members)
        self._calls, self._held_seats = itertools.count(), seats[np.searchsorted(bounds, self.held_rows, "right") - 1]
        self.weights, self.trees_per_round, rounds = self._call(members, Member.start)[0]
        self.rounds_per_call = 2 * rounds * len(members)  # a call costs a few trips to the scheduler
        for done, rates in enumerate(self._rates):
            report_progress("Repeating a lost worker's rounds", done, len(self._rates))
            self._call(members, methodcaller("advance", rates))
        self._members = members

    def _enlist(self, addresses: list[str], bounds: np.ndarray, seats: np.ndarray) -> Iterator[tuple[str, Future]]:
        name = uuid.uuid4().hex
        for seat, at in enumerate(addresses):
            stripes = np.flatnonzero(seats == seat)
            runs = runs_of(bounds, stripes)
            coded = [_code_runs(table, runs, at) for table in self._tables]
            place = Place(int(bounds[-1]), stripes, name, addresses, seat) if len(addresses) > 1 else None
            brief = _share_of(self._brief, runs)._replace(place=place)
            yield at, self._workers.submit(partial(Member, brief), *coded, at=at, only=True)


def _code_runs(table: Uncoded, runs: list[tuple[int, int]], at: str) -> Future:
    """Code some runs of rows where they lie, and join their codes on one worker."""
    pieces = table.parts.within(runs, _cut).map(partial(code_rows, bins=table.bins, threads=1))
    return pieces.reduction(partial(join_codes, table.bins), at)


def _cut(table: Table, start: int, stop: int) -> Table:
    return table if stop - start == table.n_rows else table.take(np.arange(start, stop))


def _share_of(brief: Brief, runs: list[tuple[int, int]]) -> Brief:
    def share(by_row: np.ndarray) -> np.ndarray:
        if by_row.shape[-1] == 1 or by_row.strides[-1] == 0:  # one value for all rows
            return by_row[..., :1]
        return np.concatenate([by_row[..., start:stop] for start, stop in runs], axis=-1)

    task = brief.task
    task = replace(task, y=share(task.y), weight=share(task.weight), start=share(task.start))
    return brief._replace(task=task, role=share(brief.role))
