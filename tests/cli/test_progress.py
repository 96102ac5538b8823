"""Progress in a notebook, whose display is recorded here."""

import sys
from types import SimpleNamespace

import pytest

from sapwood.cli import screen
from sapwood.kernels import progress


@pytest.fixture
def cell(monkeypatch):
    cell = SimpleNamespace(shown=[], now=0.0)

    def display(bundle, **_):
        cell.shown.append(bundle["text/plain"])
        return SimpleNamespace(update=display)

    shell = SimpleNamespace(kernel=None, events=SimpleNamespace(register=lambda _, end: setattr(cell, "end", end)))
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda: cell.now))
    monkeypatch.setattr(progress.event, "register", lambda _, listener: setattr(cell, "listener", listener))
    cell.report = progress._notebook_line()
    return cell


def test_only_long_work_shows_a_line_which_goes_with_the_cell(cell):
    for seconds, lines in (1.9, []), (2.6, ["Boosting: 20 of 99", "Boosting: 25 of 99", ""]), (1.9, []):
        cell.shown.clear()
        for step in range(round(10 * seconds)):
            cell.now = step / 10
            cell.report("Boosting", step, 99)
        cell.end(None)
        assert cell.shown == lines


def test_compiling_our_kernels_shows_at_once(cell):
    for function in pytest.approx, screen.say, screen.note:
        cell.listener.on_start(SimpleNamespace(data={"dispatcher": SimpleNamespace(py_func=function)}))
        assert cell.shown == [progress.COMPILING] * (function is not pytest.approx)


def test_a_users_function_of_no_module_compiles_unnoticed(cell):
    function = eval("lambda: 1", {})
    cell.listener.on_start(SimpleNamespace(data={"dispatcher": SimpleNamespace(py_func=function)}))
    assert not cell.shown


def test_a_command_in_a_notebook_draws_no_bar(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert screen._console.__wrapped__(sys.stderr).is_interactive
    monkeypatch.setenv("JPY_PARENT_PID", "1")
    assert not screen._console.__wrapped__(sys.stderr).is_interactive
