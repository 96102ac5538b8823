"""Giving work to a cluster's workers, and carrying on when one of them is lost.

Dask rebuilds what came from a graph. It cannot rebuild what was sent to a worker or kept in one, so any step that
depends on such things is an action that ``surviving`` can run again from its start.
"""

import asyncio
import concurrent.futures
import gc
import pickle
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError
from typing import Any, TypeVar

import cloudpickle
import dask
from dask.utils import parse_timedelta
from distributed import Client, Future, KilledWorker, get_worker
from distributed.comm import CommClosedError

from sapwood import __version__
from sapwood.errors import ClusterError, InputError
from sapwood.kernels.threads import check_cancelled, thread_count

R = TypeVar("R")

_ATTEMPTS, _CONNECT_SECONDS = 5, 10
_GLANCE = 0.25  # seconds between looks at the list of workers
_INLINE_BYTES = 1 << 18  # a larger call is sent to its worker, so that the scheduler does not keep it


class WorkerLostError(Exception):
    """A worker has gone, and with it something that a step needs."""


class Workers:
    def __init__(self, client: Client) -> None:
        self.client = client
        self._patience = _patience()

    @classmethod
    def at(cls, address: str) -> "Workers":
        """Connect to a scheduler, with the security that Dask's configuration gives."""
        try:
            return cls(Client(address, timeout=_CONNECT_SECONDS))
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise InputError(f"Cannot reach a Dask scheduler at {address}: {error}") from None

    def threads(self) -> dict[str, int]:
        """Return the threads of each worker that takes work. If none does, wait a while for one."""
        deadline = time.monotonic() + self._patience
        while not (found := {at: w["nthreads"] for at, w in self._survey().items() if w["status"] == "running"}):
            if time.monotonic() > deadline:
                raise ClusterError(f"The cluster has had no worker that takes work for {self._patience:g} s.")
            time.sleep(_GLANCE)
        return dict(sorted(found.items()))

    def _survey(self) -> dict[str, dict[str, Any]]:
        if self.client.status != "running":
            raise ClusterError("The connection to the cluster's scheduler is lost.")
        return self.client.scheduler_info(n_workers=-1).get("workers", {})

    def send(self, value: Any, to: str | None) -> Future:
        try:
            return self.client.scatter([value], workers=to and [to], hash=False, timeout=2)[0]
        except (OSError, KeyError) as error:
            raise WorkerLostError(f"{to} could not be reached") from error

    def submit(self, function: Callable[..., Any], *inputs: Any, at: str | None = None, only: bool = False) -> Future:
        """Call a function on the results of some futures: on the worker ``at`` if that suits, or ``only`` there."""
        call: Any = cloudpickle.dumps(function, 4)  # unlike 5, this protocol leaves no array read-only
        call = self.send(call, at) if len(call) > _INLINE_BYTES else call
        place = {"workers": [at], "allow_other_workers": not only} if at else {}
        return self.client.submit(_sapwood, __version__, call, *inputs, pure=False, **place)

    def wait(self, futures: Sequence[Future], needed: Collection[str] = ()) -> None:
        """Wait for futures, and raise the error of any. Dask itself would wait for ever for a ``needed`` worker."""
        began = glanced = running_at = time.monotonic()  # the last is when no needed worker was paused
        while futures := [future for future in futures if not _is_finished(future)]:
            time.sleep(min(0.001 + (time.monotonic() - began) / 100, 0.05))
            check_cancelled()
            if time.monotonic() < glanced + _GLANCE:
                continue
            self.threads()
            survey, glanced = self._survey(), time.monotonic()
            states = {at: survey[at]["status"] if at in survey else "gone" for at in needed}
            running_at = running_at if "paused" in states.values() else glanced
            for at, state in states.items():
                may_resume = state == "paused" and glanced <= running_at + self._patience
                if state != "running" and not may_resume:
                    raise WorkerLostError(f"{at} is {state}")

    def results(self, futures: Sequence[Future], needed: Collection[str] = ()) -> list[Any]:
        self.wait(futures, needed)
        fetching = self.client.gather(list(futures), asynchronous=True)
        fetched = asyncio.run_coroutine_threadsafe(fetching, self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([fetched], _GLANCE).done:
                self.wait(futures, needed)  # a result can be lost before it is fetched
            return fetched.result()
        finally:
            fetched.cancel()

    def surviving(self, action: Callable[[], R]) -> R:
        """Return an action's result, starting it again whenever the loss of a worker cuts it short."""
        for attempt in range(_ATTEMPTS):
            try:
                return action()
            except (WorkerLostError, CancelledError, KilledWorker, CommClosedError) as error:
                cause = str(error)
            gc.collect()  # the error's frames hold futures, and with them what the workers kept for this attempt
            time.sleep(_GLANCE * (attempt + 1))  # for the scheduler to notice too
        raise ClusterError(
            f"The cluster lost a worker {_ATTEMPTS} times in one step, as happens when workers run out of memory. "
            f"The last time: {cause}"
        )


def own_threads(n_jobs: int | None = None) -> int:
    """Return the threads that a task may use on the worker that runs it."""
    return min(get_worker().state.nthreads, thread_count(n_jobs))


def _patience() -> float:
    """Return the seconds to wait for a worker that is absent or paused."""
    return parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def _is_finished(future: Future) -> bool:
    if future.status in ("error", "cancelled"):
        future.result()
    return future.status == "finished"


def _sapwood(version: str, call: bytes, *inputs: Any) -> Any:
    """Dask's dashboard shows tasks by this name."""
    if version != __version__:
        raise ClusterError(f"A worker has sapwood {__version__} and the client has {version}. Install one on all.")
    return pickle.loads(call)(*inputs)
