"""Which pairs of columns act together, by Friedman and Popescu's H."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from sapwood.analysis.explain.inputs import (
    choose_rows,
    ensemble_of,
    output_name,
    overwrite,
    read_rows,
    rows_text,
    used_columns,
)
from sapwood.analysis.explain.sweep import mean_predictions
from sapwood.analysis.result import Result
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.kernels.threads import thread_map

_LEADING_COLUMNS, _MAX_COLUMNS = 15, 200
_ROUNDING = 1e-13


@dataclass(repr=False, eq=False)
class Interactions(Result):
    """``table`` has a row for each pair: ``first``, ``second``, ``h`` and ``strength``."""

    _drawn_by = "importance_plots.draw_interactions"

    table: pd.DataFrame
    output: str
    basis: str

    @property
    def title(self) -> str:
        return "Interactions by Friedman's H"

    @property
    def notes(self) -> list[str]:
        return [
            "h squared is the share of a pair's joint effect that its two separate effects do not explain. It can be "
            f"large for a pair that hardly matters, so strength gives the size of that part, in {self.output}.",
            self.basis,
        ]


def interactions(model: Estimator, X: Any, columns: Any = None, *, max_rows: int | None = 1000) -> Interactions:
    """Rank pairs of columns by how far their joint partial dependence is from the sum of their own.

    Args:
        columns: Those whose pairs are measured. By default the 15 that the model leans on most.
        max_rows: More rows than this are sampled.
    """
    ensemble = ensemble_of(model)
    given = read_rows(model, X)
    table = given.take(choose_rows(given.n_rows, max_rows))
    used = used_columns(ensemble)
    if columns is None:
        chosen = sorted(used[np.argsort(-ensemble.gain_by_column()[used], kind="stable")[:_LEADING_COLUMNS]].tolist())
    else:
        chosen = sorted(ensemble.schema.select(columns, "columns"))
        if not 2 <= len(chosen) <= _MAX_COLUMNS:
            raise InputError(f"columns must name 2 to {_MAX_COLUMNS} columns, not {len(chosen):,}.")

    def effect(together: tuple[int, ...]) -> np.ndarray:
        """The centred partial dependence at each row's own values."""
        means = mean_predictions(ensemble, table, overwrite(ensemble, {j: table.column(j) for j in together}), 1)
        centred = means - means.mean(axis=0)
        return centred * (np.abs(centred).max() > _ROUNDING * np.abs(means).max())

    own = dict(zip(chosen, thread_map(effect, combinations(chosen, 1), model._threads), strict=True))

    def measure(pair: tuple[int, int]) -> tuple[Any, ...]:
        joint = effect(pair)
        whole, unexplained = np.linalg.norm(joint), np.linalg.norm(joint - own[pair[0]] - own[pair[1]])
        names = (ensemble.schema.names[j] for j in pair)
        return *names, unexplained / whole if whole else 0.0, unexplained / np.sqrt(table.n_rows)

    found = thread_map(measure, combinations(chosen, 2), model._threads)
    ranked = pd.DataFrame(sorted(found, key=lambda pair: -pair[2]), columns=["first", "second", "h", "strength"])
    basis = f"Measured on {rows_text(table.n_rows, given.n_rows)}"
    if len(chosen) < used.size:
        basis += f", for {len(chosen)} of the {used.size:,} columns that the model uses"
    return Interactions(ranked, output_name(model), f"{basis}.")
