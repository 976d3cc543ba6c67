import pytest


@pytest.fixture(scope="module")
def browser():
    from tests.server.browsing import chromium

    with chromium() as browser:
        yield browser


@pytest.fixture
def url(server):
    return f"http://127.0.0.1:{server.port}"


@pytest.fixture
def tab(browser, url):
    from tests.server.browsing import visit

    with visit(browser, url) as tab:
        yield tab
