"""Each column's part in each row's prediction."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.grids import decoded
from sapwood.analysis.explain.inputs import ensemble_of, output_classes, output_name, read_rows, require_room
from sapwood.analysis.explain.treeshap import tree_shap
from sapwood.analysis.result import Result
from sapwood.data.schema import Schema
from sapwood.data.table import Table
from sapwood.estimators.base import Estimator


@dataclass(repr=False, eq=False)
class ShapValues(Result):
    """``values.sum(axis=1) + base_values`` is ``predict_raw``.

    ``table`` has the values with the columns' names; with over two classes it has a line for each row and class.
    ``plot()`` draws a summary and ``plot(row=3)`` one row's waterfall. Both take ``label``, a class.

    Attributes:
        by_output: The values by rows, columns and outputs, even where there is one output.
        base: Each output's mean over the training rows.
    """

    _drawn_by = "shap_plots.draw_shap"

    by_output: np.ndarray
    base: np.ndarray
    rows: Table
    schema: Schema
    classes: list[Any]
    output: str

    @property
    def values(self) -> np.ndarray:
        """By rows and columns, and by classes too if there are over two."""
        return self.by_output if self.classes else self.by_output[..., 0]

    @property
    def base_values(self) -> np.ndarray:
        """The base value for each row, and for each class too if there are over two."""
        return np.full((self.rows.n_rows, *self.values.shape[2:]), self.base)

    @property
    def sizes(self) -> np.ndarray:
        """The absolute values by rows and columns, summed over the classes."""
        return np.abs(self.by_output).sum(axis=2)

    @cached_property
    def table(self) -> pd.DataFrame:
        index = pd.RangeIndex(self.rows.n_rows, name="row")
        if self.classes:
            index = pd.MultiIndex.from_product([index, self.classes], names=["row", "class"])
        return pd.DataFrame(self.by_output.swapaxes(1, 2).reshape(len(index), -1), index, self.schema.names)

    @property
    def title(self) -> str:
        return f"SHAP values of {self.rows.n_rows:,} rows"

    @property
    def notes(self) -> list[str]:
        base = "its class's base value" if self.classes else f"the base value, {self.base[0]:.6g},"
        return [f"The values on a line and {base} add up to the {self.output}."]

    def to_shap(self) -> Any:
        """Return a ``shap.Explanation``, for the plots of the shap package. Levels are shown by name."""
        import shap

        data = np.column_stack([self.rows.column(j) for j in range(self.rows.n_columns)])
        shown = [decoded(column, x).to_numpy(object) for column, x in zip(self.schema.columns, data.T, strict=True)]
        return shap.Explanation(
            self.values,
            self.base_values,
            data,
            np.column_stack(shown),
            feature_names=list(map(str, self.schema.names)),
            output_names=list(map(str, self.classes)) or None,
        )


def shap_values(model: Estimator, X: Any) -> ShapValues:
    """Split each row's raw prediction among the columns, by exact Shapley values.

    A column that is left out is averaged over the training rows that reached each of its splits.
    """
    ensemble_of(model)
    return shap_of(model, read_rows(model, X))


def shap_of(model: Estimator, table: Table) -> ShapValues:
    """As ``shap_values``, for rows that are encoded already."""
    ensemble = model.ensemble_
    require_room(table.n_rows * table.n_columns * ensemble.n_outputs, "The SHAP values")
    values, base = tree_shap(ensemble, table, model._threads)
    return ShapValues(values, base, table, ensemble.schema, output_classes(model), output_name(model))
