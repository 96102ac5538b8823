"""Showing how far long work has come: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from sapwood.cli import screen
from sapwood.kernels.progress import watching

_LOG_SECONDS = 10


class _FirstCompilation(event.Listener):
    """Numba sends this event only for a kernel that is not in its cache."""

    has_spoken = False

    def on_start(self, _: event.Event) -> None:
        if not self.has_spoken:
            self.has_spoken = True
            screen.note("Compiling for this machine, which only the first run has to do.")

    def on_end(self, _: event.Event) -> None:
        """The base class asks for this too."""


_first_compilation = _FirstCompilation()


@contextmanager
def working(what: str, quiet: bool = False) -> Iterator[None]:
    """Show ``what`` while the block runs, and whatever progress the library reports meanwhile. ``quiet`` has no bar."""
    console = screen.errors()
    parts = TextColumn("{task.description}", markup=False), BarColumn(24), TaskProgressColumn(), TimeElapsedColumn()
    bar = Progress(*parts, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
    task, logged = bar.add_task(what, total=None), time.monotonic()

    def watch(step: str, done: int, total: int | None) -> None:
        nonlocal task, logged
        if step != bar.tasks[0].description or done < bar.tasks[0].completed:
            bar.remove_task(task)
            task = bar.add_task(step, total=total)
        bar.update(task, completed=done, total=total)
        if not console.is_interactive and time.monotonic() > logged + _LOG_SECONDS:
            logged = time.monotonic()
            screen.note(f"{step}: {done:,}" + (f" of {total:,}" if total else ""))

    with watching(watch), event.install_listener("numba:compile", _first_compilation):
        if quiet or not console.is_interactive:
            yield
            return
        with bar:
            yield
