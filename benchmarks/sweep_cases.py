"""The cases of ``sweep.py``: a name, sapwood's call, the peer's name and its call. Each call takes the ``Inputs``."""

import io
import pickle

import joblib
import lightgbm
import matplotlib
import numpy as np
import pandas as pd
import shap
from matplotlib import pyplot
from scipy import sparse, stats
from sklearn import inspection, metrics, model_selection, tree
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sweep_inputs import FOREST, ROUNDS, TREE, WORDS, categorised, new_light

import sapwood
from sapwood.data.files import write_batches

matplotlib.use("agg")
SKLEARN, LIGHTGBM = "scikit-learn", "LightGBM"
GRID = np.linspace(-2, 2, 20)
CELLS = {"min_samples_leaf": [5, 20, 50]}


def drawn(draw):
    """Time a plot up to its pixels."""

    def run(t):
        draw(t)
        pyplot.savefig(io.BytesIO(), format="png", dpi=100)
        pyplot.close("all")

    return run


def reading(name, file, peer, **options):
    """pandas is told the dialect, and which columns are dates. sapwood is told nothing."""
    return f"read {name}", lambda t: sapwood.read_table(t.file(file)), "pandas", lambda t: peer(t.file(file), **options)


def writing(name, file, peer):
    """A kept column and the predictions, as ``sapwood predict`` writes them."""

    def run(write):
        return lambda t: write(t.table[["shop", "y"]], t.file(file))

    return f"write {name}", run(lambda frame, path: write_batches([frame], path)), "pandas", run(peer)


def on_each_interface(name, ours, theirs):
    """The calls take the inputs, and the table as that library needs it."""
    tables = {
        "NumPy": (lambda t: t.codes, lambda t: t.codes),
        "pandas": (lambda t: t.X, lambda t: categorised(t.X)),
        "Polars": (lambda t: t.polars, lambda t: categorised(t.polars.to_pandas())),
        "sparse": (lambda t: t.sparse, lambda t: t.sparse),
    }
    return [
        (f"{name}, {kind}", lambda t, X=X: ours(t, X(t)), LIGHTGBM, lambda t, X=peer_X: theirs(t, X(t)))
        for kind, (X, peer_X) in tables.items()
    ]


def peer_measures(t):
    predicted = t.light.predict(categorised(t.tenth))
    measures = metrics.mean_squared_error, metrics.mean_absolute_error, metrics.r2_score
    return [measure(t.tenth_y + 1, predicted) for measure in measures]


def peer_comparison(t):
    models = Ridge(), tree.DecisionTreeRegressor(**TREE), RandomForestRegressor(**FOREST, n_jobs=-1), new_light()
    return [model_selection.cross_val_score(model, t.tenth_codes, t.tenth_y, cv=3) for model in models]


def our_comparison(t):
    models = "linear", sapwood.TreeRegressor(pruning=None), sapwood.ForestRegressor(**FOREST)
    return sapwood.compare(t.tenth, t.tenth_y, [*models, sapwood.BoostRegressor(ROUNDS)], cv=3)


def peer_proximity(t):
    leaves = t.peer_forest.apply(t.tenth_codes)
    leaves += np.arange(leaves.shape[1]) * (leaves.max() + 1)
    members = sparse.csr_array((np.ones(leaves.size), (np.indices(leaves.shape)[0].ravel(), leaves.ravel())))
    return members @ members.T


def peer_dependence(t, kind="average", call=inspection.partial_dependence):
    return call(t.peer_boost, t.tenth_codes, [0], custom_values={0: GRID}, method="brute", kind=kind)


def peer_explanation(t):
    return shap.TreeExplainer(t.light_of_codes)(t.tenth_codes[:1000])


def new_tree():
    return sapwood.TreeRegressor(pruning=None, **TREE)


LOAD = f"""
import sys, lightgbm, pandas as pd
table = pd.read_csv(sys.argv[1]) if sys.argv[1].endswith("csv") else pd.read_parquet(sys.argv[1])
X = table.drop(columns="y").astype(dict.fromkeys({WORDS}, "category"))
"""
FIT = LOAD + f"lightgbm.train({{'verbose': -1}}, lightgbm.Dataset(X, table.y), {ROUNDS}).save_model('fitted.txt')"
PREDICT = LOAD + "predicted = lightgbm.Booster(model_file=sys.argv[2]).predict(X)\n"
WRITE = PREDICT + "pd.Series(predicted).to_csv('out.csv')"
MEASURE = PREDICT + "print(((predicted - table.y) ** 2).mean())"
SHOW = "import sys, lightgbm; print(lightgbm.Booster(model_file=sys.argv[1]).feature_importance('gain'))"
PLAIN = f"-t y -m boost --set n_estimators={ROUNDS} --no-holdout -o fitted.sapwood"

# fmt: off
CASES = [
    reading("CSV", "table.csv", pd.read_csv),
    reading("CSV, gzip", "table.csv.gz", pd.read_csv),
    reading("CSV, decimal commas", "commas.csv", pd.read_csv, sep=";", decimal=","),
    reading("CSV, day-first dates", "dates.csv", pd.read_csv, parse_dates=["day"], dayfirst=True),
    reading("CSV, a level a row", "names.csv", pd.read_csv, dtype={"name": "category"}),
    reading("CSV, 20 wide rows", "wide.csv", pd.read_csv),
    reading("CSV, whole numbers", "counts.csv", pd.read_csv),
    reading("CSV, NA for gaps", "gaps.csv", pd.read_csv),
    reading("CSV, 20 columns of words", "words.csv", pd.read_csv, dtype="category"),
    reading("JSON Lines", "table.jsonl", pd.read_json, lines=True),
    reading("JSON", "table.json", pd.read_json),
    reading("Parquet", "table.parquet", lambda path: categorised(pd.read_parquet(path))),
    reading("xlsx", "tenth.xlsx", pd.read_excel, engine="calamine"),
    writing("CSV", "out.csv", lambda frame, path: frame.to_csv(path, index=False)),
    writing("Parquet", "out.parquet", pd.DataFrame.to_parquet),
    ("datasets.load", lambda t: sapwood.datasets.load("boston"),
     "pandas", lambda t: pd.read_csv(sapwood.datasets.path("boston"))),

    *on_each_interface("fit boosting", lambda t, X: sapwood.BoostRegressor(ROUNDS).fit(X, t.y),
                       lambda t, X: new_light().fit(X, t.y)),
    ("fit tree", lambda t: new_tree().fit(t.X, t.y),
     SKLEARN, lambda t: tree.DecisionTreeRegressor(**TREE).fit(t.codes, t.y)),
    ("fit forest", lambda t: sapwood.ForestRegressor(**FOREST).fit(t.X, t.y),
     SKLEARN, lambda t: RandomForestRegressor(**FOREST, n_jobs=-1).fit(t.codes, t.y)),

    *on_each_interface("predict boosting",
                       lambda t, X: (t.boost if hasattr(X, "columns") else t.boost_of_codes).predict(X),
                       lambda t, X: (t.light if hasattr(X, "columns") else t.light_of_codes).predict(X)),
    ("predict one row, pandas", lambda t: t.boost.predict(t.X[:1]),
     LIGHTGBM, lambda t: t.light.predict(categorised(t.X[:1]))),
    ("predict tree", lambda t: t.tree.predict(t.X), SKLEARN, lambda t: t.peer_tree.predict(t.codes)),
    ("predict tree, NumPy", lambda t: t.tree_of_codes.predict(t.codes),
     SKLEARN, lambda t: t.peer_tree.predict(t.codes)),
    ("predict forest", lambda t: t.forest.predict(t.X), SKLEARN, lambda t: t.peer_forest.predict(t.codes)),
    ("predict_proba", lambda t: t.classifier.predict_proba(t.X),
     LIGHTGBM, lambda t: t.light_classifier.predict_proba(categorised(t.X))),
    ("staged_predict", lambda t: [*t.boost.staged_predict(t.tenth)],
     SKLEARN, lambda t: [*t.peer_boost.staged_predict(t.tenth_codes)]),
    ("predict_raw", lambda t: t.classifier.predict_raw(t.X),
     LIGHTGBM, lambda t: t.light_classifier.predict(categorised(t.X), raw_score=True)),
    ("truncate and predict", lambda t: t.boost.truncate(ROUNDS // 2).predict(t.X),
     LIGHTGBM, lambda t: t.light.predict(categorised(t.X), num_iteration=ROUNDS // 2)),
    ("apply", lambda t: t.forest.apply(t.X), SKLEARN, lambda t: t.peer_forest.apply(t.codes)),
    ("predict_quantiles", lambda t: t.forest.predict_quantiles(t.tenth, [0.1, 0.5, 0.9]),
     "quantile-forest", lambda t: t.peer_quantiles.predict(t.tenth_codes, [0.1, 0.5, 0.9])),
    ("predict_interval", lambda t: t.forest.predict_interval(t.tenth),
     "quantile-forest", lambda t: t.peer_quantiles.predict(t.tenth_codes, [0.05, 0.95])),

    ("save boosting", lambda t: t.boost.save(t.file("out")),
     LIGHTGBM, lambda t: t.light.booster_.save_model(t.file("out"))),
    ("load boosting", lambda t: sapwood.load(t.file("boost.sapwood")),
     LIGHTGBM, lambda t: lightgbm.Booster(model_file=t.file("lightgbm.txt"))),
    ("save and load forest", lambda t: (t.forest.save(t.file("out")), sapwood.load(t.file("out"))),
     "joblib", lambda t: joblib.load(*joblib.dump(t.peer_forest, t.file("out")))),
    ("pickle forest", lambda t: pickle.loads(pickle.dumps(t.forest)),
     SKLEARN, lambda t: pickle.loads(pickle.dumps(t.peer_forest))),
    ("nodes", lambda t: t.boost.nodes(), LIGHTGBM, lambda t: t.light.booster_.trees_to_dataframe()),
    ("summary", lambda t: t.forest.summary(), "", None),
    ("prune", lambda t: t.tree.prune(n_leaves=20),
     SKLEARN, lambda t: tree.DecisionTreeRegressor(max_leaf_nodes=20).fit(t.codes, t.y)),
    ("to_text", lambda t: t.tree.to_text(), SKLEARN, lambda t: tree.export_text(t.peer_tree, max_depth=100)),
    ("rules", lambda t: t.tree.rules(), "", None),
    ("to_graphviz", lambda t: sapwood.to_graphviz(t.tree), SKLEARN, lambda t: tree.export_graphviz(t.peer_tree)),
    ("to_onnx", lambda t: sapwood.to_onnx(t.forest).SerializeToString(), "", None),
    ("onnx_inputs", lambda t: sapwood.onnx_inputs(t.forest, t.X), "", None),
    ("to_sql", lambda t: sapwood.to_sql(t.forest, "sales"), "", None),

    ("evaluate", lambda t: sapwood.evaluate(t.boost, t.tenth, t.tenth_y + 1), LIGHTGBM, peer_measures),
    ("evaluate classes", lambda t: sapwood.evaluate(t.classifier, t.X, 4 - t.classes), LIGHTGBM,
     lambda t: metrics.roc_auc_score(t.classes, t.light_classifier.predict_proba(categorised(t.X)), multi_class="ovr")),
    ("compare", our_comparison, SKLEARN, peer_comparison),
    ("tune", lambda t: sapwood.tune(new_tree(), t.tenth, t.tenth_y, CELLS, cv=3).best_, SKLEARN,
     lambda t: model_selection.GridSearchCV(tree.DecisionTreeRegressor(), CELLS, cv=3).fit(t.tenth_codes, t.tenth_y)),
    ("stability", lambda t: sapwood.stability(new_tree(), t.tenth, t.tenth_y, 10), SKLEARN,
     lambda t: model_selection.cross_val_score(tree.DecisionTreeRegressor(**TREE), t.tenth_codes, t.tenth_y,
                                               cv=model_selection.ShuffleSplit(10, test_size=0.5))),
    ("split_table", lambda t: sapwood.split_table(t.X, t.y),
     SKLEARN, lambda t: [tree.DecisionTreeRegressor(max_depth=1).fit(x[:, None], t.y) for x in t.codes.T]),
    ("bootstrap", lambda t: sapwood.bootstrap(t.tenth_y.to_numpy(), np.median), "SciPy",
     lambda t: stats.bootstrap((t.tenth_y.to_numpy(),), np.median, n_resamples=1000, method="percentile")),

    ("importance by impurity", lambda t: sapwood.importance(t.forest),
     SKLEARN, lambda t: pd.DataFrame([each.feature_importances_ for each in t.peer_forest]).agg(["mean", "sem"])),
    ("importance by permutation", lambda t: sapwood.importance(t.boost, t.tenth, t.tenth_y, "permutation"),
     SKLEARN, lambda t: inspection.permutation_importance(t.peer_boost, t.tenth_codes, t.tenth_y)),
    ("importance, conditional", lambda t: sapwood.importance(t.boost, t.tenth, t.tenth_y, "conditional"), "", None),
    ("importance out of bag", lambda t: sapwood.importance(t.forest, t.X, t.y, "oob"), "", None),
    ("partial_dependence", lambda t: sapwood.partial_dependence(t.boost, t.tenth, "x0", GRID),
     SKLEARN, peer_dependence),
    ("partial_dependence, individual", lambda t: sapwood.partial_dependence(t.boost, t.tenth, "x0", GRID, "individual"),
     SKLEARN, lambda t: peer_dependence(t, "individual")),
    ("partial_dependence, ALE", lambda t: sapwood.partial_dependence(t.boost, t.X, "x0", kind="ale"), "", None),
    ("shap_values", lambda t: sapwood.shap_values(t.boost, t.tenth[::3]),
     LIGHTGBM, lambda t: t.light.predict(categorised(t.tenth[::3]), pred_contrib=True)),
    ("interactions", lambda t: sapwood.interactions(t.boost, t.X), "", None),
    ("proximity", lambda t: t.forest.proximity(t.tenth), SKLEARN, peer_proximity),
    ("report", lambda t: sapwood.report(t.forest, t.X, t.y), "", None),

    ("plot tree", drawn(lambda t: t.small_tree.plot()),
     SKLEARN, drawn(lambda t: tree.plot_tree(t.peer_small_tree, filled=True))),
    ("plot_partition", drawn(lambda t: sapwood.plot_partition(t.flat_tree, t.X, t.y)), SKLEARN,
     drawn(lambda t: inspection.DecisionBoundaryDisplay.from_estimator(t.peer_flat_tree, t.codes[:, :2])
           .ax_.scatter(*t.codes[:5000, :2].T, c=t.y[:5000]))),
    ("plot errors", drawn(lambda t: sapwood.evaluate(t.boost, t.X, t.y).plot()),
     SKLEARN, drawn(lambda t: metrics.PredictionErrorDisplay.from_estimator(t.peer_boost, t.codes, t.y))),
    ("plot importance", drawn(lambda t: sapwood.importance(t.boost).plot()),
     LIGHTGBM, drawn(lambda t: lightgbm.plot_importance(t.light))),
    ("plot dependence", drawn(lambda t: sapwood.partial_dependence(t.boost, t.tenth, "x0", GRID).plot()),
     SKLEARN, drawn(lambda t: peer_dependence(t, call=inspection.PartialDependenceDisplay.from_estimator))),
    ("plot SHAP", drawn(lambda t: sapwood.shap_values(t.boost, t.tenth[:1000]).plot()),
     "shap", drawn(lambda t: shap.plots.beeswarm(peer_explanation(t), show=False))),

    ("sapwood --help", lambda t: t.command("--help"), "import typer", lambda t: t.script("import typer")),
    ("sapwood fit, CSV", lambda t: t.command(f"fit table.csv {PLAIN}"), LIGHTGBM, lambda t: t.script(FIT, "table.csv")),
    ("sapwood fit, Parquet", lambda t: t.command(f"fit table.parquet {PLAIN}"),
     LIGHTGBM, lambda t: t.script(FIT, "table.parquet")),
    ("sapwood predict", lambda t: t.command("predict boost.sapwood table.csv -o out.csv"),
     LIGHTGBM, lambda t: t.script(WRITE, "table.csv", "lightgbm.txt")),
    ("sapwood evaluate", lambda t: t.command("evaluate boost.sapwood table.csv"),
     LIGHTGBM, lambda t: t.script(MEASURE, "table.csv", "lightgbm.txt")),
    ("sapwood show", lambda t: t.command("show boost.sapwood"), LIGHTGBM, lambda t: t.script(SHOW, "lightgbm.txt")),
    ("sapwood explain", lambda t: t.command("explain boost.sapwood table.csv"), "", None),
    ("sapwood export", lambda t: t.command("export boost.sapwood -o out.onnx"), "", None),
    ("sapwood compare", lambda t: t.command("compare table.csv -t y -m tree"), "", None),
    ("sapwood tune", lambda t: t.command("tune table.csv -t y -m tree --grid max_depth=4,8"), "", None),
]
# fmt: on
