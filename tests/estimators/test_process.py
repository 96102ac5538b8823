"""Fitting among other threads and processes, and being interrupted."""

import _thread
import itertools
import multiprocessing
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from families import FAMILIES, mixed_table, new_model, same
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV

from sapwood import BoostRegressor, ForestRegressor, InputError, TreeRegressor
from sapwood.kernels import crowding, threads
from sapwood.kernels.progress import watching
from sapwood.kernels.signals import uninterrupted
from sapwood.kernels.threads import usable_cores

every_family = pytest.mark.parametrize("family", FAMILIES)


def fit_and_predict(family):
    X, y = mixed_table(6000 if family != "auto" else 600)
    return new_model(family).fit(X, y).predict(X)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="there is no fork")
@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_a_forked_child_fits_the_same_models():
    expected = list(map(fit_and_predict, FAMILIES))
    with multiprocessing.get_context("fork").Pool(1) as pool:
        for found, wanted in zip(pool.map_async(fit_and_predict, FAMILIES).get(120), expected, strict=True):
            same(found, wanted)


@every_family
def test_several_threads_fit_and_predict_at_once(family):
    X, y = mixed_table(2000)
    shared, expected = new_model(family).fit(X[:300], y[:300]), fit_and_predict(family)
    with ThreadPoolExecutor(3) as pool:
        same(list(pool.map(fit_and_predict, [family] * 3)), [expected] * 3)
        same(list(pool.map(shared.predict, [X] * 3)), [shared.predict(X)] * 3)


@pytest.mark.slow
@every_family
def test_a_grid_search_in_two_processes(family):
    X, y = mixed_table(200)
    searches = (GridSearchCV(new_model(family), {"max_depth": [2, 4]}, cv=2, n_jobs=n).fit(X, y) for n in (1, 2))
    same(*(search.cv_results_["mean_test_score"] for search in searches))


def test_a_joblib_worker_keeps_to_its_share_of_the_cores(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    assert usable_cores.__wrapped__() == 1


def test_a_team_shrinks_while_its_threads_lack_cores(monkeypatch):
    clock = SimpleNamespace(perf_counter=lambda: clock.now, thread_time=lambda: clock.run, now=0.0, run=0.0)
    monkeypatch.setattr(crowding, "time", clock)
    team = crowding.Crowding(2)

    def size_after(seconds, share):
        with team.watching(0):
            clock.now, clock.run = clock.now + seconds, clock.run + seconds * share
        return team.threads()

    assert [size_after(0.1, share) for share in (0.1, 1, 0.3, 0.3, 1)] == [2, 2, 2, 1, 1]
    assert size_after(5, 1) == 2


@pytest.mark.parametrize(("task", "loss"), [("number", "quantile"), ("two", "log_loss"), ("three", "log_loss")])
def test_a_team_that_changes_size_gives_the_same_model(task, loss, five_cores, monkeypatch):
    X, y = mixed_table(20_000, task)
    model = new_model("plain", task, loss=loss, n_estimators=8, subsample=0.8, callback=lambda *_: False)
    expected = clone(model).set_params(n_jobs=1).fit(X, y).predict_raw(X)
    sizes = itertools.cycle([5, 1, 3])
    monkeypatch.setattr(crowding.Crowding, "threads", lambda _: next(sizes))
    same(model.fit(X, y).predict_raw(X), expected)


def test_threads_stay_within_the_quota(monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 1)
    monkeypatch.setattr(threads, "usable_cores", usable_cores.__wrapped__)
    monkeypatch.setattr(threading.Thread, "start", lambda _: pytest.fail("a second thread started"))
    assert [threads.thread_count(n_jobs) for n_jobs in (None, -1, -9, 64)] == [1] * 4
    for family in FAMILIES:
        fit_and_predict(family)


@pytest.mark.parametrize("model", [TreeRegressor(cv=500), ForestRegressor(), BoostRegressor(10_000)], ids=repr)
def test_ctrl_c_leaves_no_threads_and_no_model(model, five_cores, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    X, y = mixed_table(8000)
    running, once = threading.active_count(), iter([_thread.interrupt_main])
    with watching(lambda *_: next(once, bool)()), pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert threading.active_count() == running
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_ctrl_c_waits_for_the_end_of_a_block_that_cannot_take_it(request):
    before, steps = signal.signal(signal.SIGINT, signal.default_int_handler), []
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    with pytest.raises(KeyboardInterrupt), uninterrupted():
        signal.raise_signal(signal.SIGINT)
        steps.append("went on")
    assert steps == ["went on"]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@every_family
def test_a_fit_writes_and_prints_nothing(family, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    fit_and_predict(family)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_earlier_file(failure, tmp_path, monkeypatch):
    path, model = tmp_path / "model", TreeRegressor().fit(*mixed_table(50))
    path.write_text("earlier")

    def fail(*_, **__):
        raise failure

    monkeypatch.setattr(np.lib.format, "write_array_header_1_0", fail)
    with pytest.raises(InputError if isinstance(failure, OSError) else KeyboardInterrupt):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
