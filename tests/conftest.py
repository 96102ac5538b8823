from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def no_progress_lines(monkeypatch):
    """They come by the clock, so a busy machine would change what a command prints."""
    monkeypatch.setattr("sapwood.cli.progress._LOG_SECONDS", float("inf"))


@pytest.fixture(scope="session")
def shared():
    """The folder of R's results and real tables that lies beside a full checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("../shared is absent")
    return folder
