"""``fit`` and ``compare``: what is learned from, what is held out, and what is quoted."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import sapwood

FEW = "--set n_estimators=20"


def test_auto_compares_all_and_saves_the_best(run):
    outcome = run(f"fit seats.csv --target sales --out m {FEW}")
    comparison = sapwood.load("m").notes_["comparison"]
    rows = {row["model"]: row["loss"] for row in comparison["models"]}
    assert list(rows) == ["linear", "tree", "bagging", "forest", "boost"]
    assert comparison["best"] == min(list(rows)[1:], key=rows.get)
    assert f"{comparison['winner']['rmse']:.3f}" in outcome.out
    assert "A linear model does better" in outcome.out
    assert "Read 400 rows and 10 columns (7 numeric, 3 categorical)." in outcome.err
    assert len(outcome.out.splitlines()) < 30


@pytest.mark.parametrize("family", ["tree", "bagging", "forest", "boost"])
def test_the_command_fits_the_model_that_the_library_does(run, seats, family):
    settings = "" if family == "tree" else FEW
    run(f"fit seats.csv -t Sales -m {family} --drop age --seed 3 --set max_depth=3 {settings} -o m")
    model = {
        "tree": sapwood.TreeRegressor(),
        "bagging": sapwood.ForestRegressor(20, max_features=None),
        "forest": sapwood.ForestRegressor(20),
        "boost": sapwood.BoostRegressor(20),
    }[family]
    model.set_params(max_depth=3, random_state=3).fit(seats.drop(columns=["Sales", "Age"]), seats.Sales)
    assert run("predict m seats.csv").table().prediction.tolist() == model.predict(seats).tolist()


def test_a_rare_class_is_pointed_out_with_what_to_do_about_it(run):
    rng = np.random.default_rng(0)
    x = rng.random(3000)
    pd.DataFrame({"x": x, "y": np.where(rng.random(3000) < 0.3 * x**8, "rare", "usual")}).to_csv("t.csv", index=False)
    outcome = run(f"fit t.csv -t y -m boost {FEW}")
    assert "of the rows are 'rare'" in outcome.err
    assert "use its probabilities" in outcome.out


def test_nothing_is_written_unasked(run):
    assert run("fit seats.csv -t Sales -m tree").status == 0
    assert [path.name for path in Path().iterdir()] == ["seats.csv"]


@pytest.mark.parametrize(
    ("values", "option", "classes"),
    [
        (["Yes", "No"], "", ["No", "Yes"]),
        ([True, False, None], "", [False, True]),
        ([3, 7, 42, None], "", [3, 7, 42]),
        ([3, 7, 42], "--task regression", None),
        (range(30), "", None),
        ([0.5, 1.5], "--task classification", ["0.5", "1.5"]),
    ],
)
def test_the_target_tells_the_task(run, values, option, classes):
    pd.DataFrame({"x": np.arange(60) % 7, "y": np.resize(np.array(values, object), 60)}).to_csv("t.csv", index=False)
    found = run(f"fit t.csv -t y -m tree --json {option}").json()["classes"]
    assert repr(found) == repr(classes)


def test_what_is_left_out_is_reported(run, seats):
    seats.assign(Name=[f"shop {i}" for i in range(400)], Sales=seats.Sales.where(seats.index >= 7)).to_csv("t.csv")
    outcome = run("fit t.csv -t Sales -m tree -o m --json")
    assert outcome.json()["rows"] == 393
    assert "Left out 7 rows" in outcome.err
    assert "Left out 'Name'" in outcome.err
    assert len(run("predict m seats.csv").table()) == 400


def test_settings_reach_the_models_that_have_them(run):
    settings = (
        "--set boost.n_estimators=7 --set categorical_features=education,Age --set 'monotonic_cst={\"price\": -1}'"
    )
    facts = run(f"fit seats.csv -t Sales -m boost --no-holdout --json {settings}").json()
    assert (facts["trees"], facts["comparison"]) == (7, None)
    assert facts["columns"]["Education"] == facts["columns"]["Age"] == "category"
    assert facts["parameters"]["monotonic_cst"] == {"Price": -1}


def test_groups_are_held_out_whole(run):
    rng = np.random.default_rng(0)
    patients = pd.DataFrame({"patient": range(60), "x": rng.random(60), "y": rng.normal(size=60)})
    pd.concat([patients] * 8).to_csv("t.csv", index=False)
    leaky = run("fit t.csv -t y -m tree --drop patient --json").json()
    honest = run("fit t.csv -t y -m tree --group patient --json").json()
    assert leaky["comparison"]["winner"]["rmse"] < 0.7 < honest["comparison"]["winner"]["rmse"]
    assert list(honest["columns"]) == ["x"]
    assert honest["leaves"] < 10 < leaky["leaves"]


def test_time_holds_out_the_latest_rows(run):
    days = pd.DataFrame({"day": pd.date_range("2024-01-01", periods=200), "x": np.arange(200) % 3})
    days.assign(y=np.repeat([0.5, 10.5], [160, 40])).sample(frac=1, random_state=0).to_csv("t.csv", index=False)
    facts = run("fit t.csv -t y -m tree --time day --drop day --json").json()
    assert facts["comparison"]["winner"]["rmse"] == pytest.approx(10)
    assert list(facts["columns"]) == ["x"]


def test_a_test_file_measures_the_saved_model(run, seats):
    seats[:300].to_csv("train.csv", index=False)
    test = seats[300:]
    test.assign(US=test.US.str.upper()).rename(columns=str.lower).iloc[:, ::-1].to_csv("test.csv", sep=";", index=False)
    facts = run("fit train.csv -t US -m tree --test test.csv -o m --json").json()
    assert facts["comparison"]["winner"]["error_rate"] == pytest.approx(
        np.mean(sapwood.load("m").predict(test) != test.US)
    )


def test_test_rows_are_weighted_if_they_have_the_column(run, seats):
    table = seats.assign(w=np.arange(400) % 5)
    test = table[300:]
    table[:300].to_csv("train.csv", index=False)
    for rows, weight in (test, test.w), (test.drop(columns="w"), None):
        rows.to_csv("test.csv", index=False)
        outcome = run("fit train.csv -t Sales -m tree --weight w --test test.csv -o m --json")
        mse = np.average((sapwood.load("m").predict(test) - test.Sales) ** 2, weights=weight)
        assert outcome.json()["comparison"]["winner"]["loss"] == pytest.approx(mse)
        assert ("not weighted" in outcome.err) == (weight is None)


@pytest.mark.parametrize("family", ["forest --set max_features=1", "boost"])
def test_a_noise_column_of_many_levels_does_not_rank_high(run, family):
    rng = np.random.default_rng(0)
    x, noise = rng.normal(size=900), [f"level {k}" for k in rng.integers(0, 60, 900)]
    pd.DataFrame({"noise": noise, "x": x, "y": x + 1.5 * rng.normal(size=900)}).to_csv("t.csv", index=False)
    listed = run(f"fit t.csv -t y -m {family} --set n_estimators=60 -o m").out.partition("Most important")[2]
    facts = run("show m --json").json()
    first, second = facts["ranking"]
    assert facts["importance"]["noise"] > 0.2  # by gain
    assert first["column"] == "x" and second["relative"] < 0.1
    assert run("explain m t.csv --json").json()["importance"] == facts["ranking"]
    assert listed.splitlines()[1].split()[0] == "x" and listed.strip() in run("show m").out


def test_a_weighted_class_may_be_absent_from_a_fold(run):
    pd.DataFrame({"x": range(60), "y": ["a", "b"] * 29 + ["a", "lone"]}).to_csv("t.csv", index=False)
    facts = run("""fit t.csv -t y -m tree --set 'class_weight={"lone": 3}' --json""").json()
    assert facts["parameters"]["class_weight"] == {"lone": 3}


def test_rows_of_weight_zero_do_not_count(run, seats):
    seats.assign(w=(seats.index < 200).astype(int)).to_csv("t.csv", index=False)
    seats[:200].to_csv("half.csv", index=False)
    run("fit t.csv -t Sales -m tree --weight w -o weighted")
    run("fit half.csv -t Sales -m tree -o half")
    assert run("predict weighted seats.csv").out == run("predict half seats.csv").out


def test_one_row_gives_a_model_of_unknown_error(run, seats):
    seats[:1].to_csv("t.csv", index=False)
    assert "error is unknown" in run(f"fit t.csv -t Sales -o m {FEW}").out
    assert set(run("predict m seats.csv").table().prediction) == {9.5}


def test_names_are_shown_as_text(run, seats):
    seats.rename(columns={"Price": "[red]:smile:\x1b[2J", "Sales": "[/b]판매"}).to_csv("t.csv", index=False)
    outcome = run("fit t.csv -t [/b]판매 -m tree")
    assert "tree for [/b]판매" in outcome.out
    assert r"[red]:smile:\x1b[2J" in outcome.out


def test_compare_takes_models_splits_and_a_metric(run):
    summary = run(f"compare seats.csv -t US -m tree,forest --cv 3 --metric roc_auc {FEW} --plot p.png --json").json()
    assert [row["model"] for row in summary["models"]] == ["logistic", "tree", "forest"]
    assert all(0.8 < row["roc_auc"] < 1 for row in summary["models"])
    assert "3 folds" in summary["title"]
    assert Path("p.png").read_bytes().startswith(b"\x89PNG")


def test_tune_saves_the_best_cell(run):
    result = run(f"tune seats.csv -t Sales -m forest --grid max_features=1,sqrt,none {FEW} -o m --json").json()
    assert [cell["max_features"] for cell in result["cells"]] == [1, "sqrt", None]
    best = min(result["cells"], key=lambda cell: cell["loss"])["max_features"]
    assert result["best"]["max_features"] == sapwood.load("m").max_features == best
    assert result["loss"] < result["constant_loss"]


def test_a_column_that_was_empty_may_hold_anything_later(run, seats):
    seats.assign(Remark=None).to_csv("t.csv", index=False)
    seats.assign(Remark="closed").to_csv("new.csv", index=False)
    assert "Left out 'Remark'" in run("fit t.csv -t Sales -m tree -o m").err
    assert run("predict m new.csv").out == run("predict m t.csv").out


def test_a_model_remembers_what_marks_a_missing_value(run, seats):
    seats.assign(Price=seats.Price.mask(seats.index % 9 == 0, -999)).to_csv("marked.csv", index=False)
    seats.assign(Price=seats.Price.mask(seats.index % 9 == 0)).to_csv("empty.csv", index=False)
    run("fit marked.csv -t Sales -m tree --missing -999 -o marked")
    run("fit empty.csv -t Sales -m tree -o empty")
    assert run("predict marked marked.csv").out == run("predict empty empty.csv").out != ""


def test_the_demo_ends_with_a_report(run):
    outcome = run("demo --folder out")
    assert outcome.out.endswith("/out/demo-report.html\n")
    assert "lstat" in Path("out/demo-report.html").read_text(encoding="utf-8")
    assert len(pd.read_csv("out/demo-predictions.csv")) == 506


def test_noise_is_not_sold_as_a_model(run, seats):
    seats.assign(Sales=np.random.default_rng(0).normal(size=400)).to_csv("t.csv", index=False)
    assert "not clearly below that of a constant" in run("fit t.csv -t Sales -m tree").out


def test_two_classes_get_an_auc(run, seats):
    from sklearn.metrics import roc_auc_score

    seats[:300].to_csv("train.csv", index=False)
    seats[300:].to_csv("test.csv", index=False)
    lines = run(f"fit train.csv -t US --test test.csv {FEW} -o m").out.splitlines()
    auc = roc_auc_score(seats.US[300:], sapwood.load("m").predict_proba(seats[300:])[:, 1])
    assert [line.split()[1::2] for line in lines if line.startswith("  AUC")] == [[f"{auc:.3f}", "0.500"]]
    assert "AUC" not in run("fit train.csv -t ShelveLoc -m tree").out


def test_a_leading_date_is_pointed_out_unless_later_rows_are_held_out(run):
    days = pd.date_range("2024-01-01", periods=200)
    pd.DataFrame({"sold on": days, "y": np.arange(200) / 2}).to_csv("days.csv", index=False)
    assert "use --time 'sold on'." in run("fit days.csv -t y -m tree").err
    assert "--time" not in run("fit days.csv -t y -m tree --time 'sold on'").err
