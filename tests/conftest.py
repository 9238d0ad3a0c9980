import gc
import os

import pytest

pytest.register_assert_rewrite("tests.oracle")

OBJECTS_BETWEEN_COLLECTIONS = 100_000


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
            own = tmp_path_factory.getbasetemp()
            of_all_workers = own.parent if "PYTEST_XDIST_WORKER" in os.environ else own
            patch.setenv("NBCOMPILER_CACHE_DIR", str(of_all_workers / "cache"))
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        yield


@pytest.fixture(autouse=True)
def _short_collections():
    """What earlier tests have compiled is millions of objects, which every full collection would visit again."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def cost_model(monkeypatch):
    """Code is compiled only where that pays, as it is for users."""
    monkeypatch.delenv("NBCOMPILER_EAGER")
