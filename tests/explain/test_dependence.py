from itertools import product

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood.views.style import detached_axes


def overwritten(model, X, **values):
    return model.predict_raw(X.assign(**values))


@pytest.mark.parametrize("column", ["b", "flag", "few", "many", "idle"])
def test_curves_are_predictions_with_the_column_overwritten(case, column):
    model, X, _ = case
    average = sapwood.partial_dependence(model, X, column, 6).table
    each = sapwood.partial_dependence(model, X, column, 6, "individual").table
    assert average["value"].notna().all()
    expected = np.stack([overwritten(model, X, **{column: value}) for value in average["value"].unique()], axis=1)
    np.testing.assert_allclose(each["effect"], expected.ravel(), atol=1e-11)
    np.testing.assert_allclose(average["effect"], expected.mean(axis=0).ravel(), atol=1e-11)


def test_a_pair_on_the_response_scale(case):
    model, X, _ = case
    grids = [1.5, None, -0.2], ["s", "p"]
    result = sapwood.partial_dependence(model, X, ("b", "few"), grids, scale="response")
    predict = getattr(model, "predict_proba", model.predict)
    means = np.array([predict(X.assign(b=b, few=few)).mean(axis=0) for b, few in product(*grids)])
    np.testing.assert_allclose(result.table["effect"], means[:, 1] if means.shape == (6, 2) else means.ravel())
    assert result.table["second_value"].unique().tolist() == grids[1]


def test_local_effects_follow_their_definition(case):
    model, X, _ = case
    result = sapwood.partial_dependence(model, X, "b", 6, "ale")
    edges = result.table["value"].unique()
    assert (edges[0], edges[-1]) == (X["b"].min(), X["b"].max())
    steps = list(X.groupby(pd.cut(X["b"], edges, include_lowest=True), observed=False))
    rises = [
        (overwritten(model, rows, b=edges[k + 1]) - overwritten(model, rows, b=edges[k])).mean(axis=0)
        for k, (_, rows) in enumerate(steps)
    ]
    curve = np.cumsum([0 * rises[0], *rises], axis=0)
    centre = np.average((curve[1:] + curve[:-1]) / 2, axis=0, weights=[len(rows) for _, rows in steps])
    np.testing.assert_allclose(result.table["effect"], (curve - centre).ravel(), atol=1e-11)


@pytest.fixture(scope="module")
def known():
    """A tree that is exactly 3 u + 2 u v + the level's number, on a full design."""
    X = pd.DataFrame(product([-1, 0, 1], [-1, 0, 1], "012"), columns=["u", "v", "level"])
    y = 3 * X["u"] + 2 * X["u"] * X["v"] + X["level"].astype(int)
    return sapwood.TreeRegressor(min_samples_split=2, min_samples_leaf=1, pruning=None).fit(X, y), X


def test_local_effects_of_levels_and_of_a_pair(known):
    levels = sapwood.partial_dependence(*known, "level", kind="ale")
    np.testing.assert_allclose(levels.table["effect"], [-1, 0, 1], atol=1e-12)
    pair = sapwood.partial_dependence(*known, ("u", "v"), kind="ale").table
    middle = (2 * -0.5 + 0.5) / 3  # two thirds of the rows are in the lower step
    np.testing.assert_allclose(pair["effect"], 2 * (pair["value"] - middle) * (pair["second_value"] - middle))


def test_h_of_a_known_function(known):
    found = sapwood.interactions(*known).table
    assert found.loc[0, ["first", "second"]].tolist() == ["u", "v"]
    np.testing.assert_allclose(found["h"], [np.sqrt((16 / 9) / (16 / 9 + 6)), 0, 0], atol=1e-12)


def test_h_follows_its_definition(case):
    model, X, _ = case
    X = X[:20]

    def centred(*columns):
        pairs = X.merge(X[list(columns)], how="cross", suffixes=("_own", ""))
        means = model.predict_raw(pairs).reshape(20, 20, -1).mean(axis=0)
        return means - means.mean(axis=0)

    for pair in sapwood.interactions(model, X, ["a", "b", "many"]).table.itertuples():
        joint = centred(pair.first, pair.second)
        rest = joint - centred(pair.first) - centred(pair.second)
        assert pair.h**2 * np.sum(joint**2) == pytest.approx(np.sum(rest**2), abs=1e-10)


def test_a_sample_keeps_the_grid_and_names_its_rows(fitted):
    model, X, _ = fitted("forest", 0)
    whole, part = (sapwood.partial_dependence(model, X, "a", 5, "individual", max_rows=most) for most in (None, 9))
    assert (
        len(part.table.merge(whole.table)) == 9 * 5
        and "9 rows" in sapwood.partial_dependence(model, X, "a", max_rows=9).notes[0]
    )


def test_dates_stay_dates():
    X = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=60, tz="Asia/Seoul")})
    tree = sapwood.TreeRegressor().fit(X, 1.0 * (np.arange(60) >= 30))
    result = sapwood.partial_dependence(tree, X, "day", X["day"][[29, 30]])
    assert result.table.to_dict("list") == {"value": X["day"][[29, 30]].tolist(), "effect": [0, 1]}
    assert result.plot(detached_axes()).get_xlabel() == "day"


@pytest.mark.parametrize("kind", ["average", "individual", "ale"])
@pytest.mark.parametrize("column", ["a", "many", ("a", "flag")])
def test_plots_draw(fitted, column, kind):
    model, X, _ = fitted("forest", 4)
    result = sapwood.partial_dependence(model, X, column, kind=kind)
    ax = result.plot(detached_axes())
    ax.figure.draw_without_rendering()
    assert ax.get_title("left") == result.title


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("c",), "no column 'c'"),
        ((("a", "a"),), "two different"),
        (("few", ["p", "z"]), "no level 'z'"),
        (("a", ["high"]), "Column 'a'"),
        (("a", []), "list of 1"),
        (("a", None, "mean"), "kind must be"),
        (("a", [1, 0], "ale"), "rising"),
        (("a", [50, 60], "ale"), "No row"),
        ((("a", "few"), None, "ale"), "'few' has none"),
    ],
)
def test_mistakes_are_named(fitted, arguments, cause):
    with pytest.raises(sapwood.InputError, match=cause):
        sapwood.partial_dependence(*fitted("tree", 0)[:2], *arguments)


@pytest.mark.parametrize("column", ["a", "c"])
def test_leaves_that_add_to_many_classes(column):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)), columns=list("abc"))
    model = sapwood.ForestClassifier(5, max_features=2, min_samples_leaf=12).fit(X, np.arange(300) % 19)
    expected = np.stack([overwritten(model, X, **{column: value}) for value in (-1, 0, 1)], axis=1)
    each = sapwood.partial_dependence(model, X, column, [-1, 0, 1], "individual")
    np.testing.assert_allclose(each.effects, expected, atol=1e-12)
    np.testing.assert_allclose(sapwood.partial_dependence(model, X, column, [-1, 0, 1]).effects, expected.mean(axis=0))
