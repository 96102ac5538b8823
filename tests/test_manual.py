import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import sapwood

ROOT = Path(__file__).resolve().parents[1]
PAGES = ["README.md", *(f"docs/{name}.md" for name in ("index", "choosing", "coming-from", "explaining", "export"))]


@pytest.mark.parametrize("page", PAGES)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(r"^```python\n(.*?)^```", (ROOT / page).read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)
    assert examples
    if any("import onnxruntime" in example for example in examples):
        pytest.importorskip("onnxruntime")
    exec(compile("\n".join(examples), page, "exec"), {})
    plt.close("all")


def test_the_api_page_has_every_public_name():
    listed = re.findall(r"^::: sapwood\.(.*)$", (ROOT / "docs/api.md").read_text(encoding="utf-8"), re.MULTILINE)
    assert set(sapwood.__all__) <= {part for path in listed for part in path.split(".")}
