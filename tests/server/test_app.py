import pytest

from tests.server.calling import CHAT, MESSAGES, ROUTES
from tests.server.scripted import CONTEXT, MODEL, ScriptedService

NAMES = ["maker/one:Q4_0", "two"]


@pytest.mark.parametrize("sdk", ["openai", "anthropic"])
def test_both_sdks_list_and_retrieve_models(server, sdk):
    server.reset(ScriptedService(NAMES))
    models = getattr(server, sdk).models
    assert [model.id for model in models.list()] == NAMES
    assert models.retrieve(NAMES[0]).id == NAMES[0]
    assert server.send("GET", f"/v1/models/{NAMES[0]}").json["id"] == NAMES[0]
    assert server.send("GET", "/v1/models/three").status == 404
    assert {(one.max_input_tokens, one.max_model_len) for one in models.list()} == {(CONTEXT,) * 2}


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize("name", ["claude-haiku-4-5", "../models/other.gguf", None])
def test_a_lone_model_answers_to_any_name(server, route, name):
    assert server.request_for(route, model=name).model == MODEL


@pytest.mark.parametrize("route", ROUTES)
def test_among_several_models_an_unknown_name_gets_the_list(server, route):
    server.reset(ScriptedService(NAMES))
    assert server.request_for(route, model="two").model == "two"
    result = server.ask(route, model="three")
    assert result.status == 404
    assert all(name in result.error for name in NAMES)


def test_metrics_are_passed_on(server):
    result = server.send("GET", "/metrics")
    assert result.text == "ouzel_requests_total 7.0\n"
    assert result.headers["content-type"].startswith("text/plain; version=0.0.4")


@pytest.mark.parametrize(
    ("route", "headers", "status", "kind"),
    [
        ("/chat/completions", {}, 404, "invalid_request_error"),
        ("/v1/v1/messages", {"anthropic-version": "2023-06-01"}, 404, "not_found_error"),
        ("/v1/messages/batches", {}, 404, "not_found_error"),
        (CHAT, {}, 405, "invalid_request_error"),
        (MESSAGES, {}, 405, "invalid_request_error"),
    ],
)
def test_a_wrong_route_or_method_gets_the_protocols_error(server, route, headers, status, kind):
    result = server.send("GET", route, headers=headers)
    assert (result.status, result.json["error"]["type"]) == (status, kind)
    assert result.headers["allow"] == ("POST" if status == 405 else None)
    assert ("type" in result.json) == ("messages" in route)
    assert route in result.error


@pytest.mark.parametrize(
    ("route", "remedy"),
    [
        ("/v1/embeddings", "no embeddings"),
        ("/api/embed", "no embeddings"),
        ("/api/chat", "Ollama's API"),
        ("/v1/api/tags", "Ollama's API"),
        ("/v1/batches", "ouzel batch"),
        ("/v1/responses/resp_1", "stores nothing"),
        ("/v1/audio/speech", "this server has /v1/chat/completions, "),
        ("/v1/tokenize", "use /tokenize"),
        ("/v1/chat/completions/", "use /v1/chat/completions"),
        ("/chat/completions", "base URL"),
        ("/v1/v1/messages", "base URL"),
        ("//v1/models", "base URL"),
    ],
)
def test_a_missing_route_blames_the_base_url_only_if_another_would_work(server, route, remedy):
    result = server.post(route, {})
    assert (result.status, remedy in result.error) == (404, True)
    assert ("base URL" in result.error) == (remedy == "base URL")
