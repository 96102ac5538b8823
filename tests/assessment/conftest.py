import matplotlib
import numpy as np
import pytest
from matplotlib import pyplot

import sapwood

matplotlib.use("Agg")


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture
def boston():
    table = sapwood.datasets.load("boston")
    return table.drop(columns="medv"), table["medv"]


@pytest.fixture
def carseats():
    table = sapwood.datasets.load("carseats")
    return table.drop(columns="Sales"), (table["Sales"] > 8).map({True: "Yes", False: "No"}).rename("High")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
