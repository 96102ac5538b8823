"""How long work tells whoever is watching, such as the command line or a notebook, how far it has come."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sapwood.kernels.notebook import notebook_line

Watcher = Callable[[str, int, int | None], None]

_by_default = notebook_line()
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
