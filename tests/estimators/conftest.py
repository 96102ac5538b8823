import pytest


@pytest.fixture(scope="module")
def five_cores():
    """Let five threads run, however few cores there are."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("sapwood.kernels.threads.usable_cores", lambda: 5)
        yield
