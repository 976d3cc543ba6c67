import pytest


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    from tests.server.browsing import launch

    with launch(request.param) as browser:
        yield browser


@pytest.fixture
def url(server):
    return f"http://127.0.0.1:{server.port}"


@pytest.fixture
def tab(browser, url):
    from tests.server.browsing import visit

    with visit(browser, url) as tab:
        yield tab
