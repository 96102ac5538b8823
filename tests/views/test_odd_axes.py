"""Values that strain an axis still get their plot."""

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood.views.style import detached_axes

EXTREMES = {
    "no end date": np.array(["2020-01-01", "2024-01-01", "9999-12-31"], "M8[s]"),
    "no start date": np.array(["0001-01-01", "2020-01-01", "2024-01-01"], "M8[s]"),
    "centuries": np.array(["1500-01-01", "1900-01-01", "2024-01-01"], "M8[s]"),
    "largest floats": np.array([-1.7e308, 0, 1.7e308]),
    "smallest floats": np.array([0, 5e-324, 1e-323]),
}


@pytest.mark.parametrize("name", EXTREMES)
def test_a_column_of_extreme_values_is_drawn(name):
    y = np.arange(60) % 3
    X = pd.DataFrame({"x": EXTREMES[name][y], "other": 1.0})
    tree = sapwood.TreeRegressor(pruning=None).fit(X, y)
    curve = sapwood.partial_dependence(tree, X, "x").plot(detached_axes())
    regions = sapwood.plot_partition(tree, X, y, detached_axes())
    for ax in curve, regions:
        ax.figure.draw_without_rendering()
    assert curve.lines[0].get_ydata().tolist() == pytest.approx([0, 1, 2])
    assert (np.diff(curve.lines[0].get_xdata()) > 0).all()
    assert regions.collections[0].get_paths()


def test_a_histogram_of_values_that_differ_by_rounding_alone():
    x = np.random.default_rng(0).normal(size=50)
    slopes = sapwood.bootstrap((x, 3 * x), lambda a, b: a @ b / (a @ a), 200)
    assert sum(bar.get_height() for bar in slopes.plot(detached_axes()).patches) == 200
