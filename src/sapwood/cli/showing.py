"""``show``: a saved model on the screen."""

from typing import Any

import numpy as np

from sapwood.analysis.explain.ranking import kept_ranking
from sapwood.analysis.result import figure
from sapwood.cli import screen
from sapwood.cli.outputs import check_outputs, save_plot
from sapwood.cli.verdict import say_error
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.notes import kept_comparison
from sapwood.estimators.storage import load
from sapwood.estimators.tree import Tree
from sapwood.views.results import printable

_MOST_COLUMNS = 10


def show(path: str, rules: bool, leaves: int | None, plot: str | None, as_json: bool) -> None:
    check_outputs({"--plot": plot}, [path])
    model = load(path)
    if not isinstance(model, Tree) and (rules or leaves or plot):
        raise InputError(f"--rules, --leaves and --plot need a single tree, and {path} holds a {type(model).__name__}.")
    model = model.prune(n_leaves=leaves) if leaves else model
    save_plot(lambda: model.plot(), plot)
    if as_json:
        screen.say_json(model_facts(model) | ({"rules": model.rules()} if isinstance(model, Tree) else {}))
        return
    screen.say(model.summary())
    if comparison := kept_comparison(model.notes_):
        screen.say()
        say_error(comparison)
    say_importance(model)
    if isinstance(model, Tree):
        screen.say()
        screen.say(_rule_lines(model) if rules else model.to_text())


def _rule_lines(tree: Tree) -> str:
    rules = tree.rules()
    shown = map(printable if hasattr(tree, "classes_") else figure, rules.prediction)
    rows = zip(shown, map("{:,}".format, rules.n), map(printable, rules.rule), strict=True)
    return "\n".join(screen.columns([("prediction", "rows", "rule"), *rows], ">><"))


def model_facts(model: Estimator) -> dict[str, Any]:
    """Return what ``--json`` says of any model."""
    ranking = kept_ranking(model)
    return {
        "estimator": type(model).__name__,
        "task": "classification" if hasattr(model, "classes_") else "regression",
        "target": model.target_name_,
        "classes": getattr(model, "classes_", None),
        "columns": {column.name: column.kind for column in model.schema_.columns},
        "parameters": model.get_params(),
        "trees": model.ensemble_.trees.n_trees,
        "leaves": model.ensemble_.trees.is_leaf.sum(),
        "importance": _importance(model),
        "ranking": ranking and ranking.table,
        "comparison": kept_comparison(model.notes_) or None,
    }


def _importance(model: Estimator) -> dict[str | int, float]:
    shares = model.feature_importances_
    return {model.schema_.names[j]: shares[j] for j in np.argsort(-shares, kind="stable")}


def say_importance(model: Estimator) -> None:
    """List the leading columns by the ranking that ``fit`` kept or, if there is none, by gain."""
    if ranking := kept_ranking(model):
        rises = ranking.table[["importance", "se"]] / (ranking.table["importance"].clip(lower=0).sum() or 1)
        top = [(name, share, f"± {se:.1%}") for name, share, se in rises.itertuples() if share >= 0.005]
        top = top if (rises["importance"] > 2 * rises["se"]).any() else []
        measure, remark = "the rise in loss when each is shuffled", ranking.basis
    else:
        top = [(name, share, "") for name, share in _importance(model).items() if share > 0]
        measure = "what the splits gain"
        remark = "Gain flatters many-valued columns. To check, run `sapwood explain` on new rows."
    screen.say()
    if not top:
        screen.say("No column stands out as useful.")
        return
    screen.say(f"Most important columns, by their share of {measure}", "bold")
    rows = [(printable(x), f"{share:.1%}", se, screen.bar(share / top[0][1])) for x, share, se in top[:_MOST_COLUMNS]]
    screen.say("\n".join(screen.columns(rows, "<>><")))
    screen.say(f"  {remark}", "dim")
