"""The optional packages that exports and clusters need."""

from importlib import import_module
from typing import Any

from sapwood.errors import InputError


class MissingExtraError(InputError, ImportError):
    """An optional package is not installed."""


def import_extra(package: str, extra: str) -> Any:
    try:
        return import_module(package)
    except ImportError as error:
        message = f"This needs the package {package}. Install it with: pip install 'sapwood[{extra}]'"
        raise MissingExtraError(message) from error
