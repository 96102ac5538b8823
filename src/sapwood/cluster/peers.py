"""The exchange between the workers that grow one boosted model.

Each opens a connection to every other, on the port and with the security that the workers use among themselves.
"""

import asyncio
import weakref
from collections.abc import Coroutine
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
from distributed import get_worker
from distributed.comm import Comm, connect

from sapwood.cluster.workers import WorkerLostError
from sapwood.engine.boost.relay import Relay

_OPERATION = "sapwood-relay"

# By crew, sender and receiver. A message is an array's bytes, and None says that the sender is gone.
_inboxes: "weakref.WeakValueDictionary[tuple[str, int, int], SimpleQueue]" = weakref.WeakValueDictionary()


class Place(NamedTuple):
    """Where one member stands in its crew."""

    n_rows: int  # of the whole table
    stripes: np.ndarray  # that this member holds
    crew: str
    addresses: list[str]  # by seat
    seat: int


class PeerRelay(Relay):
    """All of a crew's relays are made before any of them connects."""

    def __init__(self, place: Place) -> None:
        n_rows, stripes, crew, addresses, seat = place
        super().__init__(n_rows, stripes)
        self._worker, self._crew, self._addresses, self._seat = get_worker(), crew, addresses, seat
        self._worker.handlers[_OPERATION] = _receive
        self._others = [other for other in range(len(addresses)) if other != seat]
        self._inboxes = {other: _inboxes.setdefault((crew, other, seat), SimpleQueue()) for other in self._others}
        self._comms: dict[int, Comm] = {}

    def connect(self) -> None:
        async def open_all() -> None:
            for other in self._others:
                self._comms[other] = comm = await connect(self._addresses[other], **self._worker.connection_args)
                await comm.write({"op": _OPERATION, "reply": False, "crew": self._crew, "seats": [self._seat, other]})

        self._finish(self._start(open_all()))

    def close(self) -> None:
        """Hang up, which makes any peer that waits for this one raise."""
        for comm in self._comms.values():
            self._worker.loop.add_callback(comm.abort)

    def gather(self, mine: np.ndarray) -> list[np.ndarray]:
        every = self.trade(mine, self._others, self._others)
        every.insert(self._seat, mine)
        return every

    def add(self, integers: np.ndarray) -> np.ndarray:
        """Add in pairs, then in pairs of pairs, so that 32 workers send 5 histograms each and not 31.

        A seat past the last power of two hands its integers to one before that, and gets the total back.
        """
        steps = len(self._addresses).bit_length() - 1
        across = self._seat ^ (1 << steps)
        twin = [across] if across < len(self._addresses) else []
        if self._seat >> steps:
            return self.trade(integers, twin, twin)[0]
        total = sum(self.trade(integers, [], twin), integers) if twin else integers
        for partner in (self._seat ^ (1 << step) for step in range(steps)):
            total = total + self.trade(total, [partner], [partner])[0]
        if twin:
            self.trade(total, twin, [])
        return total

    def trade(self, mine: np.ndarray, receivers: list[int], senders: list[int]) -> list[np.ndarray]:
        """Send an array to some seats, and return those of some others, which differ from it in length at most."""

        async def send(message: bytes) -> None:
            for other in receivers:
                await self._comms[other].write(message)

        sending, theirs = self._start(send(mine.tobytes())), []
        for other in senders:
            if (message := self._inboxes[other].get()) is None:
                raise WorkerLostError(f"{self._addresses[other]} hung up")
            theirs.append(np.frombuffer(message, mine.dtype).reshape(-1, *mine.shape[1:]))
        self._finish(sending)
        return theirs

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
