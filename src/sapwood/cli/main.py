"""Running a command, and how it ends: 0 when done, 2 after a user's mistake, 130 after Ctrl-C."""

import atexit
import gc
import io
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from threading import Lock
from types import ModuleType
from typing import Any

from sapwood.cli import screen
from sapwood.cli.commands import app
from sapwood.errors import ClusterError, InputError

_OBJECTS_PER_COLLECTION = 500_000


def main(arguments: Sequence[str] | None = None) -> None:
    if arguments is None:  # the process is ours: collecting among the libraries' objects took a third of a short run
        gc.set_threshold(_OBJECTS_PER_COLLECTION)
        atexit.register(gc.freeze)
        os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "0")  # or Arrow keeps gigabytes of a ulimit for itself
        _put_off("scipy.stats")  # scikit-learn imports it, for a third of a short run, and few commands use it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Ending by an exception removes a half-written file.
    earlier = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: screen.note(f"Warning: {message}")
            app(arguments, prog_name="sapwood")
    except (InputError, ClusterError, MemoryError, OSError) as error:
        screen.note(f"Error: {_cause(error)}")
        sys.exit(2)
    finally:
        signal.signal(signal.SIGTERM, earlier)
        _drop_unwritten()


def _put_off(name: str) -> None:
    """Leave a module unread until something in it is used. With ``LazyLoader``, Python 3.11's import would read it."""
    stand_in, lock = ModuleType(name), Lock()

    def find(attribute: str) -> Any:
        with lock:
            if sys.modules.get(name) is stand_in:
                del sys.modules[name]
        return getattr(import_module(name), attribute)

    vars(stand_in).update(__getattr__=find, __file__=None)
    sys.modules.setdefault(name, stand_in)


def _cause(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return f"There is not enough memory. {error}"
    if isinstance(error, OSError):
        return f"{error.filename or 'Standard output'}: {error.strerror or error}."
    return str(error)


def _drop_unwritten() -> None:
    """Python would report a full disk once more, as it flushes on exit."""
    try:
        sys.stdout.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
