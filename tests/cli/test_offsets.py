"""``--offset`` and ``--exposure``, from the fit to the report."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sapwood

FEW = "--set n_estimators=30 --set max_leaf_nodes=2"


@pytest.fixture
def claims(run):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {"age": rng.integers(18, 80, 900), "noise": rng.random(900), "years": rng.uniform(0.1, 3, 900)}
    )
    table["claims"] = rng.poisson(table.years * np.where(table.age < 30, 1.2, 0.3)).clip(0, 5)
    table[:600].to_csv("train.csv", index=False)
    table[600:].to_csv("test.csv", index=False)
    table.assign(logged=np.log(table.pop("years")))[:600].to_csv("logged.csv", index=False)
    return sapwood.read_table("train.csv"), sapwood.read_table("test.csv")


def by_library(train):
    model = sapwood.BoostRegressor(30, max_leaf_nodes=2, loss="poisson")
    return model.fit(train[["age", "noise"]], train.claims, offset=np.log(train.years))


@pytest.mark.parametrize("options", ["", "-m boost --no-holdout", "--test test.csv --report page.html"])
def test_an_exposure_is_remembered_by_the_model(run, claims, options):
    train, test = claims
    assert run(f"fit train.csv -t claims --exposure YEARS {FEW} {options} -o m").status == 0
    model, offset = by_library(train), np.log(test.years)
    expected = model.predict(test, offset)
    assert run("predict m test.csv").table().prediction.tolist() == pytest.approx(expected)
    assert run("predict m test.csv --exposure 2").table().prediction.tolist() == pytest.approx(2 * model.predict(test))
    mse = run("evaluate m test.csv --json").json()["measures"]["mse"]["value"]
    assert mse == pytest.approx(np.mean((expected - test.claims) ** 2))
    for method in ("permutation", "shap"):
        assert run(f"explain m test.csv --method {method} --json").json()["importance"][0]["column"] == "age"


def test_the_baseline_is_the_offset_alone(run, claims):
    train, test = claims
    outcome = run(f"fit train.csv -t claims --exposure years {FEW} --test test.csv --report page.html -o m")
    assert "the offset alone" in outcome.out and "The offset alone" in Path("page.html").read_text(encoding="utf-8")
    comparison, rate = sapwood.load("m").notes_["comparison"], train.claims.sum() / train.years.sum()
    assert comparison["constant"]["loss"] == pytest.approx(np.mean((rate * test.years - test.claims) ** 2))


def test_an_offset_is_added_as_it_is_and_a_loss_tells_the_task(run, claims):
    run(f"fit logged.csv -t claims --offset logged --set loss=poisson {FEW} -o m")
    expected = by_library(claims[0]).predict(claims[1], np.log(claims[1].years))
    assert run("predict m test.csv --exposure years").table().prediction.tolist() == pytest.approx(expected)


def test_each_count_of_trees_is_tuned_with_the_offsets(run, claims):
    line = "train.csv -t claims --exposure years --set max_leaf_nodes=2 --cv 3 --json"
    cells = run(f"tune {line} --grid n_estimators=30,40").json()["cells"]
    assert cells[0]["loss"] == pytest.approx(run(f"compare {line} --set n_estimators=30").json()["models"][0]["loss"])


def test_the_exposure_may_weight_the_rows_too(run, claims):
    train, test = claims
    run(f"fit train.csv -t claims --exposure years {FEW} -m boost --no-holdout -o m")
    errors = (by_library(train).predict(test, np.log(test.years)) - test.claims) ** 2
    mse = run("evaluate m test.csv --weight years --json").json()["measures"]["mse"]["value"]
    assert mse == pytest.approx(np.average(errors, weights=test.years))
    assert "no column 'years'" in run("evaluate m logged.csv --weight years").err


def test_a_model_from_python_asks_for_its_offsets(run, claims):
    by_library(claims[0]).save("m")
    assert "Add --offset COL" in run("evaluate m test.csv").err
    assert "counts as 0" in run("predict m test.csv").err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--exposure years -m forest", "for boost, not for forest"),
        ("--exposure years --offset noise", "not both"),
        ("--exposure years --set loss=huber", "poisson, gamma or tweedie"),
        ("--exposure years --task classification", "needs regression"),
        ("--offset years", "a number or two classes"),
        ("--exposure zero", "needs numbers above 0, but row 1 of 'zero' is 0"),
        ("--offset gaps --task regression", "row 1 of 'gaps' is missing"),
        ("--offset words --task regression", "row 1 of 'words' is a"),
        ("--exposure stay", "'stay' holds times"),
    ],
)
def test_mistakes_are_named(run, claims, options, cause):
    table = claims[0].assign(zero=range(600), gaps=[None, 1] * 300, words=["a", "b"] * 300, stay="01:30:00")
    table.to_csv("t.csv", index=False)
    outcome = run(f"fit t.csv -t claims {options}")
    assert outcome.status == 2 and cause in outcome.err
