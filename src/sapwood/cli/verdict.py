"""A comparison of models on the screen, and the error to expect of its winner."""

import math
from functools import partial
from typing import Any

from sapwood.analysis.baselines import BASELINES
from sapwood.cli import screen
from sapwood.views.results import figure

_CHOSEN = "best tree model"


def say_comparison(comparison: dict[str, Any]) -> None:
    """Print ``Comparison.summary()`` as a table."""
    if all(row["loss"] is None for row in comparison["models"]):
        return
    plain, heading = _plain_measure(comparison)
    least = min(row["loss"] for row in comparison["models"] if row["loss"] is not None)
    rows = [("model", "loss", "± se", heading, "seconds", "")]
    for row in comparison["models"]:
        mark = _CHOSEN if row["model"] == comparison["best"] else "baseline" * (row["model"] in BASELINES)
        second = _percent(row[plain]) if plain == "error_rate" else _like(row[plain], comparison["winner"][plain])
        seconds = f"{row['seconds']:.2f}"
        rows.append((row["model"], _like(row["loss"], least), _like(row["se"], least), second, seconds, mark))
    screen.say(comparison["title"], "bold")
    for line in screen.columns(rows, "<>>>><"):
        screen.say(line, "green" if line.endswith(_CHOSEN) else None)
    if overconfident := _overconfident(comparison, least):
        screen.say(f"  Pure leaves give probabilities of 0, which swell the log loss of {' and '.join(overconfident)}.")
    if comparison["sample_rows"]:
        screen.say(f"  Compared on a sample of {comparison['sample_rows']:,} of the {comparison['rows']:,} rows.")


def _overconfident(comparison: dict[str, Any], least: float) -> list[str]:
    """Return the models that vote with their leaves, and are far behind both the best and a constant."""
    if comparison["metric"] != "neg_log_loss":
        return []
    limit = 1.5 * max(least, comparison["constant"]["loss"] or math.inf)
    voters = (row for row in comparison["models"] if row["model"] not in (*BASELINES, "boost"))
    return [row["model"] for row in voters if (row["loss"] or 0) > limit]


def say_error(comparison: dict[str, Any]) -> None:
    winner, constant = comparison["winner"], comparison["constant"]
    if winner["loss"] is None:
        screen.say("  Its error is unknown: there are too few rows, groups or times to hold any out.")
        return
    plain, heading = _plain_measure(comparison)
    rows = [("on new rows", "expect", "± se", "a constant")]
    for name, (value, se) in ({comparison["loss_name"]: ("loss", "se")} | {heading: (plain, f"{plain}_se")}).items():
        write = _percent if value == "error_rate" else partial(_like, model=winner[value])
        rows.insert(1, (name, write(winner[value]), write(winner[se]), write(constant[value])))
    screen.say("\n".join(screen.columns(rows, "<>>>")))
    way = "by" if comparison["measured_on"].endswith("cross-validation") else "on"
    screen.say(f"  Measured {way} {comparison['measured_on']}. No scored row trained or chose it.")
    if caution := _caution(comparison):
        screen.say(f"  {caution}", "yellow")


def _caution(comparison: dict[str, Any]) -> str:
    """Speak up if the winner is within a standard error of a constant, or further than that behind a baseline."""
    winner, constant = comparison["winner"], comparison["constant"]["loss"]
    if constant is not None and winner["loss"] + (winner["se"] or 0) >= constant:
        return f"Its {comparison['loss_name']} is not clearly below a constant's."
    rows = {row["model"]: row for row in comparison["models"] if row["loss"] is not None}
    best = rows.get(comparison["best"])
    ahead = [
        name for name in BASELINES if best and name in rows and rows[name]["loss"] < best["loss"] - (best["se"] or 0)
    ]
    if ahead:
        return f"A {ahead[0]} model does better on this table."
    errors = comparison["constant"].get("error_rate")
    if errors and winner["error_rate"] + (winner["error_rate_se"] or 0) >= errors:
        return "It errs about as often as a constant, so use its probabilities rather than its classes."
    return ""


def _plain_measure(comparison: dict[str, Any]) -> tuple[str, str]:
    return ("rmse", "RMSE") if comparison["task"] == "regression" else ("error_rate", "error rate")


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.{2 if 0 < share < 0.001 else 1}%}"


def _like(number: float | None, model: float | None) -> str:
    """Return a number with the decimals that give ``model`` four digits, so that a column's points line up."""
    if number is None or not model or not 1e-4 < abs(model) < 1e12:
        return "" if number is None else figure(number)
    return f"{number:,.{max(0, 3 - math.floor(math.log10(abs(model))))}f}"
