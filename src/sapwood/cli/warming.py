"""``warmup``: compile the kernels now, by using each of them on a tiny table."""

import tempfile
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import sapwood
from sapwood.cli import screen
from sapwood.cli.progress import working
from sapwood.cli.settings import make_models
from sapwood.estimators.forest import Forest
from sapwood.kernels.progress import report_progress, watching

_ROWS = 120


def warmup() -> None:
    """A kernel is compiled for each family, for numbers or many classes, and for tables with or without levels."""
    rng = np.random.default_rng(0)
    numbers = pd.DataFrame(rng.random((_ROWS, 2)), columns=["a", "b"])
    tables = numbers, numbers.astype(np.float32).assign(c=rng.choice([*"xyz"], _ROWS), d=numbers.a > 0.5)
    signal = numbers.a + numbers.b
    targets = signal, signal > 1, (2 * signal).astype(int)
    cases = list(product(("tree", "forest", "boost"), targets, tables))
    with working("Compiling"), tempfile.TemporaryDirectory(prefix="sapwood-") as folder:
        for done, (family, y, X) in enumerate(cases):
            report_progress("Compiling", done, len(cases))
            with watching(lambda *_: None):
                model = make_models([family], y is not signal, {})[family].fit(X, y)
                model.save(path := Path(folder, "model"))
                _use(sapwood.load(path), X, y)
        sapwood.BoostRegressor(1).fit(np.eye(_ROWS), signal)  # dummies
    screen.say("Every kernel is compiled. Later runs start at once.")


def _use(model: Any, X: pd.DataFrame, y: pd.Series) -> None:
    model.predict(X[:1])
    model.predict(X)
    model.predict(pd.concat([X] * 20))
    model.nodes()
    sapwood.evaluate(model, X.assign(a=X.b), y)
    sapwood.shap_values(model, X[:10])
    sapwood.importance(model, X, y, "permutation", n_repeats=1)
    sapwood.partial_dependence(model, X, "a")
    if isinstance(model, Forest):
        model.proximity(X)
    if hasattr(model, "predict_interval"):
        model.predict_interval(X)
    if hasattr(model, "predict_quantiles"):
        model.predict_quantiles(X, 0.5)
