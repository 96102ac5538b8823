import io
import json
import shlex
from typing import NamedTuple

import pytest
from pyarrow import csv

import sapwood
from sapwood.cli.main import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def table(self):
        assert self.status == 0, self.err
        return csv.read_csv(io.BytesIO(self.out.encode())).to_pandas()


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Run a command line in this process, in a folder that holds seats.csv."""
    monkeypatch.chdir(tmp_path)
    sapwood.datasets.load("carseats").to_csv("seats.csv", index=False)

    def run(line):
        with pytest.raises(SystemExit) as ending:
            main(shlex.split(line))
        return Outcome(ending.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def seats():
    return sapwood.datasets.load("carseats")
