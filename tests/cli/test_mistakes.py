"""A mistake gets one message and status 2, and costs no file. The process ends as a Unix tool should."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sapwood

COMMAND = [sys.executable, "-m", "sapwood"]


@pytest.fixture
def files(run, seats):
    sapwood.TreeRegressor(pruning=None).fit(seats.drop(columns="Sales"), seats.Sales).save("m")
    seats[:0].to_csv("empty.csv", index=False)
    seats.drop(columns="Price").to_csv("short.csv", index=False)
    seats.assign(Sales=np.r_[np.nan, 1, np.inf, np.ones(397)], Age=np.r_[1, 1, 1, -1, np.ones(396)]).to_csv("odd.csv")
    seats.assign(US="Maybe").to_csv("maybe.csv")
    Path("link.csv").symlink_to("seats.csv")
    Path("earlier").write_text("precious")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.csv -t Sales -o earlier", "nowhere.csv. No such file"),
        ("fit seats.csv -t Sals -o earlier", "Did you mean 'Sales'?"),
        ("fit empty.csv -t Sales -o earlier", "no rows"),
        ("fit odd.csv -t Sales", "'Sales' is infinite in 1 row, first in row 3"),
        ("fit odd.csv -t Price --weight Age", "negative or infinite in 1 row, first in row 4"),
        ("fit odd.csv -t Price --group Sales", "(--group) is missing in 1 row, first in row 1"),
        ("fit seats.csv -t US --task regression", "needs a target of numbers"),
        ("fit seats.csv -t Sales --time US", "--time needs numbers or dates"),
        ("fit seats.csv -t Sales --weight sales", "--target and --weight"),
        ("fit seats.csv -t Sales --drop Sales", "both --drop and --target"),
        ("fit seats.csv -t Sales --group US --time Age", "not both"),
        ("fit seats.csv -t Sales --set max_dept=3", "Did you mean max_depth?"),
        ("fit seats.csv -t Sales -m tree --set learning_rate=0.1", "no parameter 'learning_rate' for tree"),
        ("fit seats.csv -t Sales --set max_depth", "NAME=VALUE"),
        ("fit seats.csv -t Sales --set max_depth=deep", "max_depth must be"),
        ("fit seats.csv -t Sales --metric roc_auc", "does not suit regression"),
        ("fit seats.csv -t Sales --no-holdout", "needs a --model"),
        ("fit seats.csv -t Sales --test short.csv", "no column 'Price'"),
        ("fit seats.csv -t US --test maybe.csv", "classes that training lacks: 'Maybe'"),
        ("fit seats.csv -t Sales -o link.csv", "would overwrite the input"),
        ("fit seats.csv -t Sales --test short.csv -o short.csv", "would overwrite the input"),
        ("fit nowhere.csv -t Sales -o no/m", "there is no folder no"),
        ("fit nowhere.csv -t Sales -o .", "--out needs the name of a file"),
        ("compare seats.csv -t Sales -o a.png --plot a.png", "both name a.png"),
        ("compare seats.csv -t Sales -m forrest", "Did you mean 'forest'?"),
        ("predict m short.csv -o earlier", "no column 'Price'"),
        ("predict m seats.csv -o m", "would overwrite the input"),
        ("predict m seats.csv --threshold 0.5", "two classes"),
        ("predict m seats.csv --keep nothing", "no column 'nothing'"),
        ("predict seats.csv m", "seats.csv"),
        ("predict m seats.csv --interval 0.9", "not a TreeRegressor"),
        ("export m -o earlier", "Choose a format"),
        ("export m --to dot --dialect sqlite", "for SQL only"),
        ("tune seats.csv -t Sales --grid max_depth=1,2 --set max_depth=3", "max_depth is fixed"),
        ("evaluate m seats.csv -t Price", "one that the model reads"),
        ("show nowhere", "nowhere"),
        ("show m --plot m.gif", ".png"),
    ],
)
def test_a_mistake_is_named_and_harmless(run, files, line, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    status, out, err = run(line)
    assert (status, out) == (2, "")
    assert err.splitlines()[-1].startswith("Error: ")
    assert message in err.splitlines()[-1]
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_a_read_only_folder_is_refused_before_the_table_is_read(run, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)  # the tests may run as root, who can write anywhere
    assert "read-only" in run("fit nowhere.csv -t Sales -o m").err


def test_help_loads_no_heavy_library():
    listed = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True
    )
    assert "predict" in listed.stdout
    loaded = {line.split("|")[-1].strip() for line in listed.stderr.splitlines()}
    assert not loaded & {"numpy", "pandas", "numba", "sklearn", "matplotlib", "pyarrow"}


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(sapwood.__file__).parents[1]))
    return lambda line: subprocess.Popen([*COMMAND, *line.split()], stdout=subprocess.PIPE, stderr=subprocess.PIPE)


@pytest.mark.parametrize(
    ("line", "is_loaded"), [("evaluate m seats.csv", False), ("compare seats.csv -t US -m tree", True)]
)
def test_scipys_statistics_are_loaded_only_when_they_are_used(files, start, monkeypatch, line, is_loaded):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    with start(line) as process:
        assert (b"scipy.stats._stats_py" in process.communicate()[1]) == is_loaded
    assert process.returncode == 0


def test_a_closed_pipe_is_silent(files, seats, start):
    pd.concat([seats] * 100).to_csv("long.csv", index=False)
    with start("predict m long.csv") as process:
        assert process.stdout.readline() == b"prediction\n"
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot send SIGINT to one process")
def test_ctrl_c_keeps_the_earlier_file(files, run, monkeypatch, request):
    before = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores Ctrl-C
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, before))
    monkeypatch.setattr(sapwood.ForestRegressor, "_fit", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    status, _, err = run("fit seats.csv -t Sales -m forest -o earlier")
    assert "Traceback" not in err
    assert (status, Path("earlier").read_text()) == (130, "precious")
