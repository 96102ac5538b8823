"""Drawn trees can be read, and a partition shows what the tree predicts."""

from itertools import combinations

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import sapwood

matplotlib.use("agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


def test_a_plot_restores_the_users_settings_but_not_what_a_backend_set_meanwhile(monkeypatch):
    """A notebook's backend starts with the first figure, and turns on the mode in which later ones show."""
    figure = pyplot.figure
    monkeypatch.setattr(pyplot, "figure", lambda **options: (matplotlib.interactive(True), figure(**options))[1])
    with matplotlib.rc_context({"font.size": 20, "interactive": False}):
        sapwood.TreeRegressor().fit([[0], [1]], [0, 1]).plot()
        assert matplotlib.is_interactive() and matplotlib.rcParams["font.size"] == 20


def assert_readable(ax):
    ax.figure.canvas.draw()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert not any(one.overlaps(other) for one, other in combinations(boxes, 2))
    assert all(ax.figure.bbox.contains(*box.p0) and ax.figure.bbox.contains(*box.p1) for box in boxes)


@pytest.mark.parametrize("own_axes", [False, True])
def test_thirty_leaves_do_not_overlap(own_axes):
    table = sapwood.datasets.load("carseats")
    tree = sapwood.TreeRegressor(pruning=None).fit(table.drop(columns="Sales"), table.Sales).prune(30)
    ax = tree.plot(pyplot.subplots(figsize=(9, 7))[1] if own_axes else None)
    assert_readable(ax)
    assert "ShelveLoc in {Bad, Medium}" in [text.get_text() for text in ax.texts]
    assert sum(text.get_text().endswith("rows") for text in ax.texts) == tree.n_leaves_


def test_a_huge_tree_with_odd_names_shows_its_top():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({r"$\frac{$": rng.random(5000), "level": [f"a long name {k}" for k in rng.integers(0, 90, 5000)]})
    tree = sapwood.TreeClassifier(pruning=None).fit(X, rng.integers(0, 12, 5000))
    ax = tree.plot()
    assert_readable(ax)
    assert f"{tree.n_leaves_} leaves" in ax.get_title("left")


def test_a_tree_of_one_leaf():
    ax = sapwood.TreeRegressor().fit([[1.0]], [7.0]).plot()
    assert_readable(ax)
    assert [text.get_text() for text in ax.texts] == ["7", "1 row"]


def test_each_region_is_labelled_with_its_prediction():
    table = sapwood.datasets.load("hitters").dropna()
    X, y = table[["Years", "Hits"]], np.log(table.Salary)
    tree = sapwood.TreeRegressor(pruning=None).fit(X, y).prune(3)
    ax = sapwood.plot_partition(tree, X, y)
    centres = pd.DataFrame([text.get_position() for text in ax.texts], columns=X.columns)
    assert [text.get_text() for text in ax.texts] == ["5.107", "5.998", "6.74"]
    assert tree.predict(centres) == pytest.approx([5.107, 5.998, 6.74], abs=1e-3)


def test_a_partition_refuses_a_third_column():
    table = sapwood.datasets.load("boston")
    tree = sapwood.TreeRegressor(pruning=None).fit(table.drop(columns="medv"), table.medv)
    with pytest.raises(sapwood.InputError, match="two columns"):
        sapwood.plot_partition(tree, table)
