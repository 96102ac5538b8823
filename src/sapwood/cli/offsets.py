"""``--offset`` and ``--exposure``: what each row adds to a boosted model's raw prediction."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sapwood.cli import screen
from sapwood.errors import InputError
from sapwood.estimators.boost import Boost


class Offset(NamedTuple):
    option: str  # --offset, or --exposure for a column whose log is the offset
    source: str | float  # a column, or one number for every row

    @property
    def columns(self) -> list[str]:
        return [self.source] if isinstance(self.source, str) else []

    def of(self, table: pd.DataFrame) -> np.ndarray:
        """Return the offsets of a table's rows."""
        column = table[self.source] if self.columns else pd.Series(self.source, table.index)
        if column.dtype.kind in "mM":  # whose unit would depend on the file
            raise InputError(f"{self.option} needs numbers, but {self.source!r} holds times. Give them in days, say.")
        values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
        is_logged = self.option == "--exposure"
        wrong = ~np.isfinite(values) | (is_logged & (values <= 0))
        if wrong.any():
            at, needed = wrong.argmax(), "numbers above 0" if is_logged else "finite numbers"
            where = f"row {column.index[at] + 1} of {self.source!r}" if self.columns else "it"
            found = "missing" if pd.isna(cell := column.iloc[at]) else cell
            raise InputError(f"{self.option} needs {needed}, but {where} is {found}.")
        return np.log(values) if is_logged else values


def given_offset(options: Any) -> Offset | None:
    if options.offset is not None and options.exposure is not None:
        raise InputError("Give --offset or --exposure, not both.")
    if options.exposure is not None:
        return Offset("--exposure", options.exposure)
    return None if options.offset is None else Offset("--offset", options.offset)


def keep_offset(model: Any, offset: Offset | None) -> None:
    """Put the column's name in the model's notes, so that later commands read it unasked."""
    if offset:
        model.notes_[offset.option.lstrip("-")] = offset.source


def offset_for(model: Any, options: Any, is_needed: bool) -> Offset | None:
    """Return the offset that the options give to a saved model, or else the one that it was fitted with."""
    if given := given_offset(options):
        if not isinstance(model, Boost):
            raise InputError(f"{given.option} is for boosted models, not a {type(model).__name__}.")
        with suppress(ValueError):
            return given._replace(source=float(given.source))
        return given
    if not getattr(model, "has_offset_", False):
        return None
    for kind in ("offset", "exposure"):
        if isinstance(name := model.notes_.get(kind), str):
            screen.note(f"Each row's {kind} comes from the column {name!r}, as in training.")
            return Offset(f"--{kind}", name)
    if is_needed:
        raise InputError("This model was fitted with an offset. Add --offset COL or --exposure COL, or --offset 0.")
    screen.note("This model was fitted with an offset, which counts as 0 here. To give one, add --offset COL.")
    return None
