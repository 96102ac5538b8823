"""One worker's share of a boosted model: an ordinary booster on the stripes that it holds."""

import weakref
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
from distributed import secede

from sapwood.cluster.peers import PeerRelay, Place
from sapwood.cluster.workers import WorkerLostError, own_threads
from sapwood.data.codes import Codes
from sapwood.engine.boost.booster import Booster, Task
from sapwood.engine.boost.inputs import make_inputs
from sapwood.engine.boost.levels import Lookup
from sapwood.engine.boost.state import Settings


class Brief(NamedTuple):
    """What a member is told. The arrays by row have its own rows, and ``task.weight`` may be a single 1."""

    task: Task
    role: np.ndarray
    lookups: list[Lookup]
    directions: np.ndarray
    settings: Settings
    key: int
    n_jobs: int | None
    place: Place | None = None  # unless it is alone


class Member:
    """The result of a Dask task, so that it lives just as long as its client wants it."""

    booster: Booster

    def __init__(self, brief: Brief, *coded: Codes) -> None:
        self._brief, self._threads = brief, own_threads(brief.n_jobs)
        self._inputs = make_inputs(list(coded), brief.lookups, brief.directions, self._threads)
        self._relay = brief.place and PeerRelay(brief.place)
        self._calls = 0
        if self._relay:
            weakref.finalize(self, self._relay.close)

    def __reduce__(self) -> NoReturn:
        raise TypeError("A booster at work can be neither moved nor spilled.")

    def start(self) -> tuple[np.ndarray, int, int]:
        """Meet the others. Return the booster's ``weights``, ``trees_per_round`` and ``rounds_per_call``."""
        if self._relay:
            self._relay.connect()
        brief = self._brief
        task = replace(brief.task, weight=np.broadcast_to(brief.task.weight, brief.role.shape))
        self.booster = Booster(task, self._inputs, brief.role, brief.settings, brief.key, self._threads, self._relay)
        del self._brief, self._inputs
        return self.booster.weights, self.booster.trees_per_round, self.booster.rounds_per_call

    def advance(self, rates: np.ndarray) -> np.ndarray:
        """Return the losses before these rounds and after each."""
        self.booster.advance(rates)
        return self.booster.losses[-rates.size - 1 :]

    def attend(self, action: Callable[["Member"], Any], number: int) -> Any:
        """Do the call of this number. A peer's loss is returned, not raised, as it is no fault for a worker to log."""
        secede()  # a member waits for the others, so it must not hold a thread that one of them may need
        try:
            if self._calls != number:
                raise WorkerLostError("a worker was restarted")
            self._calls += 1
            return action(self)
        except BaseException as error:
            if self._relay:
                self._relay.close()
            if isinstance(error, WorkerLostError):
                return WorkerLostError(str(error))
            raise
