"""Each library at equal settings, in its fastest ordinary form.

A contestant takes a workload and a number of threads, fits, and returns a function from a table to predictions
(probabilities for classes). What a library needs done to the user's table is inside its time.
"""

import math

import numpy as np
import pandas as pd


def categories(X):
    return [name for name in X if X[name].dtype == "category"] if isinstance(X, pd.DataFrame) else []


def as_numbers(X, fill=False):
    if isinstance(X, pd.DataFrame):
        X = X.assign(**{name: X[name].cat.codes for name in categories(X)}).to_numpy(np.float32)
    return np.nan_to_num(X, nan=-9999) if fill and np.isnan(X.sum()) else X


def pick(module, stem, w):
    return getattr(module, stem + ("Classifier" if w.classes else "Regressor"))


def predictor(model, w, prepare=lambda X: X):
    method = model.predict_proba if w.classes else model.predict
    return lambda X: method(prepare(X))


def sapwood_boost(w, threads, **extra):
    import sapwood

    s = w.boost_settings
    model = pick(sapwood, "Boost", w)(s["trees"], learning_rate=s["rate"], max_leaf_nodes=s["leaves"], n_jobs=threads)
    model.set_params(min_samples_leaf=s["leaf"], subsample=s["rows"], max_features=s["columns"], **extra)
    return predictor(model.fit(w.X, w.y, w.weight), w)


def lightgbm(w, threads, **extra):
    import lightgbm

    s = w.boost_settings
    objective = {0: "l2", 2: "binary"}.get(w.classes, "multiclass")
    settings = {"objective": objective, "num_class": w.classes if w.classes > 2 else 1, "num_threads": threads}
    settings |= {"learning_rate": s["rate"], "num_leaves": s["leaves"], "min_data_in_leaf": s["leaf"], "verbose": -1}
    settings |= {"bagging_fraction": s["rows"], "bagging_freq": int(s["rows"] < 1), "feature_fraction": s["columns"]}
    model = lightgbm.train(settings | extra, lightgbm.Dataset(w.X, w.y, weight=w.weight), s["trees"])
    return lambda X: model.predict(X, num_threads=threads)


def lightgbm_quantized(w, threads):
    return lightgbm(w, threads, use_quantized_grad=True)


def xgboost(w, threads):
    import xgboost

    s = w.boost_settings
    objective = {0: "reg:squarederror", 2: "binary:logistic"}.get(w.classes, "multi:softprob")
    settings = {"objective": objective, "num_class": w.classes if w.classes > 2 else 0, "nthread": threads, "lambda": 0}
    settings |= {
        "eta": s["rate"],
        "max_leaves": s["leaves"],
        "max_depth": 0,
        "grow_policy": "lossguide",
        "max_bin": 255,
    }
    settings |= {
        "min_child_weight": 1 if w.classes else s["leaf"],
        "subsample": s["rows"],
        "colsample_bytree": s["columns"],
    }
    table = xgboost.QuantileDMatrix(w.X, w.y, weight=w.weight, max_bin=255, enable_categorical=True, nthread=threads)
    return xgboost.train(settings, table, s["trees"]).inplace_predict


def catboost(w, threads):
    """Symmetric trees, its fast kind, with the nearest power of two of leaves; categories as their codes."""
    import catboost

    s = w.boost_settings
    settings = {
        "iterations": s["trees"],
        "learning_rate": s["rate"],
        "depth": round(math.log2(s["leaves"])),
        "rsm": s["columns"],
    }
    settings |= {"bootstrap_type": "Bernoulli", "subsample": s["rows"]} if s["rows"] < 1 else {"bootstrap_type": "No"}
    settings |= {
        "border_count": 254,
        "boosting_type": "Plain",
        "leaf_estimation_iterations": 1,
        "thread_count": threads,
    }
    model = pick(catboost, "CatBoost", w)(verbose=0, allow_writing_files=False, **settings)
    return predictor(model.fit(as_numbers(w.X), w.y, sample_weight=w.weight), w, as_numbers)


def sklearn_boost(w, threads):
    from sklearn import ensemble

    s = w.boost_settings
    model = pick(ensemble, "HistGradientBoosting", w)(
        max_iter=s["trees"], learning_rate=s["rate"], early_stopping=False
    )
    model.set_params(max_leaf_nodes=s["leaves"], min_samples_leaf=s["leaf"], max_features=s["columns"])
    many = [name for name in categories(w.X) if len(w.X[name].cat.categories) > 255]  # more than it takes

    def prepare(X):
        return X.assign(**{name: X[name].cat.codes for name in many}) if many else X

    return predictor(model.fit(prepare(w.X), w.y, w.weight), w, prepare)


def onedal_boost(w, threads):
    """It grows level by level, so it gets the depth of a full tree with as many leaves. It takes no weights."""
    import daal4py

    s, X = w.boost_settings, as_numbers(w.X, fill=True)
    daal4py.daalinit(threads)
    kind = {"fptype": "float"} | ({"nClasses": w.classes} if w.classes else {})
    stem = "gbt_classification" if w.classes else "gbt_regression"
    settings = {
        "maxIterations": s["trees"],
        "shrinkage": s["rate"],
        "maxTreeDepth": round(math.log2(s["leaves"])),
        "maxBins": 255,
    }
    settings |= {"minObservationsInLeafNode": s["leaf"], "observationsPerTreeFraction": s["rows"], "lambda_": 0.0}
    settings |= {
        "featuresPerNode": int(s["columns"] * X.shape[1]) if s["columns"] < 1 else 0,
        "minBinSize": 1,
        "splitMethod": "inexact",
    }
    model = getattr(daal4py, f"{stem}_training")(**kind, **settings).compute(X, w.y.astype(np.float32)[:, None]).model
    kind |= {"resultsToEvaluate": "computeClassProbabilities"} if w.classes else {}

    def predict(X):
        result = getattr(daal4py, f"{stem}_prediction")(**kind).compute(as_numbers(X, fill=True), model)
        return result.probabilities if w.classes else result.prediction[:, 0]

    return predict


def ydf_fit(learner, w, threads, **settings):
    import ydf

    def columns(X):
        if not isinstance(X, pd.DataFrame):
            return {"x": X}
        return {name: X[name].cat.codes.to_numpy() if X[name].dtype == "category" else X[name].to_numpy() for name in X}

    ydf.verbose(0)
    task = ydf.Task.CLASSIFICATION if w.classes else ydf.Task.REGRESSION
    settings |= {"weights": "_w"} if w.weighted else {}
    settings |= {
        "features": [(name, ydf.Semantic.CATEGORICAL) for name in categories(w.X)],
        "include_all_columns": True,
    }
    learner = getattr(ydf, learner)(
        label="_y", task=task, num_threads=threads, discretize_numerical_columns=True, **settings
    )
    model = learner.train(columns(w.X) | {"_y": w.y} | ({"_w": w.weight} if w.weighted else {}))
    order = np.argsort([int(label) for label in model.label_classes()]) if w.classes > 2 else ...
    return lambda X: (
        model.predict(columns(X), num_threads=threads)[..., order]
        if w.classes > 2
        else model.predict(columns(X), num_threads=threads)
    )


def ydf_boost(w, threads):
    s = w.boost_settings
    settings = {"num_trees": s["trees"], "shrinkage": s["rate"], "min_examples": s["leaf"], "subsample": s["rows"]}
    settings |= {"growing_strategy": "BEST_FIRST_GLOBAL", "max_num_nodes": s["leaves"], "max_depth": -1}
    settings |= {"num_candidate_attributes_ratio": s["columns"], "validation_ratio": 0.0, "early_stopping": "NONE"}
    return ydf_fit("GradientBoostedTreesLearner", w, threads, **settings)


def forest(module, stem, w, threads, prepare):
    s = w.forest_settings
    model = pick(module, stem, w)(
        s["trees"], max_features=s["columns"], min_samples_leaf=s["leaf"], n_jobs=threads, random_state=0
    )
    return predictor(model.fit(prepare(w.X), w.y, w.weight), w, prepare)


def sapwood_forest(w, threads):
    import sapwood

    return forest(sapwood, "Forest", w, threads, lambda X: X)


def sklearn_forest(w, threads):
    from sklearn import ensemble

    return forest(ensemble, "RandomForest", w, threads, as_numbers)


def onedal_forest(w, threads):
    from sklearnex import ensemble

    return forest(ensemble, "RandomForest", w, threads, lambda X: as_numbers(X, fill=True))


def ydf_forest(w, threads):
    s = w.forest_settings
    settings = {
        "num_trees": s["trees"],
        "num_candidate_attributes": s["columns"],
        "min_examples": s["leaf"],
        "max_depth": -1,
    }
    return ydf_fit("RandomForestLearner", w, threads, winner_take_all=False, compute_oob_performances=False, **settings)


def sapwood_tree(w, threads):
    import sapwood

    return predictor(pick(sapwood, "Tree", w)(pruning=None, n_jobs=threads).fit(w.X, w.y, w.weight), w)


def sklearn_tree(w, threads):
    from sklearn import tree

    model = pick(tree, "DecisionTree", w)(min_samples_split=10, min_samples_leaf=5, random_state=0)
    return predictor(model.fit(as_numbers(w.X), w.y, w.weight), w, as_numbers)


FAMILIES = {  # sapwood, then the library whose test loss it is held to, then the rest
    "boost": [sapwood_boost, lightgbm, lightgbm_quantized, xgboost, catboost, sklearn_boost, onedal_boost, ydf_boost],
    "forest": [sapwood_forest, sklearn_forest, onedal_forest, ydf_forest],
    "tree": [sapwood_tree, sklearn_tree],
}
