"""The commands that take a saved model."""

import io
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sapwood


@pytest.fixture
def forest(run, seats):
    model = sapwood.ForestClassifier(20).fit(seats.drop(columns="US"), seats.US)
    model.save("forest")
    return model


@pytest.fixture
def tree(run, seats):
    model = sapwood.TreeRegressor().fit(seats.drop(columns="Sales"), seats.Sales)
    model.save("tree")
    return model


def test_predict_writes_labels_probabilities_and_kept_columns(run, seats, forest):
    seats.assign(id=[f"{i:05}" for i in range(400)]).iloc[:, ::-1].to_csv("new.csv", index=False)
    assert run("predict forest new.csv --keep id --out p.parquet").out == ""
    written = pd.read_parquet("p.parquet")
    assert list(written) == ["id", "prediction", "probability_No", "probability_Yes"]
    assert written.id[12] == "00012"
    assert written.prediction.tolist() == forest.predict(seats).tolist()
    assert written.iloc[:, 2:].to_numpy().tolist() == forest.predict_proba(seats).tolist()


def test_a_threshold_moves_the_labels(run, forest):
    table = run("predict forest seats.csv --threshold 0.9").table()
    assert (table.prediction == "Yes").tolist() == (table.probability_Yes >= 0.9).tolist()
    table = run("predict forest seats.csv --threshold no=0.2").table()
    assert (table.prediction == "No").tolist() == (table.probability_No >= 0.2).tolist()
    assert "The classes are 'No', 'Yes'" in run("predict forest seats.csv --threshold maybe=0.2").err


def test_every_kind_of_column_survives_a_file(run, monkeypatch):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "day": pd.date_range("2024-01-01", periods=200, tz="Europe/Paris"),
            "wait": pd.to_timedelta(rng.integers(0, 999, 200), "min"),
            "size": pd.Categorical.from_codes(rng.integers(-1, 3, 200), ["S", "M", "L"], ordered=True),
            "code": pd.Categorical(rng.choice([3, 7, 42], 200)),
            "member": pd.array(rng.choice([True, False, None], 200), "boolean"),
            "huge": 2**62 + rng.integers(0, 9, 200),
        }
    )
    model = sapwood.ForestRegressor(5, max_features=2).fit(X, rng.random(200))
    model.save("m")
    X.to_parquet("t.parquet")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(X.to_csv().encode())))
    for table in ("t.parquet", "-"):
        assert run(f"predict m {table}").table().prediction.tolist() == model.predict(X).tolist()


def test_new_levels_are_counted(run, seats, tree):
    seats.assign(ShelveLoc=["Superb"] * 3 + ["GOOD"] * 397).to_csv("new.csv", index=False)
    assert "such as 'Superb', in 3 rows" in run("predict tree new.csv").err


def test_reasons_start_with_the_largest_shap_value(run, seats, tree):
    reasons, values = run("predict tree seats.csv --explain").table().reasons, sapwood.shap_values(tree, seats).table
    for row, column in values.abs().idxmax(axis=1).items():
        assert reasons[row].startswith(f"{column} = {seats[column][row]} ({'+' if values[column][row] > 0 else '-'}")


@pytest.mark.parametrize("family", ["forest", "boost"])
def test_intervals_are_those_of_the_library(run, seats, family):
    run(f"fit seats.csv -t Sales -m {family} --no-holdout -o m")
    bounds = run("predict m seats.csv --interval 0.8").table()[["lower", "upper"]]
    assert bounds.to_numpy().tolist() == sapwood.load("m").predict_interval(seats, 0.8).tolist()


def test_exported_sql_predicts_as_the_model_does(run, seats, tree):
    with closing(sqlite3.connect(":memory:")) as database:
        seats.to_sql("seats", database)
        found = pd.read_sql(run("export tree --table seats --dialect sqlite --keep Sales").out, database)
    assert list(found) == ["Sales", "prediction"]
    assert found.prediction.tolist() == pytest.approx(tree.predict(seats))


def test_the_suffix_chooses_the_export(run, tree):
    run("export tree -o tree.onnx")
    run("export tree -o tree.dot")
    assert Path("tree.onnx").read_bytes() == sapwood.to_onnx(tree).SerializeToString()
    assert Path("tree.dot").read_text(encoding="utf-8") == sapwood.to_graphviz(tree)


def test_show_lists_prunes_and_draws_a_tree(run, tree):
    assert tree.summary() in run("show tree").out
    assert tree.prune(5).to_text() in run("show tree --leaves 5 --plot tree.svg").out
    assert "<svg" in Path("tree.svg").read_text()
    assert [rule["rule"] for rule in run("show tree --json").json()["rules"]] == tree.rules().rule.tolist()
    assert tree.rules().rule[0] in run("show tree --rules").out


def test_show_repeats_the_error_that_fit_quoted(run):
    quoted = [line for line in run("fit seats.csv -t US -m tree -o m").out.splitlines() if "Brier score" in line]
    assert quoted[0] in run("show m").out


def test_evaluate_knows_training_rows_from_new_ones(run, seats):
    seats[:300].to_csv("train.csv", index=False)
    seats[300:].rename(columns={"US": "truth"}).to_csv("test.csv", index=False)
    run("fit train.csv -t US -m forest --set n_estimators=50 -o m")
    model = sapwood.load("m")
    trained, new = run("evaluate m train.csv --json").json(), run("evaluate m test.csv -t truth --json").json()
    assert (trained["source"], new["source"]) == ("out-of-bag", "test")
    assert trained["measures"]["error_rate"]["value"] == pytest.approx(model.oob_error_)
    assert new["measures"]["accuracy"]["value"] == pytest.approx(model.score(seats[300:], seats.US[300:]))
    assert sum(new["confusion"]["Yes"].values()) == np.sum(model.predict(seats[300:]) == "Yes")


def test_explain_ranks_the_columns(run, forest):
    assert run("explain forest seats.csv -o page.html --json").json()["importance"][0]["column"] == "Advertising"
    assert "Advertising" in Path("page.html").read_text(encoding="utf-8")


def test_a_model_of_ignored_columns_predicts_for_each_row(run):
    sapwood.TreeRegressor().fit(pd.DataFrame({"name": [f"n{i}" for i in range(30)]}), np.arange(30)).save("m")
    assert run("predict m seats.csv").table().prediction.tolist() == [14.5] * 400
