"""Noticing that a team's threads have no cores of their own.

Threads that meet at barriers all wait for whichever has lost its core. On two cores beside other busy processes,
two threads boosted up to 27 times slower than one. The team's size never changes a result, so it may follow the load.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

_WINDOW = 0.04  # seconds of work behind one verdict
_LEAST_SHARE = 0.65  # of its time that each thread must have run
_RETRY = 2.0  # seconds until a smaller team tries the full size again


class Crowding:
    def __init__(self, threads: int) -> None:
        self._most = self._threads = threads
        self._seconds = np.zeros((threads, 2))  # by thread: on the clock, and on a core
        self._was_crowded, self._retry_at = False, 0.0

    @contextmanager
    def watching(self, thread: int) -> Iterator[None]:
        clock, core = time.perf_counter(), time.thread_time()
        yield
        self._seconds[thread] += time.perf_counter() - clock, time.thread_time() - core

    def threads(self) -> int:
        """Return the size for the team's next call. Loading a kernel stalls it once, so it takes two bad verdicts."""
        if self._seconds[0, 0] >= _WINDOW:
            clock, core = self._seconds[self._seconds[:, 0] > 0].T
            is_crowded = (core / clock).min() < _LEAST_SHARE
            if is_crowded and self._was_crowded and self._threads > 1:
                self._threads = int(np.clip((core / clock).sum() - 1, 1, self._threads - 1))
                self._retry_at = time.perf_counter() + _RETRY
            elif time.perf_counter() > self._retry_at:
                self._threads = self._most
            self._was_crowded, self._seconds[:] = is_crowded, 0
        return self._threads
