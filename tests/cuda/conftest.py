import pytest

from nbcompiler.runtime.cuda import residence
from nbcompiler.runtime.cuda.discovery import is_simulated, what_is_missing
from tests.cuda.auditor import Auditor


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and (why := what_is_missing() or (is_simulated() and "a simulator is not a GPU")):
        pytest.skip(why)


@pytest.fixture
def auditor(monkeypatch):
    """Takes the place of the GPU."""
    device = Auditor()
    monkeypatch.setattr(residence, "current_device", lambda: device)
    return device


@pytest.fixture(params=["auditor", pytest.param("card", marks=pytest.mark.gpu)])
def either(request):
    """Runs a test on the auditor, and again on a real card."""
    return request.getfixturevalue("auditor") if request.param == "auditor" else None
