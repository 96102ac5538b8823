"""What the examples share: their two options, a random half of a table, and somewhere for figures to go."""

import argparse
import atexit
from pathlib import Path

import numpy as np
from matplotlib import pyplot

_parser = argparse.ArgumentParser()
_parser.add_argument("--quick", action="store_true", help="fewer repeats and trees, so rougher numbers")
_parser.add_argument("--figures", type=Path, help="a folder to save the figures in, instead of showing them")
OPTIONS = _parser.parse_args()
if not OPTIONS.figures:
    atexit.register(pyplot.show)


def many(full, quick):
    return quick if OPTIONS.quick else full


def halves(X, y):
    """Return training rows and test rows, each as ``(X, y)``."""
    return [(X.iloc[rows], y.iloc[rows]) for rows in np.array_split(np.random.default_rng(1).permutation(len(y)), 2)]


def keep(ax, name):
    if OPTIONS.figures:
        OPTIONS.figures.mkdir(parents=True, exist_ok=True)
        ax.figure.savefig(OPTIONS.figures / f"{name}.png", dpi=many(80, 30))
        pyplot.close(ax.figure)
