import pytest

pytest.register_assert_rewrite("tests.oracle")


def pytest_ignore_collect(collection_path, config):
    """A machine with a GPU may lack what the other tests import."""
    return (config.option.markexpr == "gpu" and "cuda" not in collection_path.parts[-2:]) or None


@pytest.fixture(scope="session", autouse=True)
def _a_cache_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
