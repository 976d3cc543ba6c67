import pytest

from tests.server.calling import CHAT, MESSAGES, ROUTES
from tests.server.scripted import MODEL

KEY = {"x-api-key": "sesame"}
PAGE = "http://page.example:3000"
DOCKER = {"Host": "host.docker.internal:8000"}


@pytest.mark.parametrize("host", ["localhost", "LOCALHOST:80", "127.0.0.1:8000", "[::1]:8000"])
def test_loopback_is_known_by_its_usual_names(server, host):
    assert server.ask(CHAT, {"Host": host}).status == 200


@pytest.mark.parametrize(
    "host",
    [
        "rebind.example",
        "localhost.example",
        "127.0.0.1.example",
        "localhost:1@a",
        "0.0.0.0",
        "[",
        "",
    ],
)
def test_another_host_is_refused_with_the_remedy(server, host):
    result = server.ask(CHAT, {"Host": host, **KEY})
    assert result.status == 403
    assert "Host" in result.error
    assert "--api-key" in result.error


def test_the_right_key_lets_any_host_in(server):
    server.reset(api_key="sesame")
    assert server.ask(CHAT, DOCKER | KEY).status == 200
    assert server.ask(CHAT, DOCKER | {"x-api-key": "wrong"}).status == 403


@pytest.mark.parametrize("method", ["POST", "OPTIONS"])
@pytest.mark.parametrize("origin", [PAGE, "null", "http://127.0.0.1:1"])
def test_a_foreign_origin_is_refused_with_the_remedy(server, method, origin):
    result = server.send(method, MESSAGES, headers={"Origin": origin})
    assert (result.status, result.json["error"]["type"]) == (403, "permission_error")
    assert "Origin" in result.error
    assert "--allow-origin" in result.error
    assert "access-control-allow-origin" not in result.headers


def test_the_servers_own_origin_is_served(server):
    assert server.ask(CHAT, {"Origin": f"http://127.0.0.1:{server.port}"}).status == 200


@pytest.mark.parametrize("is_loopback", [True, False])
def test_an_allowed_origin_gets_cors_answers(server, is_loopback):
    server.reset(api_key="sesame", origins=[PAGE + "/"], is_loopback=is_loopback)
    page = {"Origin": PAGE}
    asking = {
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "x-api-key",
    }
    results = [
        server.send("OPTIONS", CHAT, headers=page | asking | DOCKER),
        server.ask(CHAT, page | KEY, stream=True),
        server.ask(CHAT, page),
    ]
    assert [result.status for result in results] == [200, 200, 401]
    assert {result.headers["access-control-allow-origin"] for result in results} == {PAGE}
    assert results[0].headers["access-control-allow-headers"] == "x-api-key"


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        (KEY, 200),
        ({"Authorization": "Bearer sesame"}, 200),
        ({"Authorization": "bearer sesame", "x-api-key": "other"}, 200),
        ({}, 401),
        ({"Authorization": "Basic sesame"}, 401),
        ({"x-api-key": "sesam"}, 401),
        ({"x-api-key": "sésame"}, 401),
    ],
)
def test_the_key_may_be_in_either_header(server, headers, status):
    server.reset(api_key="sesame", is_loopback=False)
    assert server.ask(MESSAGES, DOCKER | headers).status == status


@pytest.mark.parametrize("route", [*ROUTES, "/v1/models", "/metrics", "/health/", "/nowhere"])
def test_every_route_but_health_and_the_pages_files_needs_the_key(server, route):
    server.reset(api_key="sesame")
    assert server.send("GET", route).status == 401


def test_health_names_the_model_only_to_those_with_the_key(server):
    server.reset(api_key="sesame")
    assert server.send("GET", "/health").json == {"status": "ok"}
    assert server.send("GET", "/health", headers=KEY).json == {"status": "ok", "loaded": MODEL}
