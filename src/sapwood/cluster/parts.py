"""The parts of a table on a cluster. A part's source is a future, and its steps run on the worker that has it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from distributed import Future

from sapwood.cluster.workers import Workers, own_threads
from sapwood.data.parts import Part, Parts, Step, run_steps
from sapwood.kernels.threads import thread_map

_TASK_ROWS = 1 << 21  # a worker's parts share a task up to here, and with it one copy of what their steps need


class Batches(NamedTuple):
    """Futures of lists of parts, and the number of each of those parts."""

    futures: list[Future]
    order: list[int]


class ClusterParts(Parts):
    is_remote = True

    def __init__(self, parts: Sequence[Part], workers: Workers) -> None:
        super().__init__(parts)
        self.workers = workers

    @classmethod
    def sent(cls, local: Parts, workers: Workers) -> "ClusterParts":
        """Return parts that the client deals out to the workers, and deals again if one is lost."""
        share = 1 / len(local.items)
        items = [Part(part.size, _Sender(workers, part, i * share)) for i, part in enumerate(local.items)]
        return cls(items, workers)

    def like(self, parts: Sequence[Part]) -> "ClusterParts":
        return ClusterParts(parts, self.workers)

    def followed_by(self, other: Parts) -> Parts:
        return super().followed_by(other if other.is_remote else self.sent(other, self.workers))

    def __iter__(self) -> Iterator[Any]:
        def fetch() -> list[Any]:
            futures, order = self.start()
            return in_order(order, self.workers.results(futures))

        return iter(self.workers.surviving(fetch))

    def reduce(self, combine: Callable[[list[Any]], Any]) -> Any:
        return self.workers.surviving(lambda: self.workers.results([self.reduction(combine)])[0])

    def reduction(self, combine: Callable[[list[Any]], Any], at: str | None = None) -> Future:
        """Return the future of ``reduce``, on the worker ``at`` if it is given."""
        futures, order = self.start()
        return self.workers.submit(partial(_combine, combine, order), *futures, at=at, only=True)

    def locate(self) -> tuple[list[Future], list[str | None]]:
        """Return each part's source, and a worker that has it."""
        sources = [part.source() for part in self.items]
        self.workers.wait(sources)
        holders = self.workers.client.who_has(sources)
        return sources, [min(holders.get(source.key) or [None]) for source in sources]

    def start(self) -> Batches:
        sources, homes = self.locate()
        tasks, rows = defaultdict(list), dict.fromkeys(homes, 0)
        for index, (part, home) in enumerate(zip(self.items, homes, strict=True)):
            tasks[home, rows[home] // _TASK_ROWS].append(index)
            rows[home] += part.size
        futures = [
            self.workers.submit(partial(_run, [self.items[i].steps for i in some]), *(sources[i] for i in some), at=at)
            for (at, _), some in tasks.items()
        ]
        return Batches(futures, [*chain(*tasks.values())])


def in_order(order: list[int], batches: Sequence[list[Any]]) -> list[Any]:
    parts = [*chain(*batches)]
    return [parts[i] for i in np.argsort(order)]


class _Sender:
    def __init__(self, workers: Workers, part: Part, position: float) -> None:
        self._workers, self._part, self._position = workers, part, position
        self._future: Future | None = None

    def __call__(self) -> Future:
        if self._future is None or self._future.status != "finished":
            addresses = list(self._workers.threads())
            self._future = self._workers.send(self._part.make(), addresses[int(self._position * len(addresses))])
        return self._future


def _run(steps: list[tuple[Step, ...]], *sources: Any) -> list[Any]:
    return thread_map(lambda pair: run_steps(*pair), zip(sources, steps, strict=True), own_threads())


def _combine(combine: Callable[[list[Any]], Any], order: list[int], *batches: list[Any]) -> Any:
    return combine(in_order(order, batches))
