"""``compare`` and ``tune``: choosing among families, and among one family's parameters."""

from dataclasses import asdict
from typing import Any

import sapwood
from sapwood.cli import screen
from sapwood.cli.fitting import run_comparison
from sapwood.cli.job import Job, read_job
from sapwood.cli.options import Learning, Reading, Splitting
from sapwood.cli.outputs import check_outputs, save_model, save_plot
from sapwood.cli.progress import working
from sapwood.cli.settings import FAMILIES, parse_list, split_pairs
from sapwood.cli.verdict import say_comparison, say_error
from sapwood.data.files import match_name
from sapwood.errors import InputError

_GRIDS: dict[str, dict[str, list[Any]]] = {
    "tree": {"min_samples_leaf": [1, 2, 5, 10, 20], "max_depth": [3, 6, None]},
    "bagging": {"min_samples_leaf": [1, 2, 5, 10, 20]},
    "forest": {"max_features": [0.2, 0.4, 0.7, 1.0], "min_samples_leaf": [1, 3, 10]},
    "boost": {"max_leaf_nodes": [2, 4, 8, 31], "learning_rate": [0.03, 0.1], "n_estimators": [30, 100, 300, 1000]},
}


def compare(
    learning: Learning,
    reading: Reading,
    names: list[str] | None,
    splitting: Splitting,
    out: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    check_outputs({"--out": out, "--plot": plot}, [learning.table, learning.test])
    asked = ",".join(names).replace("boosting", "boost").split(",") if names else []
    families = [match_name(name, list(FAMILIES), "model") for name in asked]
    job = read_job(learning, reading)
    models = job.models(families)
    with working("Comparing models"):
        result = run_comparison(job, models, **_splits(splitting))
        summary = result.summary()
    _keep(result, job, reading, out, plot)
    if as_json:
        screen.say_json(summary)
        return
    screen.say()
    say_comparison(summary)
    screen.say()
    screen.say(f"The best tree model: {summary['best']}", "bold")
    say_error(summary)


def tune(
    learning: Learning,
    reading: Reading,
    family: str,
    pairs: list[str] | None,
    rule: str,
    splitting: Splitting,
    out: str | None,
    plot: str | None,
    as_json: bool,
) -> None:
    check_outputs({"--out": out, "--plot": plot}, [learning.table, learning.test])
    grid = {name: parse_list(text) for name, text in split_pairs(pairs, "--grid").items()}
    job = read_job(learning, reading)
    for name in grid.keys() & job.settings.keys():
        raise InputError(f"{name} is fixed, so it cannot be in --grid too.")
    grid = grid or {name: values for name, values in _GRIDS[family].items() if name not in job.settings}
    model = job.models([family])[family]
    with working("Trying settings"):
        result = sapwood.tune(model, job.placed, job.y, grid, rule, **job.holding_out, **_splits(splitting))
        error = {"loss": result.loss_, "se": result.se_, "constant_loss": result.constant_loss_}
    _keep(result, job, reading, out, plot)
    if as_json:
        facts = {"title": result.title, "cells": result.table, "best": result.best_params_}
        screen.say_json(facts | error | {"notes": result.notes})
    else:
        screen.say()
        screen.say(result)


def _splits(splitting: Splitting) -> dict[str, Any]:
    size = splitting.test_size
    return asdict(splitting) | {"test_size": int(size) if size and size.is_integer() else size}  # or a count of rows


def _keep(result: Any, job: Job, reading: Reading, out: str | None, plot: str | None) -> None:
    if out:
        with working("Fitting the best on all rows"):
            save_model(result.best_, out, reading, job.offset_source)
        screen.note(f"Saved the model as {out}.")
    save_plot(result.plot, plot)
