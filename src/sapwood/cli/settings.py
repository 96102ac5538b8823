"""From ``--model`` and ``--set`` to estimators."""

import ast
import difflib
from collections.abc import Sequence
from typing import Any

from sapwood.analysis.comparison import named_model
from sapwood.data.files import match_name
from sapwood.errors import InputError
from sapwood.estimators.base import Estimator

FAMILIES = ("tree", "bagging", "forest", "boost")
_WORDS = {"true": True, "false": False, "none": None, "null": None}


def parse_value(text: str) -> Any:
    """Return a Python literal, or else the text itself."""
    try:
        return ast.literal_eval(text.strip())
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return _WORDS.get(text.strip().lower(), text.strip())


def parse_list(text: str) -> list[Any]:
    """Return the values of ``1,2,3``, ``[1, 2, 3]`` or ``sqrt,0.5``."""
    value = parse_value(text)
    if isinstance(value, list | tuple):
        return list(value)
    return list(map(parse_value, text.strip("[] ").split(","))) if isinstance(value, str) else [value]


def split_pairs(pairs: Sequence[str] | None, option: str) -> dict[str, str]:
    found = {}
    for pair in pairs or ():
        name, equals, text = pair.partition("=")
        name = name.strip().replace("-", "_")
        if not (equals and text.strip()):
            raise InputError(f"{option} takes NAME=VALUE, not {pair!r}.")
        if name in found:
            raise InputError(f"{option} gives {name} twice.")
        found[name] = text
    return found


def parse_settings(pairs: Sequence[str] | None) -> dict[str, Any]:
    texts = split_pairs(pairs, "--set")
    settings = {name: parse_value(text) for name, text in texts.items()}
    if settings.get("categorical_features") is not None:
        settings["categorical_features"] = list(map(str, parse_list(texts["categorical_features"])))
    return settings


def match_columns(settings: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
    """Spell the columns that settings name as the table does."""
    matched = dict(settings)
    for key, value in settings.items():
        if key == "categorical_features" and value:
            matched[key] = [match_name(name, names) for name in value]
        elif key.endswith("monotonic_cst") and isinstance(value, dict):
            matched[key] = {match_name(name, names): sign for name, sign in value.items()}
    return matched


def make_models(families: Sequence[str], classify: bool, settings: dict[str, Any]) -> dict[str, Estimator]:
    """Return an estimator of each family. A setting goes to those that have it, and ``boost.NAME`` to that one."""
    models, known = {}, set()
    for family in families:
        model = named_model(family, "classification" if classify else "regression")
        names = set(model.get_params())
        if family == "bagging":
            names.remove("max_features")
        for prefix in ("", f"{family}."):
            model.set_params(**{name: settings[prefix + name] for name in names if prefix + name in settings})
            known |= {prefix + name for name in names}
        model._check_parameters()
        models[family] = model
    for name in settings.keys() - known:
        raise InputError(unknown_parameter(name, sorted(known), " or ".join(families)))
    return models


def unknown_parameter(name: str, known: Sequence[str], owner: str) -> str:
    plain = [name for name in known if "." not in name]
    near = difflib.get_close_matches(name, known if "." in name else plain, 1, 0.75)
    hint = f"Did you mean {near[0]}?" if near else f"The parameters are {', '.join(plain)}."
    return f"There is no parameter {name!r} for {owner}. {hint}"
