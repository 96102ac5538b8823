"""What every analysis returns: a table of numbers that can print and draw itself."""

from importlib import import_module
from typing import Any, ClassVar

import pandas as pd


def figure(number: float, digits: int = 4) -> str:
    """Return a measurement with so many significant digits, or all the whole digits of a large one."""
    return f"{number:,.0f}" if 10**digits - 0.5 <= abs(number) < 1e12 else f"{number + 0.0:.{digits}g}"


class Result:
    """Numbers in ``table``, with a ``title`` above them and ``notes`` below.

    A subclass that is a dataclass needs ``repr=False, eq=False``. It names its plot as ``"module.function"``
    within ``sapwood.views``; that function takes the result and the axes, and returns the axes.
    """

    _drawn_by: ClassVar[str]
    table: pd.DataFrame

    @property
    def title(self) -> str:
        return type(self).__name__

    @property
    def notes(self) -> list[str]:
        """Sentences that say how to read the table."""
        return []

    def shown_tables(self) -> list[pd.DataFrame]:
        """Return the tables that printing shows."""
        return [self.table]

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the result, and return the Matplotlib axes."""
        module, function = self._drawn_by.rsplit(".", 1)
        return getattr(import_module(f"sapwood.views.{module}"), function)(self, ax, **options)

    def __repr__(self) -> str:
        from sapwood.views.results import as_text

        return as_text(self)

    def _repr_html_(self) -> str:
        from sapwood.views.results import as_html

        return as_html(self)
