"""Saved files must open and answer the same in every later release. Never write a ``format_*/`` folder again.

``rows.parquet`` holds the made-up rows that the models were fitted on, and ``answers.npz`` what ``answers`` gave.
"""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from families import FAMILIES, TASKS, close
from model_file.mutations import SAVED

import sapwood


def answers(model, rows, task):
    new = rows[:30].copy()
    new.loc[20:, ["shop", "size", "when", "grade"]] = "unseen", np.nan, pd.NaT, None
    found = {
        "raw": model.predict_raw(new),
        "importances": model.feature_importances_,
        "recognised": np.array(model.recognise(rows, rows[task]) == "training"),
    }
    optional = {
        "predict_proba": lambda: model.predict_proba(new),
        "predict_interval": lambda: model.predict_interval(new),
        "predict_quantiles": lambda: model.predict_quantiles(new, [0.2, 0.7]),
        "left_out": lambda: model.left_out(0, 2),
        "prune": lambda: model.prune(n_leaves=3).predict_raw(new),
        "truncate": lambda: model.truncate(2).predict_raw(new),
        "path_": lambda: model.path_.to_numpy(),
        "history_": lambda: model.history_.to_numpy(),
        "classes_": lambda: np.searchsorted(["low", "mid", "top"], model.predict(new).astype(str)),
    }
    return found | {name: call() for name, call in optional.items() if hasattr(model, name)}


@pytest.mark.parametrize(("number", "family", "task"), [*product([1], FAMILIES, TASKS), (2, "forest", "number")])
def test_a_saved_model_answers_as_it_did(number, family, task):
    folder = SAVED.with_name(f"format_{number}")
    model = sapwood.load(folder / f"{family}-{task}.sapwood")
    found = answers(model, pd.read_parquet(SAVED / "rows.parquet"), task)
    with np.load(folder / "answers.npz") as expected:
        names = [name for name in expected if name.startswith(f"{family}-{task}-")]
        assert len(names) > 3
        for name in names:
            close(found[name.rsplit("-", 1)[1]], expected[name], 1e-12)
    assert model.target_name_ == task
    assert len(model.nodes()) > 3 and task in model.summary()
