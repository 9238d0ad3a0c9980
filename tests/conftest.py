import gc
import os

import pytest

pytest.register_assert_rewrite("tests.oracle")


def pytest_ignore_collect(collection_path, config):
    """A machine with a GPU may lack what the other tests import."""
    return (config.option.markexpr == "gpu" and "cuda" not in collection_path.parts[-2:]) or None


@pytest.fixture(scope="session", autouse=True)
def _environment(tmp_path_factory):
    """Tests are small, so the cost model would leave most of them to Python."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NBCOMPILER_EAGER", "1")
        patch.setenv("NBCOMPILER_LINT", "1")
        if "NBCOMPILER_CACHE_DIR" not in os.environ:  # a lasting one makes a second run quicker
            patch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """What earlier modules have compiled is millions of objects, which every full collection would visit again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cost_model(monkeypatch):
    """Code is compiled only where that pays, as it is for users."""
    monkeypatch.delenv("NBCOMPILER_EAGER")
