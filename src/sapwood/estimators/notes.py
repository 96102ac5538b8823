"""The form of ``notes_``. They are the user's own, but for the comparison that reports and ``evaluate`` quote."""

from typing import Any

from sapwood.errors import InputError
from sapwood.estimators.parameters import MAPPING, check

_FIGURE = float | int | None


def check_notes(notes: Any) -> None:
    check("notes_", notes, MAPPING)
    kept_comparison(notes)


def kept_comparison(notes: Any) -> dict[str, Any]:
    """Return the comparison that chose a model. It is empty if there was none, or the user has a note of that name."""
    comparison = notes.get("comparison")
    if not isinstance(comparison, dict) or not comparison.keys() & {"winner", "measured_on", "loss_name"}:
        return {}
    error = "rmse" if comparison.get("task") == "regression" else "error_rate"
    figures = dict.fromkeys(("loss", "se", error, f"{error}_se"), _FIGURE)
    form = dict.fromkeys(("metric", "loss_name", "title", "measured_on"), str) | {
        "best": object,
        "models": [{"model": object, **dict.fromkeys(("loss", "se", error, "seconds"), _FIGURE)}],
        "winner": figures,
        "constant": figures,
        "linear": figures if comparison.get("linear") else type(None),
        "notes": [str],
    }
    if comparison.get("task") not in ("regression", "classification") or not _has_form(comparison, form):
        raise InputError('notes_["comparison"] is not as sapwood.compare wrote it.')
    return comparison


def _has_form(value: Any, form: Any) -> bool:
    """A form is a type, a list of one form for every item, or a dict of the forms of keys that must be there."""
    if isinstance(form, dict):
        return isinstance(value, dict) and all(key in value and _has_form(value[key], form[key]) for key in form)
    if isinstance(form, list):
        return isinstance(value, list) and all(_has_form(item, form[0]) for item in value)
    return isinstance(value, form)
