import numpy as np
import pandas as pd
import pytest
from reference import load_case

import sapwood
from sapwood.analysis.explain.detours import output_changes
from sapwood.views.style import detached_axes


@pytest.mark.parametrize("by_bits", [False, True])
def test_detours_equal_predicting_again(case, by_bits):
    model, X, _ = case
    ensemble, table = model.ensemble_, model.encode(pd.concat([X] * 9))
    rng = np.random.default_rng(0)
    others = {j: np.array([rng.permutation(table.column(j)) for _ in range(3)]) for j in (4, 0, 1, 3)}
    expected = [[ensemble.raw(table.replace({j: x})) - ensemble.raw(table) for x in xs] for j, xs in others.items()]
    counted = np.full((ensemble.trees.n_trees * by_bits, table.n_rows), 255, np.uint8)
    changes = output_changes(ensemble, table, others, 2, counted)
    np.testing.assert_allclose(changes / ensemble.divisor, expected, atol=1e-11)


@pytest.mark.parametrize("method", ["impurity", "permutation", "conditional", "shap"])
def test_the_signal_outranks_an_idle_column(case, method):
    result = sapwood.importance(*case, method)
    assert result.table.loc["a", "importance"] > 0 == result.table.loc["idle", "importance"]
    assert result.table["relative"].iloc[0] == 1 and result.table["importance"].is_monotonic_decreasing


def test_permutation_nears_the_mean_over_all_swaps(fitted):
    model, X, y = fitted("forest", 0)
    swaps = X.drop(columns="a").assign(y=y).merge(X[["a"]], how="cross")
    expected = np.mean((model.predict(swaps) - swaps["y"]) ** 2) - np.mean((model.predict(X) - y) ** 2)
    result = sapwood.importance(model, X, y, "permutation", n_repeats=400)
    assert result.table.loc["a", "importance"] == pytest.approx(expected, rel=0.03)
    assert result.plot(detached_axes()).get_yticklabels()[0].get_text() == "a"


@pytest.mark.parametrize("method", ["permutation", "oob"])
@pytest.mark.parametrize("family", [sapwood.ForestRegressor, sapwood.ForestClassifier])
def test_training_rows_do_not_reward_noise(family, method):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 2))
    y = (X[:, 0] + rng.normal(size=600) > 0).astype(int)
    found = sapwood.importance(family(100, max_features=1).fit(X, y), X, y, method).table
    assert abs(found.loc["x1", "relative"]) < 0.15 < found.loc["x0", "relative"]


def test_other_models_say_that_they_saw_the_rows(fitted, table):
    model, X, y = fitted("tree", 0)
    assert "fitted on all these rows" in repr(sapwood.importance(model, *table(0), "permutation")).replace("\n", " ")
    assert "fitted on" not in sapwood.importance(model, X, y, "permutation").basis


def test_conditional_permutation_does_not_reward_an_echo():
    rng = np.random.default_rng(0)
    cause, apart = rng.normal(size=(2, 3000))
    X = pd.DataFrame({"cause": cause, "echo": cause + 0.3 * rng.normal(size=3000), "apart": apart})
    y = 2 * cause + 0.5 * apart + 0.3 * rng.normal(size=3000)
    forest = sapwood.ForestRegressor(40, max_features=1).fit(X, y)
    plain, given = (sapwood.importance(forest, X, y, way).table["importance"] for way in ("permutation", "conditional"))
    assert plain["echo"] > plain["apart"] and given["echo"] < 0.1 * given["apart"]
    assert given["apart"] == pytest.approx(plain["apart"], rel=0.1)


def test_forest_importances_lie_in_the_bands_of_r(shared):
    case, X, y = load_case(shared, "band_forest_boston")
    forest = sapwood.ForestRegressor(max_features=6, max_bins=None, min_samples_split=6, min_samples_leaf=1).fit(X, y)
    oob, purity = sapwood.importance(forest, X, y, "oob").table, sapwood.importance(forest).table
    ours = {"inc_mse_raw": oob["importance"], "inc_mse_scaled": oob["scaled"], "inc_node_purity": purity["importance"]}
    for measure, values in ours.items():
        for column, band in case[measure].items():
            assert abs(values[column] - band["mean"]) < 4 * band["sd"], (measure, column)


def test_proximity_is_the_share_of_common_leaves(fitted):
    forest, X, _ = fitted("forest", 2)
    leaves = forest.apply(X)
    dense = (leaves[:, None] == leaves).mean(axis=2) * (1 - np.eye(len(X)))
    np.testing.assert_allclose(forest.proximity(X, 1000).to_sparse().toarray(), dense)
    nearest = np.argsort(-dense, axis=1, kind="stable")[:, :4]
    result = forest.proximity(X, 4)
    assert np.array_equal(result.neighbors, np.where(np.take_along_axis(dense, nearest, 1) > 0, nearest, -1))
    assert result.plot(detached_axes()).get_title("left") == "Proximity"
    assert forest.proximity(X[:1]).table.empty


def test_mistakes_are_named(fitted):
    forest, X, y = fitted("forest", 0)
    for arguments, options, cause in [
        ((forest, X, y, "oob"), {}, "its training rows"),
        ((forest, X, None, "permutation"), {}, "pass X and y"),
        ((forest, X[:0], None, "shap"), {}, "no rows"),
        ((forest,), {"method": "gain"}, "method must be"),
        ((forest,), {"metric": "r2"}, "no effect"),
        ((object(),), {}, "one of sapwood's"),
    ]:
        with pytest.raises(sapwood.InputError, match=cause):
            sapwood.importance(*arguments, **options)


@pytest.mark.parametrize("name", ["gbm_boston", "gbm_boston_stumps"])
def test_influence_and_dependence_equal_those_of_gbm(shared, name):
    case, X, y = load_case(shared, name)
    rows, control = case["train_rows"], case["control"]
    X, y = X.iloc[rows], y.iloc[rows]
    model = sapwood.BoostRegressor(
        control["n.trees"],
        learning_rate=control["shrinkage"],
        max_leaf_nodes=control["interaction.depth"] + 1,
        min_samples_leaf=control["n.minobsinnode"],
    ).fit(X, y)
    found = sapwood.importance(model).table
    assert found["percent"].to_dict() == pytest.approx(case["relative_influence"], abs=1e-4)
    assert found["importance"].to_dict() == pytest.approx(case["gain"], rel=1e-5)
    for column, curve in case["partial_dependence"].items():
        effect = sapwood.partial_dependence(model, X, column, curve["grid"]).table["effect"]
        np.testing.assert_allclose(effect, curve["average"], rtol=0.005)  # a cut may lie elsewhere in its node's gap


def test_rows_count_by_their_weight(fitted):
    model, X, y = fitted("boost", 0)
    weight = np.arange(70) % 2
    weighted = sapwood.importance(model, X, y, "permutation", sample_weight=3 * weight).table
    pd.testing.assert_frame_equal(weighted, sapwood.importance(model, X[1::2], y[1::2], "permutation").table)


def test_any_scorer_can_judge(fitted):
    model, X, y = fitted("boost", 2)
    tables = [sapwood.importance(model, X, y, "permutation", metric=name).table for name in ("accuracy", "f1_micro")]
    pd.testing.assert_series_equal(*(table["importance"].sort_index() for table in tables))
    assert "1 − roc_auc" in sapwood.importance(model, X, y, "permutation", metric="roc_auc").measure
