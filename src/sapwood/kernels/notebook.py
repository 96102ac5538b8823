"""Progress in a Jupyter notebook: one line that appears once the work has gone on for a while, and leaves with it."""

import sys
import threading
import time
from typing import Any

from numba.core import event

QUIET_SECONDS, _PAUSE = 2.0, 0.5


class NotebookLine(event.Listener):
    """A watcher of progress, and of the event that Numba sends for a kernel that is not in its cache."""

    def __init__(self, shell: Any) -> None:
        self._due: float | None = None
        self._handle: Any = None
        self._lock = threading.Lock()
        shell.events.register("post_run_cell", self._clear)
        event.register("numba:compile", self)

    def __call__(self, what: str, done: int, total: int | None) -> None:
        if threading.current_thread() is not threading.main_thread():  # others work on parts of its job
            return
        now = time.monotonic()
        if self._due is None:
            self._due = now + QUIET_SECONDS
        if now >= self._due:
            self._due = now + _PAUSE
            self._show(f"{what}: {done:,}" + (f" of {total:,}" if total else ""))

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("sapwood.") and self._due != 0:
            self._due = 0  # the next progress takes this line's place
            self._show("Compiling for this machine, which only the first run has to do.")

    def on_end(self, _: event.Event) -> None:
        """The base class asks for this too."""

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


def notebook_line() -> NotebookLine | None:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return NotebookLine(shell) if hasattr(shell, "kernel") else None
