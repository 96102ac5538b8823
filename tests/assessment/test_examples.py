import re
import runpy
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/[0-9]*.py")), ids=lambda path: path.stem)
def test_an_example_prints_numbers_and_draws_the_manuals_figures(script, tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(script.parent)
    monkeypatch.delitem(sys.modules, "lab", raising=False)
    monkeypatch.setattr(sys, "argv", [script.name, "--quick", "--figures", str(tmp_path)])
    runpy.run_path(str(script))
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed)
    assert not re.search(r"\bnan\b", printed)
    drawn, shown = ({path.name for path in folder.iterdir()} for folder in (tmp_path, ROOT / "docs" / "figures"))
    assert drawn
    assert drawn <= shown
