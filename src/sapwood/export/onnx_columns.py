"""A model's columns as the inputs of an ONNX graph, which are doubles or strings."""

from typing import Any, NamedTuple

import numpy as np

from sapwood.data.column import Column
from sapwood.export.scores import Scores, has_text_levels

OUTPUTS = ("prediction", "probabilities")
FORMS = {
    "number": "A number, or 1 for true and 0 for false. NaN is missing.",
    "seconds": "Seconds; for a time, since 1970 UTC. NaN is missing.",
    "text": "Text. Empty is missing.",
    "digits": "A whole number as text; for a time, nanoseconds since 1970 UTC. Empty is missing.",
}


class Input(NamedTuple):
    name: str
    form: str

    @property
    def is_text(self) -> bool:
        return self.form in ("text", "digits")


def plan_inputs(scores: Scores) -> list[Input]:
    """Return each column's input. A name that is empty or taken gets an underscore."""
    columns = scores.ensemble.schema.columns
    own, taken = {str(column.name) for column in columns}, {"", *OUTPUTS}
    inputs = []
    for j, column in enumerate(columns):
        name = str(column.name)
        while name in taken or (name != str(column.name) and name in own):
            name += "_"
        taken.add(name)
        inputs.append(Input(name, _form(scores, j)))
    return inputs


def _form(scores: Scores, j: int) -> str:
    """Digits take the place of a double that would round values across a cut."""
    column = scores.column(j)
    if column.kind in ("category", "ordered", "ignored"):
        is_text = has_text_levels(column) or any(float(level) != level for level in column.levels)
        return "text" if is_text else "number"
    if column.kind in ("number", "boolean"):
        return "digits" if column.origin else "number"
    cuts = scores.cut[(scores.feature == j) & np.isfinite(scores.cut)]
    off_grid = np.abs((cuts % 500 + 250) % 500 - 250)  # cuts between whole microseconds are multiples of 500 ns
    reach = np.abs(cuts).max(initial=0)
    too_fine = column.origin % 1000 or (off_grid > 4 * np.spacing(reach)).any()
    return "digits" if too_fine else "seconds"


def onnx_inputs(model: Any, X: Any) -> dict[str, np.ndarray]:
    """Return a table as the inputs of ``to_onnx(model)``, ready for ONNX Runtime's ``run``."""
    scores = Scores(model)
    table = model.encode(X)
    return {
        name: _cells(scores.ensemble.schema.columns[j], form, np.asarray(table.column(j), float)).reshape(-1, 1)
        for j, (name, form) in enumerate(plan_inputs(scores))
    }


def _cells(column: Column, form: str, numbers: np.ndarray) -> np.ndarray:
    if column.kind == "ignored":
        return np.full(numbers.size, "", object)
    if column.kind in ("category", "ordered"):
        if form == "number":
            levels = np.array([*column.levels, np.nan], float)
        else:
            known, unseen = [*map(str, column.levels)], ""
            while unseen in known:
                unseen += "?"
            levels = np.array([*known, unseen], object)
        return levels[np.nan_to_num(numbers, nan=-1).astype(np.int64)]
    if form == "digits":
        return np.array([str(column.origin + int(x)) if np.isfinite(x) else "" for x in numbers.tolist()], object)
    return (np.round(numbers / 1000) + column.origin // 1000) / 1e6 if form == "seconds" else numbers
