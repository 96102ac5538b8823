"""Summaries, listings, rules and node tables say what the model does."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from reference import load_case

import sapwood
from sapwood.model.features import make_features
from sapwood.model.nodes import FLAG_BITS
from sapwood.views.conditions import split_sides
from sapwood.views.outline import Outline
from sapwood.views.values import exact_text

WHOLE = {"pruning": None, "min_samples_leaf": 1, "min_samples_split": 2}


def textbook_tree(shared, name):
    case, X, y = load_case(shared, name)
    control, rows = case["control"], case["train_rows"]
    model = sapwood.TreeClassifier(criterion="entropy") if case["data"]["classes"] else sapwood.TreeRegressor()
    model.set_params(pruning=None, min_gain=control["mindev"])
    model.set_params(min_samples_leaf=control["mincut"], min_samples_split=control["minsize"])
    return case["tree"], model.fit(X.iloc[rows], y.iloc[rows])


def mixed_table(seed, n=300):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "number": np.where(rng.random(n) < 0.2, np.nan, rng.integers(0, 40, n) / 4),
            "town": rng.choice([*"abcdefg", None], n),
            "size": pd.Categorical.from_codes(rng.integers(-1, 4, n), ["S", "M", "L", "XL"], ordered=True),
            "member": rng.random(n) < 0.5,
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 30, n), "D"),
        }
    )
    return X, rng.normal(size=n)


@pytest.mark.parametrize("name", ["tree_boston", "tree_carseats_full", "tree_hitters"])
def test_the_listing_has_the_nodes_of_r(shared, name):
    expected, model = textbook_tree(shared, name)
    lines = model.to_text().splitlines()[3:]
    for line, node in zip(lines, expected["nodes"], strict=True):
        number, n, deviance, value = re.match(
            r" *(\d+)\) (?:root|\S+ \S+ (?:{.*}|\S+)) (\d+) (\S+) (\S+)", line
        ).groups()
        assert (int(number), int(n), line.endswith("*")) == (node["id"], node["n"], "var" not in node)
        assert float(deviance) == pytest.approx(node["dev"], rel=1e-3, abs=1e-9)
        assert node.get("label_tie") or value == node["pred"] or float(value) == pytest.approx(node["pred"], rel=1e-3)
    assert f"Columns used: {', '.join(expected['variables_used'])}\n" in model.summary()


def test_the_summaries_of_the_textbook(shared):
    boston = textbook_tree(shared, "tree_boston")[1].summary()
    assert "Leaves: 8\n" in boston
    assert "Residual mean deviance: 12.65 = 3099 / 245\n" in boston
    assert "min -14.1, 1st quartile -2.042, median -0.05357, 3rd quartile 1.96, max 12.6" in boston
    assert repr(boston) == boston
    carseats = textbook_tree(shared, "tree_carseats_full")[1].summary()
    assert "Residual mean deviance: 0.4575 = 170.7 / 373\nTraining error rate: 0.09 = 36 / 400" in carseats


def test_a_forest_says_which_rows_its_error_is_from():
    forest = sapwood.ForestRegressor(20, max_features=2).fit(*mixed_table(0))
    assert f"Out-of-bag mean squared error: {forest.oob_error_:.4g}" in forest.summary()


@pytest.mark.parametrize("multiway", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_a_row_satisfies_the_rule_of_its_leaf_alone(seed, multiway):
    tree = sapwood.TreeRegressor(pruning=None, multiway=multiway).fit(*mixed_table(seed))
    X = mixed_table(seed + 10)[0]
    table, leaves = tree.encode(X), tree.apply(X)
    for leaf, conditions in Outline(tree).leaves():
        inside = np.ones(len(X), bool)
        for condition in conditions:
            x = table.column(tree.schema_.index(condition.column.name))
            within = (x >= condition.low) & (x < (np.inf if condition.high is None else condition.high))
            within = np.isin(x, condition.positions()) if condition.is_discrete else within
            inside &= np.where(np.isnan(x), condition.missing, within)
        assert len({condition.column.name for condition in conditions}) == len(conditions)
        assert inside.tolist() == (leaves == leaf).tolist()


@pytest.mark.parametrize("model", [sapwood.TreeRegressor(multiway=True, pruning=None), sapwood.ForestRegressor(3)])
def test_the_node_table_is_enough_to_predict(model):
    X, y = mixed_table(1)
    nodes = model.fit(X, y).nodes()
    trees = [tree.to_dict("records") for _, tree in nodes.groupby("tree")]

    def walk(tree, row):
        node = tree[0]
        while node["left"] >= 0:
            x = row[node["column"]]
            left = (
                node["missing_left"]
                if pd.isna(x)
                else x < node["cut"]
                if node["levels"] is None
                else x in node["levels"]
            )
            child = tree[node["left" if left else "right"]]
            assert child["depth"] == node["depth"] + (not child.get("chained"))
            node = child
        return node["value"]

    walked = [np.mean([walk(tree, row) for tree in trees]) for row in X.to_dict("records")]
    assert walked == pytest.approx(model.predict(X))


@pytest.mark.parametrize(
    ("values", "rules"),
    [
        ([20240131, 20240131, 20240132], ["x < 20240131.5", "x >= 20240131.5"]),
        ([2**62, 2**62, 2**62 + 1], [f"x < {2**62 + 1}", f"x >= {2**62 + 1}"]),
        (pd.to_datetime(["2024-01-01", "2024-01-01", "2024-01-02"]), ["x < 2024-01-01 12:00:00", None]),
        (pd.to_datetime(["2024-01-01 08:00"] * 2 + ["2024-01-01 09:00"]), ["x < 2024-01-01 08:30:00", None]),
        ([False, False, True], ["x = False", "x = True"]),
        (pd.Categorical(["S", "M", "L"], ["S", "M", "L", "XL"], ordered=True), ["x <= M", "x >= L"]),
        (["a", "b", "c"], ["x in {a, b}", "x = c"]),
        ([1.0, 2.0, np.nan], ["x is not missing", "x is missing"]),
        (["a", "b", None], ["x in {a, b}", "x is missing"]),
    ],
)
def test_conditions_speak_the_language_of_the_column(values, rules):
    found = sapwood.TreeRegressor(**WHOLE).fit(pd.DataFrame({"x": values}), [0, 0, 1]).rules().sort_values("prediction")
    assert [rule if wanted else None for rule, wanted in zip(found.rule, rules, strict=True)] == rules


def test_a_cut_at_noon_parts_the_morning_from_the_afternoon():
    shifts = pd.DataFrame({"x": pd.date_range("2024-01-01", periods=7, freq="8h")})
    rules = sapwood.TreeRegressor(**WHOLE).fit(shifts, [0, 0, 1, 1, 1, 1, 1]).rules()
    assert rules.rule.tolist() == ["x < 2024-01-01 12:00:00", "x >= 2024-01-01 12:00:00"]


def test_rounding_does_not_turn_a_range_inside_out():
    X = pd.DataFrame({"x": [0.1234561, 0.1234563, 0.12345649999123]})
    low, _, _, _, high = sapwood.TreeRegressor(**WHOLE).fit(X, [0, 1, 2]).rules().rule[1].split()
    assert X.x.between(float(low), float(high), "left").tolist() == [False, True, False]


def test_rules_merge_cuts_and_name_a_learned_route():
    X = pd.DataFrame({"x": [1, 1, 1, 2, 2, 3, np.nan]})
    rules = sapwood.TreeRegressor(**WHOLE).fit(X, [0, 0, 0, 5, 5, 7, 7]).rules()
    assert rules.rule.tolist() == ["x < 1.5", "1.5 <= x < 2.5", "x >= 2.5 or missing"]
    assert rules.takes_missing.tolist() == [(), (), ("x",)]


def test_a_cut_on_a_looked_up_number_is_a_set_of_levels():
    model = sapwood.TreeRegressor(**WHOLE).fit(pd.DataFrame({"x": [*"abc"]}), [0, 0, 1]).ensemble_
    model.trees.nodes[0] = (2.0, 1 << FLAG_BITS, 1)
    model = replace(model, features=make_features(1, [(0, np.array([1.0, 5.0, 0.0]))]))
    assert [side.text() for side in split_sides(model, 0)] == ["x in {a, c}", "x = b or missing"]


@pytest.mark.parametrize(
    ("number", "text"),
    [
        ((6.9 + 6.982) / 2, "6.941"),
        (float(np.float32(0.15)), "0.15"),
        (1 / 3, "0.333333"),
        (1e9 + 1 / 3, "1000000000.333"),
    ],
)
def test_cuts_keep_the_digits_that_matter(number, text):
    assert exact_text(number) == text


def test_a_multiway_split_is_one_node():
    table = sapwood.datasets.load("borrowers")
    tree = sapwood.TreeClassifier(multiway=True, max_depth=1, **WHOLE).fit(table[["MaritalStatus"]], table.Defaulted)
    children = [line.split()[1:5] for line in tree.to_text().splitlines()[4:]]
    assert [words[2:] for words in children] == [["Divorced", "2"], ["Married", "4"], ["Single", "4"]]


def test_a_tree_deeper_than_the_call_stack():
    x = np.arange(1500)
    tree = sapwood.TreeClassifier(**WHOLE).fit(x[:, None], x % 2)
    assert tree.nodes().depth.max() > 1000
    assert tree.to_text().count("*") - 1 == len(tree.rules()) == 1500
    assert "Leaves: 1,500" in tree.summary()


def test_control_characters_are_spelt_out():
    tree = sapwood.TreeRegressor(**WHOLE).fit(pd.DataFrame({"a\x1b[2J": ["x\ny", "z"]}), [0, 1])
    assert r"a\x1b[2J = x\ny" in tree.to_text()
    assert "\x1b" not in tree.summary()


def test_a_listing_cuts_long_sets_of_levels_short_and_a_summary_names_what_was_left_out():
    X = pd.DataFrame({"shop": [f"s{k % 100}" for k in range(1000)], "id": [f"r{k}" for k in range(1000)]})
    tree = sapwood.TreeRegressor(pruning=None).fit(X, np.arange(1000) % 2)
    assert tree.to_text().count(" and 18 more}") == 2
    assert tree.rules().rule[0].count(",") == 49
    assert tree.summary().endswith("differs on nearly every row: id")
