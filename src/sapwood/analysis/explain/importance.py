"""How much each column matters to a model, by five measures."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.inputs import choose_rows, ensemble_of, read_offset, read_rows, rows_text, used_columns
from sapwood.analysis.explain.permutation import Rises, Sample, Shuffling, by_rows, by_trees
from sapwood.analysis.explain.shap import ShapValues, shap_of
from sapwood.analysis.result import Result
from sapwood.data.fingerprint import recognise
from sapwood.data.target import as_weights
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.forest import Forest
from sapwood.estimators.parameters import check, count, one_of

_TITLES = {
    "impurity": "Importance by impurity",
    "oob": "Importance by out-of-bag permutation",
    "permutation": "Importance by permutation",
    "conditional": "Importance by conditional permutation",
    "shap": "Importance by SHAP values",
}
_SEEN = "The model was fitted on {} these rows, so a column that it only overfits on also looks important."
_RECOGNISED = {"training": _SEEN.format("all"), "overlap": _SEEN.format("some or all of"), "new": ""}


@dataclass(repr=False, eq=False)
class Importance(Result):
    """``table`` is indexed by column, largest first: ``importance``, ``se``, and ``relative``, which is 1 at the top.

    Impurity adds ``percent``, the share of the total, and out-of-bag permutation adds ``scaled``.
    """

    _drawn_by = "importance_plots.draw_importance"

    table: pd.DataFrame
    method: str
    unit: str
    measure: str
    basis: str

    @property
    def title(self) -> str:
        return _TITLES[self.method]

    @property
    def notes(self) -> list[str]:
        return [f"Importance is the {self.measure}. {self.basis}".strip()]

    def shown_tables(self) -> list[pd.DataFrame]:
        """A column that does nothing shows as 0, and not as 6.465e-08."""
        return [self.table.apply(lambda x: x.round(4 - int(np.log10(np.nan_to_num(x.abs().max()) or 1) // 1)))]


def importance(
    model: Estimator,
    X: Any = None,
    y: Any = None,
    method: str = "impurity",
    *,
    metric: Any = None,
    sample_weight: Any = None,
    offset: Any = None,
    n_repeats: int = 5,
    max_rows: int | None = None,
    random_state: int = 0,
) -> Importance:
    """Rank a model's columns.

    Args:
        method: ``"impurity"`` sums the gains of a column's splits, and needs no rows. ``"permutation"`` is the
            rise in loss when the column is shuffled, and ``"conditional"`` shuffles it only among rows that are
            alike in the other columns. ``"oob"`` is R's measure for a forest, and needs its training rows.
            ``"shap"`` is the mean absolute SHAP value, and needs no ``y``.
        metric: A scikit-learn scorer's name, for the permutation and conditional methods.
        sample_weight, n_repeats: The rows' weights in the loss, and the shuffles of each column, for those two.
        offset: The rows' offsets, for those two and a boosted model that was fitted with them.
        max_rows: More rows than this are sampled.
    """
    ensemble_of(model)
    check("method", method, one_of(*_TITLES))
    check("n_repeats", n_repeats, count(1))
    check("random_state", random_state, count(0, 2**63 - 1))
    has_options = n_repeats != 5 or any(option is not None for option in (metric, sample_weight, offset))
    if has_options and method not in ("permutation", "conditional"):
        raise InputError(f"metric, sample_weight, offset and n_repeats have no effect with method={method!r}.")
    if method == "impurity":
        return _by_impurity(model)
    if X is None or (y is None and method != "shap"):
        raise InputError(f"method={method!r} needs the rows: pass X{'' if method == 'shap' else ' and y'}.")
    table = read_rows(model, X)
    weight = np.ones(table.n_rows) if sample_weight is None else as_weights(sample_weight, table.n_rows)
    if not weight.any():
        raise InputError("Every row's weight is zero.")
    rows = np.flatnonzero(weight)[choose_rows(int((weight > 0).sum()), max_rows, random_state)]
    if method == "shap":
        return by_shap(shap_of(model, table.take(rows)), table.n_rows)
    target, rng = model.encode_target(y, table.n_rows), np.random.default_rng(random_state)
    seen = recognise(model._fingerprint, table, target)
    forest = model if isinstance(model, Forest) and seen == "training" else None
    if method == "oob":
        if forest is None:
            raise InputError("method='oob' needs a forest and its training rows, in order. Use method='permutation'.")
        rises, se, loss = by_trees(forest, table, target, rows, rng)
        basis = f"Each tree is scored on its out-of-bag rows among {rows_text(rows.size, table.n_rows)}."
        scaled = np.divide(rises, se, out=np.zeros_like(se), where=se > 0)
        ranked = _ranked(model.schema_.names, rises, se, scaled=scaled)
        return Importance(
            ranked, method, f"Rise in {loss}", f"rise in a tree's {loss} when the column is shuffled", basis
        )
    positions = np.arange(table.n_rows) if forest else None
    sample = Sample(table, target, weight, read_offset(model, offset, table.n_rows), positions).take(rows)
    shuffling = Shuffling(n_repeats, rng, method == "conditional", metric)
    caveat = "Each is predicted by the trees that left it out." if forest else _RECOGNISED[seen]
    basis = f"Measured on {rows_text(rows.size, table.n_rows)}. {caveat}".strip()
    return by_shuffling(model, by_rows(model, sample, used_columns(model.ensemble_), shuffling), basis, method)


def by_shuffling(model: Estimator, found: Rises, basis: str, method: str = "permutation") -> Importance:
    measure = f"rise in {found.loss} when the column is shuffled{' among similar rows' * (method == 'conditional')}"
    return Importance(_ranked(model.schema_.names, *found[:2]), method, f"Rise in {found.loss}", measure, basis)


def by_shap(shap: ShapValues, n_given: int) -> Importance:
    """Return the importance in SHAP values that were computed for a sample of ``n_given`` rows."""
    sizes = pd.DataFrame(shap.sizes)
    ranked = _ranked(shap.schema.names, sizes.mean().to_numpy(), sizes.sem().to_numpy())
    measure = f"mean size of the column's part in the {shap.output}{', summed over classes' if shap.classes else ''}"
    return Importance(
        ranked, "shap", "Mean absolute SHAP value", measure, f"Measured on {rows_text(len(sizes), n_given)}."
    )


def _by_impurity(model: Estimator) -> Importance:
    ensemble = model.ensemble_
    gains, n_trees = ensemble.gain_by_column(), ensemble.trees.n_trees
    se = np.full(gains.size, np.nan)
    if isinstance(model, Forest) and n_trees > 1:  # only a forest's trees are independent draws
        squares = sum((ensemble.part(tree, tree + 1).gain_by_column() - gains) ** 2 for tree in range(n_trees))
        se = np.sqrt(squares / (n_trees * (n_trees - 1)))
    ranked = _ranked(model.schema_.names, gains, se, percent=100 * model.feature_importances_)
    measure = f"fall in impurity or loss at the column's splits{', per tree' if isinstance(model, Forest) else ''}"
    return Importance(
        ranked,
        "impurity",
        "Fall in impurity or loss",
        measure,
        "It comes from the training rows, and favours many-valued columns.",
    )


def _ranked(names: list[Any], values: np.ndarray, se: np.ndarray, **more: np.ndarray) -> pd.DataFrame:
    relative = values / values.max() if values.max() > 0 else np.zeros_like(values)
    table = pd.DataFrame({"importance": values, "se": se, "relative": relative, **more}, pd.Index(names, name="column"))
    return table.sort_values("importance", ascending=False, kind="stable")
