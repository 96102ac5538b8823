"""Five small textbook tables. The file NOTICE beside them gives their sources and licence."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

from sapwood.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

NAMES = ("borrowers", "boston", "carseats", "hitters", "portfolio")


def path(name: str) -> Path:
    """Return the CSV file of a bundled table."""
    if name.lower() not in NAMES:
        raise InputError(f"There is no bundled table {name!r}. The tables are {', '.join(NAMES)}.")
    return Path(__file__).with_name(f"{name.lower()}.csv")


def load(name: str) -> pd.DataFrame:
    """Return a bundled table.

    - ``carseats``: ``Sales`` of child car seats in 400 shops.
    - ``hitters``: ``Salary`` of 322 baseball players, missing for 59 of them.
    - ``boston``: median house value, ``medv``, in 506 districts.
    - ``portfolio``: 100 returns of two assets, ``X`` and ``Y``.
    - ``borrowers``: whether each of 10 borrowers ``Defaulted``.
    """
    from pyarrow import csv  # unlike pandas 2, it parses every float exactly

    return csv.read_csv(path(name)).to_pandas()
