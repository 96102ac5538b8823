"""Showing how far long work has come: a bar on a terminal, and a line now and then in a log."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from numba.core import event
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from sapwood.cli import screen
from sapwood.kernels.progress import COMPILING, OnCompiling, progress_text, watching

_LOG_SECONDS = 10


@cache  # so that it speaks once
def _say_compiling() -> None:
    screen.note(COMPILING)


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
            screen.note(progress_text(step, done, total))

    with watching(watch), event.install_listener("numba:compile", OnCompiling(_say_compiling)):
        if quiet or not console.is_interactive:
            yield
            return
        with bar:
            yield
