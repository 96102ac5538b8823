import pytest

from sapwood.data.files import delimited


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, and return its path."""

    def save(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def column_file(saved):
    """Write these cells as column x, beside a column of whole numbers."""

    def save(cells, separator=","):
        rows = "".join(f'"{cell}"{separator}{at}\n' for at, cell in enumerate(cells))
        return saved(f"x{separator}n\n{rows}")

    return save


@pytest.fixture
def small_pieces(monkeypatch):
    """Make a file of a few thousand short rows come in many pieces."""
    monkeypatch.setattr(delimited, "PIECE_BYTES", 1)
