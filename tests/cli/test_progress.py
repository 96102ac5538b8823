"""Progress in a notebook, whose display is recorded here."""

import sys
from types import SimpleNamespace

import pytest
from numba.core import event

from sapwood.cli import screen
from sapwood.kernels import notebook


@pytest.fixture
def cell(monkeypatch):
    cell = SimpleNamespace(shown=[], now=0.0)

    def display(bundle, **_):
        cell.shown.append(bundle["text/plain"])
        return SimpleNamespace(update=display)

    shell = SimpleNamespace(kernel=None, events=SimpleNamespace(register=lambda _, end: setattr(cell, "end", end)))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(notebook, "time", SimpleNamespace(monotonic=lambda: cell.now))
    cell.report = notebook.notebook_line()
    yield cell
    event.unregister("numba:compile", cell.report)


def test_only_long_work_shows_a_line_which_goes_with_the_cell(cell):
    for seconds, lines in (1.9, []), (2.6, ["Boosting: 20 of 99", "Boosting: 25 of 99", ""]), (1.9, []):
        cell.shown.clear()
        for step in range(round(10 * seconds)):
            cell.now = step / 10
            cell.report("Boosting", step, 99)
        cell.end(None)
        assert cell.shown == lines


def test_a_command_in_a_notebook_draws_no_bar(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert screen._console.__wrapped__(sys.stderr).is_interactive
    monkeypatch.setenv("JPY_PARENT_PID", "1")
    assert not screen._console.__wrapped__(sys.stderr).is_interactive
