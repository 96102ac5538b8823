"""A comparison of models on the screen, and the error to expect of its winner."""

import math
from typing import Any

from sapwood.analysis.baselines import BASELINES
from sapwood.analysis.result import figure
from sapwood.cli import screen

_CHOSEN = "best tree model"
_HEADINGS = {"rmse": "RMSE", "error_rate": "error rate", "auc": "AUC"}


def say_comparison(comparison: dict[str, Any]) -> None:
    """Print ``Comparison.summary()`` as a table."""
    if all(row["loss"] is None for row in comparison["models"]):
        return
    measures, winner = _plain_measures(comparison), comparison["winner"]
    least = min(row["loss"] for row in comparison["models"] if row["loss"] is not None)
    rows = [("model", "loss", "± se", *measures.values(), "seconds", "")]
    for row in comparison["models"]:
        mark = _CHOSEN if row["model"] == comparison["best"] else "baseline" * (row["model"] in BASELINES)
        loss, plain = (
            (_like(row[key], least) for key in ("loss", "se")),
            (_write(key, row[key], winner) for key in measures),
        )
        rows.append((row["model"], *loss, *plain, f"{row['seconds']:.2f}", mark))
    screen.say(comparison["title"], "bold")
    for line in screen.columns(rows, f"<>>>{'>' * len(measures)}<"):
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
    rows: list[tuple[str, ...]] = [("on new rows", "expect", "± se", _constant_words(comparison))]
    measures = {name: (key, f"{key}_se") for key, name in _plain_measures(comparison).items()}
    measures.setdefault(comparison["loss_name"], ("loss", "se"))
    for name, (key, se) in measures.items():
        rows.append((name, *(_write(key, number, winner) for number in (winner[key], winner[se], constant[key]))))
    screen.say("\n".join(screen.columns(rows, "<>>>")))
    way = "by" if comparison["measured_on"].endswith("cross-validation") else "on"
    screen.say(f"  Measured {way} {comparison['measured_on']}. No scored row trained or chose it.")
    if caution := _caution(comparison):
        screen.say(f"  {caution}", "yellow")


def _caution(comparison: dict[str, Any]) -> str:
    """Speak up if the winner is within a standard error of a constant, or further than that behind a linear model."""
    winner, constant = comparison["winner"], comparison["constant"]["loss"]
    if constant is not None and winner["loss"] + (winner["se"] or 0) >= constant:
        return f"Its {comparison['loss_name']} is not clearly below that of {_constant_words(comparison)}."
    linear = (comparison.get("linear") or {}).get("loss")  # on the same rows as the winner's
    if linear is not None and linear < winner["loss"] - (winner["se"] or 0):
        return f"A {'linear' if comparison['task'] == 'regression' else 'logistic'} model does better on this table."
    errors = comparison["constant"].get("error_rate")
    if errors and winner["error_rate"] + (winner["error_rate_se"] or 0) >= errors:
        return "It errs about as often as a constant, so use its probabilities rather than its classes."
    return ""


def _constant_words(comparison: dict[str, Any]) -> str:
    return "the offset alone" if comparison.get("has_offset") else "a constant"


def _plain_measures(comparison: dict[str, Any]) -> dict[str, str]:
    """Return the headings of the figures beside the loss, by their keys."""
    return {key: name for key, name in _HEADINGS.items() if key in comparison["winner"]}


def _write(key: str, number: float | None, winner: dict[str, Any]) -> str:
    if key == "auc":
        return "" if number is None else f"{number:.3f}"
    return _percent(number) if key == "error_rate" else _like(number, winner[key])


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.{2 if 0 < share < 0.001 else 1}%}"


def _like(number: float | None, model: float | None) -> str:
    """Return a number with the decimals that give ``model`` four digits, so that a column's points line up."""
    if number is None or not model or not 1e-4 < abs(model) < 1e12:
        return "" if number is None else figure(number)
    return f"{number:,.{max(0, 3 - math.floor(math.log10(abs(model))))}f}"
