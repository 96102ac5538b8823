"""The report's sentences and tables. All of it is plain text, which the template escapes."""

from typing import Any

import numpy as np

from sapwood.analysis.evidence import Score
from sapwood.analysis.explain.inputs import choose_rows
from sapwood.analysis.findings import Findings
from sapwood.analysis.result import figure
from sapwood.data.column import Column
from sapwood.data.frames import is_pandas
from sapwood.estimators.notes import kept_comparison
from sapwood.estimators.tree import Tree
from sapwood.views.conditions import children
from sapwood.views.outline import Outline
from sapwood.views.reasons import reasons_in
from sapwood.views.style import shorten
from sapwood.views.values import listing, value_text

LISTED_COLUMNS, DESCRIBED_ROWS = 40, 100_000
_USEFUL_AUC = 0.65
_MEASURES = {"rmse": "RMSE", "mse": "mean squared error", "mae": "mean absolute error", "r2": "R²", "auc": "AUC"}
_KINDS = {"boolean": "true or false", "datetime": "date", "ordered": "ordered category", "ignored": "left out"}


def error_text(found: Findings, error: float, digits: int = 3) -> str:
    if error != error:
        return "unknown"
    if found.problem.classes is not None:
        return f"{error:.{1 + (error < 0.01)}%}"
    return figure(float(f"{error:.{digits}g}"), digits)


def verdict(found: Findings) -> list[str]:
    """Return the expected error, and then how it stands to the baselines."""
    if (score := found.scores.get("model")) is None:
        return ["There are too few rows to hold any out, so the model's error on new rows is unknown."]
    error, is_number = error_text(found, score.error), found.problem.classes is None
    lines = [f"On new rows, expect it to {f'be off by about {error}' if is_number else f'get {error} wrong'}."]
    if not is_number and score.error == 0:
        lines = ["It got none of the held-out rows wrong."]
    constant_does = f"Always guessing {_guess(found)}" if found.problem.offset is None else "The offset alone"
    for name, subject in (("constant", constant_does), ("linear", "A linear model")):
        if other := found.scores.get(name):
            does = "is off by {}" if is_number else "gets {} wrong"
            lines.append(f"{subject} {does.format(error_text(found, other.error))}, {_standing(score, other)}.")
    constant = found.scores.get("constant")
    if constant and is_number and score.error >= constant.error:
        lines.append("The model has found no pattern that holds on new rows, so what follows may be noise.")
    elif constant and not is_number and score.error + score.se >= constant.error:
        auc = found.evaluation.table["value"].get("auc", np.nan)
        if auc >= _USEFUL_AUC:
            lines.append(f"This model's probabilities still rank the rows (AUC {auc:.2f}): use those, not its classes.")
    return lines


def _guess(found: Findings) -> str:
    """Name the constant. A comparison by an absolute or pinball loss stores a quantile's error, not the mean's."""
    metric = kept_comparison(found.model.notes_).get("metric", "")
    if found.problem.classes is not None:
        return "the commonest class"
    return "one number" if "absolute" in metric or "pinball" in metric else "the average"


def _standing(score: Score, other: Score) -> str:
    gap, noise = other.error - score.error, np.nansum([score.se**2, other.se**2]) ** 0.5
    if not abs(gap) > noise:
        return "which is about the same"
    if gap < 0:
        return "which is better than this model"
    share = gap / other.error
    return f"so this model's error is {share:.{1 if share < 0.01 or 0.99 < share < 1 else 0}%} lower"


def leading_columns(found: Findings) -> list[Any]:
    """Return the few columns that stand out from the rest, and from their own noise."""
    top = found.importances[0].table.head(5)
    return top.index[(top["relative"] >= 0.05) & ~(top["importance"] < 2 * top["se"])].tolist()


def column_rows(found: Findings) -> list[tuple[Any, str, str, str]]:
    """Return the name, the kind, the missing share and the values of each column, or of the leading ones of many."""
    columns = found.model.schema_.columns
    table = found.table.take(choose_rows(found.table.n_rows, DESCRIBED_ROWS))
    listed = sorted(list(dict.fromkeys([*found.ranking, *range(len(columns))]))[:LISTED_COLUMNS])
    return [
        (columns[j].name, _KINDS.get(columns[j].kind, columns[j].kind), *_describe(columns[j], table.column(j)))
        for j in listed
    ]


def _describe(column: Column, values: np.ndarray) -> tuple[str, str]:
    if column.kind == "ignored":
        return "", "text that differs on nearly every row"
    present = values[values == values].astype(float)
    gaps = 1 - present.size / values.size
    missing = "" if not gaps else "<0.1%" if gaps < 0.001 else f"{gaps:.1%}"
    if not present.size:
        return missing, "none"
    if column.kind != "category":
        return missing, " to ".join(value_text(column, end) for end in np.unique([present.min(), present.max()]))
    levels, counts = np.unique(present.astype(np.intp), return_counts=True)
    return missing, listing([shorten(column.levels[k], 24) for k in levels[np.argsort(-counts, kind="stable")]], 3)


def target_text(found: Findings) -> str:
    y, classes = found.problem.y, found.problem.classes
    if classes is None:
        return f"a number from {figure(y.min())} to {figure(y.max())}, with mean {figure(y.mean())}"
    shares = np.bincount(y.astype(np.intp), minlength=classes.size) / y.size
    named = [f"{classes[k]} ({shares[k]:.1%})" for k in np.argsort(-shares, kind="stable")]
    return f"one of {classes.size:,} classes: {listing(named, 5)}"


def tree_branches(tree: Tree) -> list[dict[str, Any]]:
    """Return a tree as nested branches, each with its ``condition``, and ``children`` or a ``prediction``."""
    outline = Outline(tree)

    def branch(node: int, condition: str) -> dict[str, Any]:
        if not outline.is_leaf[node]:
            below = [branch(child, side.text(most=5)) for child, side in children(outline.model, node)]
            return {"condition": condition, "children": below}
        value, share = outline.predictions[node], f"{outline.weight[node] / outline.weight[0]:.0%} of rows"
        if outline.classes is None:
            return {"condition": condition, "prediction": figure(value, 3), "remark": share}
        purity = f"{outline.values[node].max():.0%} pure"
        return {"condition": condition, "prediction": value, "remark": f"{share}, {purity}"}

    root = branch(0, "every row")
    return root.get("children", [root])


def worst_rows(found: Findings) -> list[dict[str, Any]]:
    (places, shap), evidence, X = found.worst, found.evidence, found.problem.X
    positions, point, classes = evidence.positions[places], evidence.predicted.point[0, places], found.problem.classes
    if classes is None:
        observed, predicted = [*map(figure, evidence.rows.y[places])], [*map(figure, point)]
    else:
        sureness = np.asarray(evidence.predicted.proba)[0, places].max(axis=1)
        observed = evidence.rows.labels[places].tolist()
        predicted = [f"{classes[int(k)]} ({share:.0%})" for k, share in zip(point, sureness, strict=True)]
    reasons = reasons_in(shap, 3, point.astype(np.intp) if shap.classes else None)
    cells = zip(X.index[positions] if is_pandas(X) else positions, observed, predicted, reasons, strict=True)
    return [dict(zip(("row", "observed", "predicted", "reasons"), row, strict=True)) for row in cells]


def measure_name(name: str) -> str:
    """Return a row's name in an evaluation's table as words."""
    return " ".join(_MEASURES.get(word, word) for word in name.split("_"))


def commonest_mistakes(found: Findings) -> list[str]:
    if not found.shap.classes:
        return []
    rows = found.evaluation.predictions
    pairs = rows[rows["observed"] != rows["predicted"]].value_counts().head(5).reset_index()
    return [f"{observed} taken for {predicted} ({count:,})" for observed, predicted, count in pairs.to_numpy(object)]
