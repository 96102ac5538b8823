"""The exchange between the workers that grow one boosted model.

Each opens a connection to every other, on the port and with the security that the workers use among themselves.
"""

import asyncio
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

import numpy as np
from distributed import get_worker
from distributed.comm import Comm, connect

from sapwood.cluster.workers import WorkerLostError
from sapwood.engine.boost.relay import Relay

_OPERATION = "sapwood-relay"

# By crew, sender and receiver. A message is an array's bytes, and None says that the sender is gone.
_inboxes: "weakref.WeakValueDictionary[tuple[str, int, int], SimpleQueue]" = weakref.WeakValueDictionary()


class PeerRelay(Relay):
    """All of a crew's relays are made before any of them connects."""

    def __init__(self, n_rows: int, stripes: np.ndarray, crew: str, addresses: list[str], seat: int) -> None:
        super().__init__(n_rows, stripes)
        self._worker, self._crew, self._addresses, self._seat = get_worker(), crew, addresses, seat
        self._worker.handlers[_OPERATION] = _receive
        self._others = [other for other in range(len(addresses)) if other != seat]
        self._inboxes = [_inboxes.setdefault((crew, other, seat), SimpleQueue()) for other in self._others]
        self._comms: list[Comm] = []

    def connect(self) -> None:
        async def open_all() -> None:
            for other in self._others:
                self._comms.append(await connect(self._addresses[other], **self._worker.connection_args))
                greeting = {"op": _OPERATION, "reply": False, "crew": self._crew, "seats": [self._seat, other]}
                await self._comms[-1].write(greeting)

        self._finish(self._start(open_all()))

    def close(self) -> None:
        """Hang up, which makes every peer's next ``gather`` raise."""
        for comm in self._comms:
            self._worker.loop.add_callback(comm.abort)

    def gather(self, mine: np.ndarray) -> list[np.ndarray]:
        async def send(message: bytes) -> None:
            for comm in self._comms:
                await comm.write(message)

        sending, every = self._start(send(mine.tobytes())), []
        for other, inbox in zip(self._others, self._inboxes, strict=True):
            if (message := inbox.get()) is None:
                raise WorkerLostError(f"{self._addresses[other]} hung up")
            every.append(np.frombuffer(message, mine.dtype).reshape(-1, *mine.shape[1:]))
        self._finish(sending)
        every.insert(self._seat, mine)
        return every

    def _start(self, work: Coroutine[Any, Any, None]) -> Future:
        return asyncio.run_coroutine_threadsafe(work, self._worker.loop.asyncio_loop)

    def _finish(self, work: Future) -> None:
        try:
            work.result()
        except OSError as error:
            raise WorkerLostError(f"{self._worker.address} could not reach a peer: {error}") from None


async def _receive(comm: Comm, crew: str, seats: tuple[int, int]) -> None:
    """A worker's handler of a peer's greeting, which takes over the connection."""
    inbox = _inboxes.get((crew, *seats), SimpleQueue())
    try:
        while True:
            inbox.put(await comm.read())
    except OSError:
        pass
    finally:
        inbox.put(None)
        comm.abort()
