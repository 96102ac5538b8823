import html
import re
import shutil

import numpy as np
import pandas as pd
import pytest

import sapwood
from sapwood.analysis.evaluation import problem_for
from sapwood.analysis.findings import Findings

SECTIONS = [
    "answer",
    "table",
    "comparison",
    "errors",
    "curve",
    "importance",
    "effects",
    "interactions",
    "tree",
    "worst",
]
AWKWARD = {"a": "<script>alert(1)</script>", "b": "$x^2$", "few": "지역 & {{ 7 * 7 }}", "many": '"><img src=x>'}


def text_of(page, section):
    inside = re.search(f'<section id="{section}">(.*?)</section>', page, re.DOTALL)[1]
    return " ".join(html.unescape(re.sub("<[^>]*>", "", inside)).split())


def findings(model, X, y, **options):
    return Findings(model, problem_for(model, X, y, **options))


@pytest.fixture(scope="module")
def awkward(table, tmp_path_factory):
    X, signal = table(0)
    X = X.assign(few=X["few"].replace({"p": "</svg><b>", "q": "$5 or $6"})).rename(columns=AWKWARD)
    y = pd.qcut(signal, 3, ["<i>low", "중간", "$high$"]).astype(str).rename("</title>y")
    model = sapwood.ForestClassifier(20, max_features=3).fit(X, y)
    return sapwood.report(model, X, y, tmp_path_factory.mktemp("report") / "page.html")


def test_names_and_levels_stay_text(awkward):
    page = awkward.path.read_text(encoding="utf-8")
    assert not re.search("<script|<img|<i>|</svg><b>|https?:", page)
    drawn = [html.unescape(text) for text in re.findall("<text[^>]*>([^<]*)</text>", page)]
    for name in (*AWKWARD.values(), "$5 or $6", "$high$"):
        assert name in drawn and name in text_of(page, "table")


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_chromium_finds_the_sections_with_no_errors_and_no_requests(awkward, tmp_path):
    from browser import open_page

    with open_page(awkward.path, tmp_path, width=360) as page:
        assert page.value("[...document.querySelectorAll('section')].map(section => section.id)") == SECTIONS
        assert page.value("document.querySelector('h1').textContent") == "Random forest for </title>y"
        assert page.value("document.querySelectorAll('figure > svg').length") >= 12
        assert page.value("document.documentElement.scrollWidth") <= 360
        assert page.messages == []
        assert [url for url in page.requests if not url.startswith("data:")] == [awkward.path.as_uri()]


def test_a_compared_model_quotes_the_stored_error(table):
    X, y = table(0)
    comparison = sapwood.compare(X, y, ["linear", "tree", sapwood.BoostRegressor(20)])
    page = sapwood.report(comparison.best_, X, y).html
    assert f"be off by about {comparison.loss_**0.5:.3g}." in text_of(page, "answer")
    assert "Selection scores" in text_of(page, "comparison")
    assert "gives the target away" not in page


def test_new_rows_are_scored_as_they_are(case):
    model, X, y = case
    wrong = model.predict(X) != y if hasattr(model, "classes_") else None
    expected = np.sqrt(np.mean((model.predict(X) - y) ** 2)) if wrong is None else wrong.mean()
    score = findings(model, X, y).scores["model"]
    assert score.error == pytest.approx(expected) and "never saw" in score.measured_on


@pytest.mark.parametrize("rows", [slice(None), slice(None, None, -1)], ids=["in order", "reversed"])
@pytest.mark.parametrize(
    "model",
    [
        sapwood.TreeRegressor(pruning=None, min_samples_leaf=1),
        sapwood.ForestRegressor(30, max_features=2),
        sapwood.BoostRegressor(200),
        sapwood.BoostRegressor(),
    ],
    ids=repr,
)
def test_training_error_never_passes_for_test_error(model, rows):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 4)), rng.normal(size=300)
    scores = findings(model.fit(X, y), X[rows], y[rows]).scores
    assert scores["model"].error > 0.98 * scores["constant"].error


def test_offsets_count_in_the_errors_the_baseline_and_the_ranking(tmp_path):
    rng = np.random.default_rng(0)
    X, offset = rng.normal(size=(800, 2)), rng.normal(size=800) * 10
    y = offset + X[:, 0] + rng.normal(size=800) / 10
    model = sapwood.BoostRegressor(60).fit(X[:600], y[:600], offset=offset[:600])
    for rows in slice(600), slice(600, None):
        found = findings(model, X[rows], y[rows], offset=offset[rows])
        assert found.scores["model"].error < 0.3 and found.scores["constant"].error == pytest.approx(1, abs=0.15)
    new = {"X": X[600:], "y": y[600:], "offset": offset[600:]}
    mse = np.mean((model.predict(X[600:], offset[600:]) - y[600:]) ** 2)
    evaluation = sapwood.evaluate(model, **new)
    assert evaluation.table["value"]["mse"] == pytest.approx(mse) == evaluation.curve["test_loss"].iloc[-1]
    assert evaluation.plot(kind="curve").get_xlabel() == "rounds"
    assert sapwood.importance(model, method="permutation", **new).table["se"].iloc[0] < 0.3
    assert "The offset alone is off by" in text_of(sapwood.report(model, **new).html, "answer")
    model.save(tmp_path / "model")
    for score in (sapwood.evaluate, sapwood.report):
        with pytest.raises(sapwood.InputError, match="was fitted with an offset"):
            score(sapwood.load(tmp_path / "model"), X[600:], y[600:])
    with pytest.raises(sapwood.InputError, match="offset is for boosted models"):
        sapwood.evaluate(sapwood.TreeRegressor().fit(X, y), **new)


def test_groups_stay_together_when_the_model_is_refitted():
    rng = np.random.default_rng(0)
    groups = np.arange(600) // 10
    X, y = rng.normal(size=(60, 3))[groups], rng.normal(size=60)[groups]
    model = sapwood.TreeRegressor(pruning=None).fit(X, y)
    assert (
        findings(model, X, y, groups=groups).scores["model"].error > 0.9 > findings(model, X, y).scores["model"].error
    )


def test_a_tree_pruned_by_hand_is_scored_at_its_size(table):
    X, y = table(0)
    tree = sapwood.TreeRegressor().fit(X, y)
    errors = [findings(model, X, y).scores["model"].error for model in (tree, tree.prune(n_leaves=1))]
    assert errors[0] < 0.8 * y.std() and errors[1] == pytest.approx(y.std(), rel=0.02)


@pytest.mark.parametrize("classify", [False, True])
def test_a_column_that_gives_the_target_away_is_flagged(table, classify):
    X, y = table(0)
    X["after"] = np.exp(y)
    model, y = (sapwood.TreeClassifier(), y > 2) if classify else (sapwood.TreeRegressor(), y)
    page = sapwood.report(model.fit(X, y), X, y).html
    assert re.findall(r"(\w+) alone nearly gives the target away", text_of(page, "answer")) == ["after"]


def test_the_small_tree_and_the_worst_rows(table):
    X, _ = table(0)
    y = 10.0 * X["flag"] + 3 * (X["a"] > 0)
    model = sapwood.BoostRegressor(100).fit(X, y)
    X, _ = table(1)
    y = 10.0 * X["flag"] + 3 * (X["a"] > 0) + 50 * (X.index == 17)
    page = sapwood.report(model, X.set_axis(X.index + 1000), y).html
    assert "On 75 other rows it accounts for 100%" in text_of(page, "tree")
    assert re.search(r"Main reasons 1017\d\d.* flag = ", text_of(page, "worst"))


@pytest.mark.parametrize("y", [[1.0], [2.0] * 30, ["same"] * 30, ["a", "b", "a"]], ids=str)
def test_tiny_and_constant_tables_get_a_page(table, y):
    X = table(0, len(y))[0]
    model = sapwood.ForestClassifier(5) if isinstance(y[0], str) else sapwood.BoostRegressor(5)
    page = sapwood.report(model.fit(X, y), X, y).html
    assert re.findall('<section id="(.*?)"', page) == SECTIONS
    assert ("unknown" in text_of(page, "answer")) == (len(y) == 1)
    assert not re.search(r"\bnan\b", " ".join(text_of(page, section) for section in SECTIONS))


def test_a_failure_leaves_the_earlier_page(fitted, tmp_path):
    model, X, y = fitted("tree", 0)
    (path := tmp_path / "page.html").write_text("earlier")
    with pytest.raises(sapwood.InputError, match="lacks a column"):
        sapwood.report(model, X.drop(columns="a"), y, path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
    with pytest.raises(sapwood.InputError, match="Cannot write"):
        sapwood.report(model, X, y, tmp_path / "absent" / "page.html")


def test_a_notebook_shows_a_fitted_model(table):
    X, y = table(0)
    tree = sapwood.TreeRegressor(max_depth=2)
    assert "TreeRegressor" in tree._repr_html_()
    shown = tree.fit(X.rename(columns=AWKWARD), y)._repr_mimebundle_()["text/html"]
    assert "Regression tree for y" in shown and "&lt;script&gt;" in shown and "<script" not in shown


def test_a_page_speaks_of_the_rare_class():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"risk": rng.random(4000), "other": rng.random(4000)})
    y = np.where(rng.random(4000) < 0.02 + 0.25 * (X.risk > 0.8), "bad", "good")
    model = sapwood.BoostClassifier(30, max_leaf_nodes=2).fit(X[:2000], y[:2000])
    found = findings(model, X := X[2000:], y := y[2000:])
    bad = model.predict_proba(X)[:, 0]
    assert len(found.thresholds) > 1
    for cut, flagged, recall, precision in found.thresholds.itertuples():
        flags = bad >= cut
        assert (flagged, recall, precision) == pytest.approx(
            (flags.mean(), flags[y == "bad"].mean(), (y[flags] == "bad").mean())
        )
    assert found.effects[0].effects[-1, 0] > 0.2 > found.effects[0].effects[0, 0]
    places, shap = found.worst
    assert shap.values.sum(axis=1) + shap.base_values == pytest.approx(-model.predict_raw(X.iloc[places]))
    assert found.sketch.tree.n_leaves_ > 1 and found.sketch.fidelity > 0.9


def test_a_quantile_is_not_called_the_average():
    X = sapwood.datasets.load("boston")
    y = X.pop("medv")
    model = sapwood.compare(X, y, sapwood.BoostRegressor(20, loss="quantile", quantile=0.9)).best_
    assert "Always guessing one number" in text_of(sapwood.report(model, X, y).html, "answer")


@pytest.mark.parametrize("kind", ["ForestRegressor", "BoostRegressor"])
def test_with_time_only_later_rows_are_predicted(kind):
    day = np.arange(5200.0)
    model = getattr(sapwood, kind)(**{"n_estimators": 10} if "Forest" in kind else {"learning_rate": 0.5})
    found = findings(model.fit(day[:, None], day), day[:, None], day, time=day)
    assert found.evidence.positions.tolist() == list(range(4160, 5200))
    assert found.evaluation.table.loc["rmse", "value"] > 300  # trees do not carry a trend on
