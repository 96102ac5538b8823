"""What every explanation starts from: the rows, other values for some columns, and the name of the output."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from sapwood.data.table import Table
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator
from sapwood.estimators.boost import Boost
from sapwood.estimators.boost_fitting import as_offset
from sapwood.estimators.parameters import NONE, check, count
from sapwood.model.ensemble import Ensemble

MAX_CELLS = 500_000_000  # of one result: 4 GB


class Overwrite(NamedTuple):
    """Other values for some columns, as the splits on them see those values."""

    slot: np.ndarray  # each feature's row of `values`, or -1
    values: np.ndarray


def overwrite(model: Ensemble, columns: Mapping[int, np.ndarray]) -> Overwrite:
    """Return the features of these columns, whose values are all of one length."""
    source, given = model.features.source, list(columns.values())
    places = np.full(len(model.schema.columns), -1)
    places[list(columns)] = np.arange(len(given))
    place = places[source]
    features = np.flatnonzero(place >= 0)
    values = np.array([given[at] for at in place[features]], np.float64)
    for feature, row in zip(features.tolist(), values, strict=True):
        if (numbers := model.features.lookup(feature)).size:
            known = row >= 0
            row[known] = numbers[row[known].astype(np.intp)]
    return Overwrite(np.where(place >= 0, np.cumsum(place >= 0) - 1, -1), values)


def ensemble_of(model: Any) -> Ensemble:
    if not isinstance(model, Estimator):
        raise InputError(
            f"model must be one of sapwood's trees, forests or boosted models, not {type(model).__name__}."
        )
    return model._model


def read_rows(model: Estimator, X: Any) -> Table:
    table = model.encode(X)
    if not table.n_rows:
        raise InputError("The table has no rows.")
    return table


def read_offset(model: Any, offset: Any, n_rows: int) -> np.ndarray | None:
    if offset is None and getattr(model, "has_offset_", False):
        raise InputError("This model was fitted with an offset. Give offset= for these rows too, or offset=0 for none.")
    if offset is None:
        return None
    if not isinstance(model, Boost):
        raise InputError(f"offset is for boosted models, not a {type(model).__name__}.")
    return as_offset(offset, n_rows, model._model.n_outputs)


def choose_rows(n_rows: int, most: int | None, seed: int = 0) -> np.ndarray:
    """Return all positions or, if there are over ``most``, so many at random, in their order."""
    check("max_rows", most, count(1) | NONE)
    if most is None or n_rows <= most:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(seed).choice(n_rows, most, replace=False))


def used_columns(model: Ensemble) -> np.ndarray:
    return np.unique(model.features.source[model.used])


def require_room(cells: int, what: str) -> None:
    if cells > MAX_CELLS:
        raise InputError(f"{what} would be {cells:,} numbers, and the limit is {MAX_CELLS:,}. Pass fewer rows.")


def output_classes(model: Estimator) -> list[Any]:
    """Return the class of each output where there are several, and otherwise nothing."""
    return model.classes_.tolist() if model.ensemble_.n_outputs > 1 else []


def output_of(classes: list[Any], label: Any) -> int:
    """Return the output that belongs to one of ``output_classes``."""
    if label not in classes:
        cause = "it is not one of the classes" if classes else "the model has a single output"
        raise InputError(f"label cannot be {label!r}: {cause}.")
    return classes.index(label)


def output_name(model: Estimator, raw: bool = True, of_class: int = -1) -> str:
    """Say what the model's output measures, before the link or after it. ``of_class`` is one of two."""
    link, target = model.ensemble_.link, model.target_name_
    if link in ("identity", "log"):
        name = f"predicted {target}" if target else "prediction"
        return f"log of {name}" if raw and link == "log" else name
    if model.ensemble_.n_outputs > 1:
        return "class score" if raw and link == "logit" else "class probability"
    event = f"{target} = {model.classes_[of_class]}" if target else f"class {model.classes_[of_class]}"
    return f"{'log odds' if raw and link == 'logit' else 'probability'} of {event}"


def rows_text(used: int, given: int) -> str:
    return f"{given:,} rows" if used == given else f"{used:,} rows drawn at random from {given:,}"
