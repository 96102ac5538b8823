"""A forest's trees, shared out among workers that each hold the whole table's codes."""

from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

from distributed import Future

from sapwood.cluster.workers import own_threads
from sapwood.data.codes import Codes, code_rows, join_codes, place_bins
from sapwood.data.training import Training
from sapwood.engine.cart.bagging import Batch, Planter
from sapwood.engine.cart.state import Rules
from sapwood.kernels.progress import report_progress
from sapwood.kernels.threads import spans, thread_map

_TURNS = 4  # runs of trees for each worker, so that a slow one holds the others up for less


class Nursery:
    """Grows as a ``Planter`` does. ``plant(codes, threads)`` makes the one on each worker."""

    def __init__(
        self,
        training: Training,
        max_bins: Any,
        plant: Callable[[Codes, int], Planter],
        threads: int,
        n_jobs: int | None,
    ) -> None:
        table: Any = training.table
        self._bins = place_bins(table, training.schema.n_levels, max_bins and int(max_bins), threads)
        self._parts, self._workers = table.parts, table.parts.workers
        self._plant, self._planters = partial(_plant, plant, n_jobs), dict[str, Future]()

    def grow(self, rules: Rules, first: int, stop: int) -> list[Batch]:
        threads = self._workers.threads().values()
        size = max(-(-(stop - first) // (_TURNS * len(threads))), *threads)
        runs = [(first + start, first + end) for start, end in spans(stop - first, size)]
        grown: dict[tuple[int, int], list[Batch]] = {}

        def attempt() -> None:
            planters, self._planters = self._planters or self._settle(), {}  # if a run fails, they are dismissed
            waiting = iter([run for run in runs if run not in grown])

            def keep_busy(at: str) -> None:
                for run in waiting:
                    future = self._workers.submit(methodcaller("grow", rules, *run), planters[at], at=at, only=True)
                    (grown[run],) = self._workers.results([future], [at])
                    report_progress("Growing trees", min(first + len(grown) * size, stop), stop)

            thread_map(keep_busy, planters, len(planters))
            self._planters = planters

        if runs:
            self._workers.surviving(attempt)
        return [batch for run in runs for batch in grown[run]]

    def _settle(self) -> dict[str, Future]:
        coded = self._parts.map(partial(code_rows, bins=self._bins, threads=1))
        codes = coded.reduction(partial(join_codes, self._bins))
        return {at: self._workers.submit(self._plant, codes, at=at, only=True) for at in self._workers.threads()}


def _plant(plant: Callable[[Codes, int], Planter], n_jobs: int | None, codes: Codes) -> Planter:
    return plant(codes, own_threads(n_jobs))
