"""Threads for kernels.

Threads live for one call and the caller works as one of them. Nothing is left running, so a process
may fork, or fit from several threads at once. Starting one costs about 50 µs.
"""

import os
import threading
from collections.abc import Callable, Iterable
from functools import cache
from typing import TypeVar

import joblib
import numpy as np

from sapwood.kernels.compile import inline
from sapwood.kernels.machine import acquire, release, yield_core

T = TypeVar("T")
R = TypeVar("R")

_SEAT = 16  # int64 between two threads' counters, so that they share no cache line
_SPINS = 4000  # about 2 µs; spinning on without end is ten times slower once cores are short
_ABANDONED = 1 << 62


@cache
def usable_cores() -> int:
    """Return the cores that this process may use, within any container's quota and a joblib worker's share."""
    cores = joblib.cpu_count()
    return min(cores, int(os.environ.get("NUMBA_NUM_THREADS", cores)))


def thread_count(n_jobs: int | None) -> int:
    """Return the threads for ``n_jobs``: never more than the cores, and -1 or ``None`` for all of them."""
    cores = usable_cores()
    if n_jobs is None:
        return cores
    return max(1, min(n_jobs, cores) if n_jobs > 0 else cores + 1 + n_jobs)


def run_together(work: Callable[[int], object], threads: int, on_failure: Callable[[], object]) -> None:
    """Call ``work(0)`` to ``work(threads - 1)`` at the same time, and raise the first error of any.

    ``on_failure`` must make the other calls return soon. It is also called on Ctrl-C.
    """
    errors: list[BaseException] = []

    def guarded(action: Callable[..., object], *args: int) -> None:
        try:
            action(*args)
        except BaseException as error:
            errors.append(error)
            on_failure()

    def follow(thread: int) -> None:
        guarded(work, thread)
        ended[thread - 1].set()

    others = [threading.Thread(target=follow, args=(thread,)) for thread in range(1, threads)]
    ended = [threading.Event() for _ in others]

    def lead() -> None:
        for other in others:
            other.start()
        work(0)

    guarded(lead)
    for other, end in zip(others, ended, strict=True):
        while other.is_alive():
            guarded(other.join if end.is_set() else end.wait)  # an interrupted join takes the thread for ended
    if errors:
        raise errors[0]


class _Stop(threading.local):
    """The flags of the ``thread_map`` calls that this thread is working for."""

    flags: tuple[threading.Event, ...] = ()


_stop = _Stop()


def check_cancelled() -> None:
    """Give up if the work that this thread is part of has failed or been interrupted elsewhere."""
    if any(flag.is_set() for flag in _stop.flags):
        raise KeyboardInterrupt


def thread_map(function: Callable[[T], R], items: Iterable[T], threads: int) -> list[R]:
    """Return ``function`` of each item, in order. Each thread takes the next item when it is free."""
    tasks = list(items)
    if len(tasks) == 1:
        return [function(tasks[0])]
    results: dict[int, R] = {}
    pending = iter(range(len(tasks)))
    failed = threading.Event()
    outer = _stop.flags

    def work(_: int) -> None:
        _stop.flags = (*outer, failed)
        try:
            for index in pending:
                check_cancelled()
                results[index] = function(tasks[index])
        finally:
            _stop.flags = outer

    run_together(work, min(threads, len(tasks)), failed.set)
    return [results[index] for index in range(len(tasks))]


def spans(count: int, size: int) -> list[tuple[int, int]]:
    """Cut ``range(count)`` into ``(start, stop)`` pairs of at most ``size``."""
    return [(start, min(start + size, count)) for start in range(0, count, size)]


def new_barrier(threads: int) -> np.ndarray:
    """Return the counters for ``meet``."""
    return np.zeros(threads * _SEAT, np.int64)


def abandon(barrier: np.ndarray) -> None:
    """Let every thread through a barrier from now on, because one of them will never come."""
    barrier[1::_SEAT] = _ABANDONED


@inline
def meet(barrier: np.ndarray, thread: int) -> bool:
    """Wait until every thread has come here. False means abandoned: shared data cannot be trusted."""
    turn = barrier[thread * _SEAT] + 1
    release(barrier, thread * _SEAT, turn)
    for seat in range(0, barrier.size, _SEAT):
        spins = 0
        while acquire(barrier, seat) < turn:
            spins += 1
            if spins > _SPINS:
                if acquire(barrier, seat + 1) == _ABANDONED:
                    return False
                yield_core()
    return True
