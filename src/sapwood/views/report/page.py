"""Filling the templates, which escape everything that is not a plot."""

from functools import cache, partial
from typing import Any

import jinja2
import numpy as np

import sapwood
from sapwood.analysis.explain.inputs import rows_text
from sapwood.analysis.findings import Findings
from sapwood.analysis.result import figure
from sapwood.estimators.base import Estimator
from sapwood.estimators.notes import kept_comparison
from sapwood.estimators.tree import Tree
from sapwood.views.importance_plots import ranking_height
from sapwood.views.report import words
from sapwood.views.report.figures import as_svg, draw_calibration, draw_roc
from sapwood.views.results import printable
from sapwood.views.summary import headline, size_text

_RANKED, _CARD_LEAVES = 12, 32


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("sapwood.views.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if hasattr(value, "__html__") else printable(value),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["figure"] = _rounded
    templates.filters["count"] = "{:,}".format
    return templates


def _rounded(number: float | None, digits: int | None = None) -> str:
    if number is None or number != number:
        return ""
    return figure(float(f"{number:.{digits}g}") if digits else number)


def write_page(found: Findings) -> str:
    model = found.model
    page = _templates().get_template("page.html")
    return page.render(
        found=found,
        words=words,
        title=headline(model),
        size=size_text(model),
        is_tree=isinstance(model, Tree),
        is_number=found.problem.classes is None,
        comparison=kept_comparison(model.notes_),
        error_text=partial(words.error_text, found),
        rows_text=rows_text,
        plots=_plots(found),
        version=sapwood.__version__,
    )


def model_card(model: Estimator) -> str:
    """Return a fitted model for a notebook: its summary, its leading columns and, for a small tree, its branches."""
    shares = model.feature_importances_
    leading = [(model.schema_.names[j], shares[j]) for j in np.argsort(-shares, kind="stable")[:8] if shares[j] > 0]
    branches = words.tree_branches(model) if isinstance(model, Tree) and model.n_leaves_ <= _CARD_LEAVES else []
    card = _templates().get_template("card.html")
    return card.render(lines=model.summary().splitlines(), leading=leading, branches=branches)


def _plots(found: Findings) -> dict[str, Any]:
    evaluation, evidence, classes = found.evaluation, found.evidence, found.problem.classes
    ranked = ranking_height(min(_RANKED, found.table.n_columns))
    span = max((np.ptp(effect.effects, axis=0).max() for effect in found.effects), default=0)
    plots: dict[str, Any] = {
        "importances": [as_svg(partial(each.plot, top=_RANKED), each.title, ranked) for each in found.importances],
        "shap": as_svg(partial(found.shap.plot, top=_RANKED), found.shap.title, ranked),
        "effects": [as_svg(partial(effect.plot, least_span=span / 3), effect.title, 3.0) for effect in found.effects],
    }
    if evaluation.curve is not None and len(evaluation.curve) > 1:
        plots["curve"] = as_svg(partial(evaluation.plot, kind="curve"), "Loss by the model's size")
    if classes is None:
        plots["predictions"] = as_svg(evaluation.plot, "Predicted against observed", 3.8)
    else:
        if evaluation.confusion is not None:
            side = 3.8 if classes.size <= 8 else 5.2
            plots["confusion"] = as_svg(evaluation.plot, "Confusion table", side, max(side, 4.4))
        if np.ptp(evidence.rows.y):
            plots["roc"] = as_svg(partial(draw_roc, evidence, found.focus), "ROC curve", 3.6)
            plots["calibration"] = as_svg(partial(draw_calibration, evidence, found.focus), "Calibration", 3.6)
    if (joint := found.joint_effect) and (pairs := found.interactions):
        height = ranking_height(min(10, len(pairs.table)))
        plots["pairs"] = as_svg(partial(pairs.plot, top=10, by="strength"), pairs.title, height)
        plots["joint"] = as_svg(joint.plot, joint.title, 3.6)
    return plots
