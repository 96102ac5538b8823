"""One HTML page that says how good a model is, what drives it, and how."""

import os
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any

from sapwood.analysis.evaluation import problem_for
from sapwood.analysis.explain.inputs import ensemble_of
from sapwood.analysis.findings import Findings
from sapwood.data.output import replacing
from sapwood.estimators.base import Estimator
from sapwood.views.report.page import write_page


@dataclass(frozen=True, repr=False)
class Report:
    """The page, and the file that it was written to. In a notebook it shows in a frame."""

    html: str
    path: Path | None

    def __repr__(self) -> str:
        return f"Report({str(self.path)!r})" if self.path else "Report()"

    def _repr_html_(self) -> str:
        return f'<iframe sandbox srcdoc="{escape(self.html)}" style="width: 100%; height: 720px; border: 0"></iframe>'


def report(
    model: Estimator,
    X: Any,
    y: Any,
    path: str | os.PathLike[str] | None = None,
    *,
    sample_weight: Any = None,
    groups: Any = None,
    time: Any = None,
    offset: Any = None,
) -> Report:
    """Write a self-contained page about a fitted model. If that fails, an earlier file is intact.

    ``X`` and ``y`` are new rows or the training rows. For those the page uses the held-out predictions that the
    model kept, or else fits copies of it that hold rows out; ``groups`` and ``time`` then work as in ``compare``.
    A boosted model that was fitted with an ``offset`` needs that of these rows.
    """
    ensemble_of(model)
    problem = problem_for(model, X, y, sample_weight, groups, time, offset)
    if path is None:
        return Report(write_page(Findings(model, problem)), None)
    with replacing(path) as draft:
        draft.touch()  # a wrong folder is found before the work, not after it
        page = write_page(Findings(model, problem))
        draft.write_text(page, encoding="utf-8")
    return Report(page, Path(path))
