"""How long work tells whoever is watching, such as the command line or a notebook, how far it has come."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from numba.core import event

Watcher = Callable[[str, int, int | None], None]

COMPILING = "Compiling for this machine, which only the first run has to do."
_QUIET_SECONDS, _PAUSE = 2.0, 0.5


def progress_text(what: str, done: int, total: int | None) -> str:
    return f"{what}: {done:,}" + (f" of {total:,}" if total else "")


class OnCompiling(event.Listener):
    """Listens for "numba:compile", which Numba sends only for a kernel that is not in its cache."""

    def __init__(self, tell: Callable[[], None]) -> None:
        self._tell = tell

    def on_start(self, started: event.Event) -> None:
        if (started.data["dispatcher"].py_func.__module__ or "").startswith("sapwood."):  # exec may leave none
            self._tell()

    def on_end(self, _: event.Event) -> None:
        """The base class asks for this too."""


class _NotebookLine:
    """A watcher with one line, which appears once a cell has worked for a while, and leaves when the cell ends."""

    def __init__(self, shell: Any) -> None:
        self._due: float | None = None
        self._handle: Any = None
        self._lock = threading.Lock()
        shell.events.register("post_run_cell", self._clear)
        event.register("numba:compile", OnCompiling(self._compiling))

    def __call__(self, what: str, done: int, total: int | None) -> None:
        if threading.current_thread() is not threading.main_thread():  # others work on parts of its job
            return
        now = time.monotonic()
        if self._due is None:
            self._due = now + _QUIET_SECONDS
        if now >= self._due:
            self._due = now + _PAUSE
            self._show(progress_text(what, done, total))

    def _compiling(self) -> None:
        if self._due != 0:
            self._due = 0  # the next progress takes this line's place
            self._show(COMPILING)

    def _show(self, text: str) -> None:
        from IPython.display import display

        with self._lock:
            if self._handle is None:
                self._handle = display({"text/plain": text}, raw=True, display_id=True)
            else:
                self._handle.update({"text/plain": text}, raw=True)

    def _clear(self, _: Any) -> None:
        with self._lock:
            if self._handle is not None:
                self._handle.update({"text/plain": ""}, raw=True)
            self._due = self._handle = None


def _notebook_line() -> _NotebookLine | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return _NotebookLine(shell) if hasattr(shell, "kernel") else None


_by_default = _notebook_line()
_watcher: ContextVar[Watcher | None] = ContextVar("watcher", default=_by_default)


@contextmanager
def watching(watcher: Watcher) -> Iterator[None]:
    """Call ``watcher(what, done, total)`` as this thread's work goes on. An unknown total is ``None``."""
    token = _watcher.set(watcher)
    try:
        yield
    finally:
        _watcher.reset(token)


def report_progress(what: str, done: int, total: int | None) -> None:
    if watcher := _watcher.get():
        watcher(what, done, total)
