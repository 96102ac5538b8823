"""Whole fits as tasks, for comparisons that make many small ones."""

import io
import pickle
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import Any

import cloudpickle

from sapwood.cluster.parts import in_order
from sapwood.cluster.workers import Workers, own_threads
from sapwood.data.frames import Frame
from sapwood.data.parts import PartedFrame


class Jobs:
    """Has a seat for each thread of each worker. As many of the client's threads may call ``run`` at once."""

    def __init__(self, workers: Workers) -> None:
        threads = workers.threads()
        self._workers, self.n_seats = workers, sum(threads.values())
        self._free: SimpleQueue[str] = SimpleQueue()
        for _, at in sorted((turn, at) for at, count in threads.items() for turn in range(count)):
            self._free.put(at)

    def run(self, job: Callable[[int], Any], threads: int) -> Any:
        """Return ``job(threads)`` from a worker. There, the tables in parts that it refers to are in memory."""
        packer, at = _Packer(packed := io.BytesIO()), self._free.get()

        def attempt() -> Any:
            batches = [frame.parts().start() for frame in packer.frames]
            layouts = [(frame.join, b.order, len(b.futures)) for frame, b in zip(packer.frames, batches, strict=True)]
            futures = [future for batch in batches for future in batch.futures]
            future = self._workers.submit(partial(_run, packed.getvalue(), layouts, threads), *futures, at=at)
            return self._workers.results([future])[0]

        try:
            packer.dump(job)
            return self._workers.surviving(attempt)
        finally:
            self._free.put(at)


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file, 4)
        self.frames: list[Any] = []

    def persistent_id(self, value: Any) -> int | None:
        if not isinstance(value, PartedFrame):
            return None
        if value not in self.frames:
            self.frames.append(value)
        return self.frames.index(value)


def _run(packed: bytes, layouts: list[tuple[Any, list[int], int]], threads: int, *batches: list[Any]) -> Any:
    frames = []
    for join, order, count in layouts:
        frames.append(Frame(join(in_order(order, batches[:count]))))
        batches = batches[count:]

    class Unpacker(pickle.Unpickler):
        def persistent_load(self, index: int) -> Frame:
            return frames[index]

    return Unpacker(io.BytesIO(packed)).load()(own_threads(threads))
