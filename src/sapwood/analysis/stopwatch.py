"""Timing fits without the compilation, or the loading of compiled code, that only a first fit needs."""

import time
from threading import Lock

from numba.core import event


class _Clock(event.Listener):
    """Stands still while any thread holds or awaits the lock under which Numba compiles and reads its cache."""

    def __init__(self) -> None:
        self._lock, self._holders, self._stopped_at, self._lost = Lock(), 0, 0.0, 0.0

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            if not self._holders:
                self._stopped_at = time.perf_counter()
            self._holders += 1

    def on_end(self, _: event.Event) -> None:
        with self._lock:
            if self._holders == 1:
                self._lost += time.perf_counter() - self._stopped_at
            self._holders = max(self._holders - 1, 0)  # it may have been taken before this clock listened

    def read(self) -> float:
        with self._lock:
            return (self._stopped_at if self._holders else time.perf_counter()) - self._lost


_clock = _Clock()
event.register("numba:compiler_lock", _clock)
working_seconds = _clock.read
