"""A comparison of models on the screen, and the error to expect of its winner."""

from typing import Any

from sapwood.cli import screen
from sapwood.views.results import figure

_BASELINES = ("linear", "logistic", "constant")


def say_comparison(comparison: dict[str, Any]) -> None:
    """Print ``Comparison.summary()`` as a table."""
    if all(row["loss"] is None for row in comparison["models"]):
        return
    plain, heading = _plain_measure(comparison)
    rows = [("model", "loss", "± se", heading, "seconds", "")]
    for row in comparison["models"]:
        mark = "best tree model" if row["model"] == comparison["best"] else "baseline" * (row["model"] in _BASELINES)
        error = "" if row["se"] is None else f"± {_rough(row['se'])}"
        rows.append((row["model"], _text(row["loss"]), error, _text(row[plain], plain), f"{row['seconds']:.2f}", mark))
    screen.say(comparison["title"], "bold")
    for line in screen.columns(rows, "<><>><"):
        screen.say(line, "green" if line.endswith("best tree model") else None)
    if comparison["sample_rows"]:
        screen.say(f"  Compared on a sample of {comparison['sample_rows']:,} of the {comparison['rows']:,} rows.")


def say_error(comparison: dict[str, Any]) -> None:
    winner, constant = comparison["winner"], comparison["constant"]
    if winner["loss"] is None:
        screen.say("  Its error is unknown: there are too few rows, groups or times to hold any out.")
        return
    plain, heading = _plain_measure(comparison)
    measures = {heading: (plain, f"{plain}_se"), comparison["loss_name"]: ("loss", "se")}
    rows = [("on new rows", "expect", "± se", "a constant")]
    for name, (value, se) in measures.items():
        unit = plain if name == heading else ""
        error = "" if winner[se] is None else f"± {_rough(winner[se], unit)}"
        rows.append((name, _text(winner[value], unit), error, _text(constant[value], unit)))
    screen.say("\n".join(screen.columns(rows, "<><>")))
    way = "by" if comparison["measured_on"].endswith("cross-validation") else "on"
    screen.say(f"  Measured {way} {comparison['measured_on']}: no row that scored the model trained or chose it.")
    losses = {row["model"]: row["loss"] for row in comparison["models"] if row["loss"] is not None}
    if constant["loss"] is not None and winner["loss"] + (winner["se"] or 0) >= constant["loss"]:
        screen.say("  It is not clearly better than a constant.", "yellow")
    elif losses and (leader := min(losses, key=losses.__getitem__)) in _BASELINES:
        screen.say(f"  The {leader} model scored better on this table.", "yellow")


def _plain_measure(comparison: dict[str, Any]) -> tuple[str, str]:
    return ("rmse", "RMSE") if comparison["task"] == "regression" else ("error_rate", "error rate")


def _text(number: float | None, measure: str = "") -> str:
    if number is None:
        return ""
    return f"{100 * number:.3g}%" if measure == "error_rate" else figure(number)


def _rough(se: float, measure: str = "") -> str:
    return _text(float(f"{se:.2g}"), measure)
