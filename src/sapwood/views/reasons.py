"""Each row's main reasons, as text."""

from typing import Any

import numpy as np

from sapwood.analysis.explain.inputs import ensemble_of
from sapwood.analysis.explain.shap import ShapValues, shap_of
from sapwood.estimators.base import Estimator
from sapwood.estimators.parameters import check, count
from sapwood.kernels.threads import spans
from sapwood.views.values import signed, value_text

_BATCH_CELLS = 1 << 22


def main_reasons(model: Estimator, X: Any, most: int = 3) -> list[str]:
    """Return for each row its largest SHAP values, as in ``"Price = 120 (-1.31); ShelveLoc = Good (+0.8)"``.

    They are on the scale of ``predict_raw``: for the second of two classes, or for the likeliest of more.
    """
    width = ensemble_of(model).n_outputs
    check("most", most, count(1))
    table = model.encode(X)
    texts: list[str] = []
    for span in spans(table.n_rows, max(1, _BATCH_CELLS // (table.n_columns * width))):
        texts += map("; ".join, reasons_in(shap_of(model, table.take(np.arange(*span))), most))
    return texts


def reasons_in(shap: ShapValues, most: int, outputs: np.ndarray | None = None) -> list[list[str]]:
    """Return each row's reasons, for its entry in ``outputs`` or else for its largest output."""
    if outputs is None:
        outputs = (shap.by_output.sum(axis=1) + shap.base).argmax(axis=1)
    values = shap.by_output[np.arange(shap.rows.n_rows), :, outputs]
    leading = np.argsort(-np.abs(values), axis=1, kind="stable")[:, :most]
    cells = {j: shap.rows.column(j) for j in np.unique(leading).tolist()}

    def reason(row: int, j: int) -> str:
        column, value = shap.schema.columns[j], float(values[row, j])
        return f"{column.name} = {value_text(column, float(cells[j][row]))} ({signed(value, 3)})"

    return [[reason(row, j) for j in columns if values[row, j]] for row, columns in enumerate(leading.tolist())]
