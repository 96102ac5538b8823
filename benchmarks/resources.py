"""How fits use threads, memory and start-up time. Linux only, as it reads peak memory from /proc."""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import contestants
from speed import timed
from workloads import Workload

SMALL_FIT = "import numpy as np, {}; X = np.random.rand(500, 10); {}.fit(X, X[:, 0]).predict(X)"
SMALL_MODELS = [
    ("sapwood.TreeRegressor()", "sklearn.tree", "sklearn.tree.DecisionTreeRegressor()"),
    ("sapwood.ForestRegressor(100)", "sklearn.ensemble", "sklearn.ensemble.RandomForestRegressor()"),
    ("sapwood.BoostRegressor(100)", "sklearn.ensemble", "sklearn.ensemble.HistGradientBoostingRegressor()"),
]


def threads():
    for rows, trees in ((100_000, 40), (1_000_000, 8)):
        w = Workload("", rows, 28, classes=2, forest_trees=trees).load(None)
        for fit in (contestants.sapwood_boost, contestants.sapwood_forest):
            one, two, eight = (timed(fit, w, n_jobs, repeats=2)[0] for n_jobs in (1, 2, 8))
            print(f"{fit.__name__}, {rows:,} rows: 2 threads {one / two:.2f}× one; 8 take {eight / two:.2f} of two")


def start_up():
    """Each time is the best of three."""

    def process(module, model, **environment):
        command = [sys.executable, "-c", SMALL_FIT.format(module, model)]
        return lambda: subprocess.run(command, env=os.environ | environment, check=True)

    for ours, *theirs in SMALL_MODELS:
        peer = timed(process(*theirs), repeats=3)[0]
        with tempfile.TemporaryDirectory() as folder:
            runs = [process("sapwood", ours, NUMBA_CACHE_DIR=f"{folder}/{cache}") for cache in range(3)]
            cold, warm = min(timed(run)[0] for run in runs), timed(runs[0], repeats=3)[0]
        print(f"{ours}: warm {warm / peer:.2f}, cold {cold / peer:.1f} ({cold:.1f} s) of scikit-learn's {peer:.2f} s")


def status(field):
    return next(int(line.split()[1]) for line in Path("/proc/self/status").read_text().splitlines() if field in line)


def one_fit(name, rows):
    """Print the seconds and the extra megabytes of a fit, in a process that has done only a tiny one."""
    fit = getattr(contestants, name)
    fit(Workload("", 1000, 28, classes=2).load(None), 2)
    w = Workload("", rows, 28, classes=2).load(None)
    Path("/proc/self/clear_refs").write_text("5")
    before, seconds = status("VmRSS"), timed(fit, w, 2)[0]
    print(seconds, (status("VmHWM") - before) / 1024)


def memory():
    for name, rows in (("lightgbm", 10**6), ("sapwood_boost", 10**6), ("sapwood_boost", 10**7)):
        script = f"import resources; resources.one_fit({name!r}, {rows})"
        answer = subprocess.check_output([sys.executable, "-c", script], cwd=Path(__file__).parent, text=True)
        print("{}, {:,} rows: {:.1f} s, {:.0f} MB beyond the input".format(name, rows, *map(float, answer.split())))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (threads, start_up, memory)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    for part in parser.parse_args().parts:
        parts[part]()
