"""What one client may cost the others, and learn of them. On the real engine, with tiny models."""

import http.client
import itertools
import secrets
import shutil
import threading
import time
from contextlib import closing

import pytest

from ouzel.cancellation import check_cancelled
from ouzel.engine.engine import Engine
from ouzel.llm.prompts import InputProcessor
from ouzel.server import async_engine, endpoints
from tests.server.calling import CHAT, COUNT, ROUTES, Result, body_for, eventually
from tests.server.test_async_engine import SHORT, metric

LONG = {"stream": True, "top_logprobs": 20, "ignore_eos": True, "max_tokens": 700, "temperature": 1}


def stall(server, **fields):
    """A socket whose stream has paused, because it is not read."""
    connection = server.begin(CHAT, body_for(CHAT, **LONG, **fields))

    def generated():
        return metric(server, "generated_tokens_total")

    eventually(lambda: generated() and not metric(server, "requests_running"), seconds=60)
    assert generated() < LONG["max_tokens"]
    return connection


def read(connection):
    with closing(http.client.HTTPResponse(connection)) as response:
        response.begin()
        return Result(response.status, response.headers, response.read().decode())


def choices(result):
    """Without the keep-alives."""
    all_choices = (event["choices"][0] for event in result.events)
    return [choice for choice in all_choices if choice["delta"] or choice["finish_reason"]]


def test_a_slow_reader_pauses_its_own_request_and_gets_the_same_answer(
    serve, mixed_gguf, monkeypatch
):
    server, steps, step = serve(mixed_gguf), [], Engine.step
    monkeypatch.setattr(Engine, "step", lambda engine: steps.append(step(engine)))
    with stall(server, seed=1) as connection:
        before = metric(server, "generated_tokens_total")
        assert server.ask(CHAT, **SHORT).status == 200
        assert metric(server, "generated_tokens_total") == before + SHORT["max_tokens"]
        assert len(steps) < before + 20  # nothing spins
        slow = read(connection)
    assert choices(slow) == choices(server.ask(CHAT, **LONG, seed=1))


def test_a_paused_client_that_leaves_is_let_go(serve, mixed_gguf):
    server = serve(mixed_gguf)
    stall(server).close()
    eventually(lambda: metric(server, "requests_total", outcome="disconnected") == 1, seconds=10)


def test_a_slow_reader_gives_its_model_up_and_still_gets_the_same_answer(serve, pair, monkeypatch):
    server, seeds = serve(*pair), itertools.count(7)
    monkeypatch.setattr(async_engine, "_PATIENCE_SECONDS", 0.01)
    monkeypatch.setattr(secrets, "randbits", lambda bits: next(seeds))
    with stall(server, model="two") as connection:
        assert server.ask(CHAT, model="one", **SHORT).status == 200
        slow = read(connection)
    assert metric(server, "generated_tokens_total") == LONG["max_tokens"] + SHORT["max_tokens"]
    assert choices(slow) == choices(server.ask(CHAT, model="two", **LONG, seed=7))


def test_a_paused_answer_is_not_continued_by_a_model_that_has_changed(serve, pair, monkeypatch):
    server = serve(*pair)
    monkeypatch.setattr(async_engine, "_PATIENCE_SECONDS", 0.01)
    with stall(server, model="two") as connection:
        assert server.ask(CHAT, model="one", **SHORT).status == 200
        shutil.copy(*pair)
        assert "two changed" in read(connection).events[-1]["error"]["message"]


def test_what_may_wait_for_a_reader_counts_in_the_memory_limit(server):
    server.reset(request_memory_bytes=400 << 10)
    assert server.ask(CHAT, stream=True).status == 200
    assert server.ask(CHAT, stream=True, top_logprobs=20).status == 413


@pytest.mark.parametrize("route", [CHAT, COUNT])
def test_preparing_a_prompt_stops_when_its_client_leaves(serve, mixed_gguf, monkeypatch, route):
    server, has_begun, is_over = serve(mixed_gguf), threading.Event(), threading.Event()

    def endless(prompts, request):
        has_begun.set()
        while not is_over.is_set():
            check_cancelled()
            time.sleep(0.001)

    with monkeypatch.context() as patch:
        patch.setattr(InputProcessor, "prepare", endless)
        with server.begin(route, body_for(route)):
            assert has_begun.wait(10)
    try:
        assert server.ask(CHAT, **SHORT).status == 200
    finally:
        is_over.set()


@pytest.mark.parametrize("route", [*ROUTES, "/page/chat"])
def test_each_key_has_a_cache_scope_that_does_not_show_it(server, route):
    def scope(headers):
        assert server.ask(route, headers).status == 200
        return server.service.last.cache_scope

    assert scope({"x-api-key": "unchecked"}) == ""
    server.reset(api_keys=["first", "second"])
    first, second = scope({"x-api-key": "first"}), scope({"x-api-key": "second"})
    assert server.ask(route, {"x-api-key": "first"}, cache_salt="x").status == 200
    assert len({"", first, second, server.service.last.cache_scope}) == 4
    assert "first" not in first
    assert scope({"Authorization": "Bearer first", "x-api-key": "wrong"}) == first
    assert server.ask(route, {"x-api-key": "third"}).status == 401


def test_no_salt_reaches_the_cache_of_another_key_or_salt():
    texts = ["", "a", "b", "ab", 'a", "b', endpoints._cache_scope("a", "")]
    scopes = {endpoints._cache_scope(key, salt) for key in texts for salt in texts}
    assert len(scopes) == len(texts) ** 2
