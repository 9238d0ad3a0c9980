import pytest

pytest.register_assert_rewrite("tests.widgets.browser")


@pytest.fixture(scope="module")
def browser():
    from tests.widgets.browser import chromium

    with chromium() as browser:
        yield browser
