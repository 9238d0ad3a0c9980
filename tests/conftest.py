import pytest

pytest.register_assert_rewrite("tests.oracle")


@pytest.fixture(scope="session", autouse=True)
def _a_cache_of_their_own(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("NBCOMPILER_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield
