"""The real engine behind HTTP, in this process, on tiny models."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from prometheus_client.parser import text_string_to_metric_families

import ouzel
from ouzel.backends.cpu import CpuBackend
from ouzel.server import model_manager as manager
from tests import chats
from tests.puppet import Puppet
from tests.server.calling import (
    CHAT,
    COUNT,
    GENERATING,
    HI,
    MESSAGES,
    WEATHER,
    body_for,
    eventually,
)

SHORT = {"max_tokens": 6, "seed": 1, "ignore_eos": True}


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.send("GET", "/metrics").text)
    samples = [s for family in families for s in family.samples if s.name == f"ouzel_{name}"]
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def text_of(result):
    return result.json["choices"][0]["message"]["content"]


def test_both_sdks_run_a_tool_loop_through_the_engine(serve, model, mixed_gguf, monkeypatch):
    call = '<tool_call>[{"name": "weather", "arguments": {"city": "Oslo"}}]<|end|>'
    Puppet(monkeypatch).plan(model.tokenizer, *[call, "Rain.<|end|>"] * 2)
    server = serve(mixed_gguf)

    tools = [{"type": "function", "name": "weather", "parameters": WEATHER, "strict": False}]
    with server.openai.responses.stream(model="any", input=HI, tools=tools) as stream:
        [item] = stream.get_final_response().output
    result = {"type": "function_call_output", "call_id": item.call_id, "output": "wet"}
    history = [*HI, item.model_dump(), result]
    assert server.openai.responses.create(model="any", input=history, tools=tools).output_text == (
        "Rain."
    )

    shared = {"model": "any", "max_tokens": 200}
    shared["tools"] = [{"name": "weather", "input_schema": WEATHER}]
    with server.anthropic.messages.stream(messages=HI, **shared) as stream:
        first = stream.get_final_message()
    [use] = first.content
    assert (use.name, use.input, first.stop_reason) == ("weather", {"city": "Oslo"}, "tool_use")
    result = {"type": "tool_result", "tool_use_id": use.id, "content": "wet"}
    history = [*HI, {"role": "assistant", "content": [use]}, {"role": "user", "content": [result]}]
    second = server.anthropic.messages.create(messages=history, **shared)
    assert second.content[0].text == "Rain."
    assert second.usage.input_tokens == 1  # the other protocol gave the very same prompt


@pytest.mark.parametrize("stream", [True, False])
def test_a_disconnect_stops_the_step_and_a_retry_goes_on_from_the_last_chunk(
    serve, mixed_gguf, gate, stream
):
    server, body = serve(mixed_gguf), body_for(CHAT, chats.prose(1500), **SHORT)
    with server.begin(CHAT, body | {"stream": stream}):
        eventually(lambda: gate.is_holding, seconds=60)
        assert metric(server, "requests_running") == 1
    eventually(lambda: metric(server, "requests_total", outcome="disconnected") == 1, seconds=10)
    assert not gate.is_holding
    gate.set()
    assert server.post(CHAT, body).json["usage"]["prompt_tokens_details"]["cached_tokens"] == 1024


def test_a_long_step_holds_up_no_count_and_no_refusal(serve, mixed_gguf, gate):
    server = serve(mixed_gguf, context=8192)
    with server.begin(CHAT, body_for(CHAT, chats.prose(1500))):
        eventually(lambda: gate.is_holding, seconds=60)
        assert server.ask(COUNT, prompt=chats.prose(8982)).json == {"input_tokens": 9000}
        refusal = server.ask(MESSAGES, prompt=chats.prose(8982), stream=True, max_tokens=9)
        assert refusal.error == "prompt is too long: 9000 tokens > 8192 maximum"
        assert (refusal.status, gate.is_holding) == (400, True)


def test_requests_that_come_and_go_during_one_step_are_not_kept(serve, mixed_gguf, gate):
    server = serve(mixed_gguf)
    with server.begin(CHAT, body_for(CHAT, chats.prose(1500))):
        eventually(lambda: gate.is_holding, seconds=60)
        for _ in range(20):
            with server.begin(CHAT, body_for(CHAT, stream=True)) as connection:
                assert connection.recv(12) == b"HTTP/1.1 200"
        assert metric(server, "requests_total", outcome="disconnected") >= 10


def test_max_tokens_beyond_the_context_is_cut_there(serve, mixed_gguf):
    result = serve(mixed_gguf, context=64).ask(MESSAGES, max_tokens=32_000, ignore_eos=True).json
    usage = result["usage"]
    assert result["stop_reason"] == "max_tokens"
    assert usage["input_tokens"] + usage["output_tokens"] == 64


def test_a_billing_header_and_late_system_messages_keep_the_cache(serve, mixed_gguf):
    server, messages, lengths = serve(mixed_gguf), [], []
    for number in range(3):
        header = f"x-anthropic-billing-header: cc_version=9.0.1; cch={number};"
        system = [{"type": "text", "text": text} for text in (header, "Be brief.")]
        messages += [chats.turn("user", 50, number), chats.turn("system", 20, number)]
        usage = server.post(MESSAGES, {"system": system, "messages": messages, **SHORT}).json[
            "usage"
        ]
        assert usage["cache_read_input_tokens"] >= sum(lengths[-1:])
        lengths.append(usage["cache_read_input_tokens"] + usage["input_tokens"])
        messages.append(chats.turn("assistant", 10, number))


def test_a_chat_outlasts_the_longer_title_and_tag_requests_that_quote_it(
    serve, mixed_gguf, smallest_budget
):
    server = serve(mixed_gguf, memory=smallest_budget(mixed_gguf, context=3000))
    chat = [chats.turn("user", 1500)]
    server.post(CHAT, {"messages": chat, "stream": True, **SHORT})
    for task in ("Title", "Tags", "Follow-ups"):
        server.ask(CHAT, prompt=f"{task} for this chat, please: {chat[0]['content']} ...", **SHORT)
    usage = server.post(CHAT, {"messages": chats.continued(chat), **SHORT}).json["usage"]
    assert usage["prompt_tokens_details"]["cached_tokens"] > 1500


def test_several_models_load_on_request_one_at_a_time(serve, pair):
    server, expected = serve(*pair), {}
    for name, path in zip(("one", "two"), pair, strict=True):
        with ouzel.load(path) as model:
            expected[name] = model.chat(HI, **SHORT).text
    assert (server.service.loaded, expected["one"] != expected["two"]) == (None, True)
    assert server.ask(CHAT, model=str(pair[0])).status == 404

    names = ["one", "two", "two", "one"] * 2
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda name: server.ask(CHAT, model=name, **SHORT), names)
        assert list(map(text_of, results)) == [expected[name] for name in names]
    assert metric(server, "model_loaded") == 1
    assert metric(server, "generated_tokens_total") == 6 * len(names)


@pytest.mark.parametrize("route", GENERATING)
def test_a_stream_lives_while_its_model_loads(serve, pair, short_waits, monkeypatch, route):
    server, load = serve(*pair), manager.ModelManager.load
    monkeypatch.setattr(
        manager.ModelManager, "load", lambda *given: (time.sleep(0.3), load(*given))
    )
    body = {"model": "two", "stream": True, "max_output_tokens": 6, **SHORT}
    waited, prompt = (server.ask(route, **body).events for _ in range(2))
    assert len(waited) > len(prompt) + 2


def test_a_model_that_has_gone_fails_only_its_own_requests(serve, pair):
    server = serve(*pair)
    pair[1].unlink()
    assert "two.gguf" in server.ask(CHAT, model="two").error
    assert server.ask(CHAT, model="one", **SHORT).status == 200


def test_an_idle_model_is_unloaded_and_comes_back(serve, mixed_gguf):
    server = serve(mixed_gguf, idle_seconds=0.2)
    before = text_of(server.ask(CHAT, **SHORT))
    eventually(lambda: server.service.loaded is None, seconds=10)
    assert text_of(server.ask(CHAT, **SHORT)) == before


def test_the_live_view_neither_keeps_a_model_nor_loads_one(serve, mixed_gguf):
    def look():
        return server.send("GET", "/page/activity").json["engine"]

    server = serve(mixed_gguf, idle_seconds=0.2)
    eventually(lambda: look() is None, seconds=10)
    assert (look(), server.service.loaded) == (None, None)
    assert "ouzel_requests_total{" not in server.send("GET", "/metrics").text


def test_the_page_hears_of_progress_and_sees_the_work(serve, mixed_gguf):
    server = serve(mixed_gguf)
    *events, last = filter(None, server.post("/page/chat", {"messages": HI, **SHORT}).events)
    assert events[0]["progress"]["prompt_tokens"] == last["stats"]["prompt_tokens"]
    assert "".join(event.get("text", "") for event in events) == text_of(server.ask(CHAT, **SHORT))
    assert server.send("GET", "/page/activity").json["engine"]["totals"]["tokens"] == 12


def test_a_fault_in_a_step_fails_its_requests_and_the_server_goes_on(
    serve, mixed_gguf, monkeypatch
):
    server = serve(mixed_gguf)
    with monkeypatch.context() as patch:
        patch.setattr(CpuBackend, "run", lambda *_: 1 / 0)
        assert server.ask(CHAT, **SHORT).status == 500
    assert server.ask(CHAT, **SHORT).status == 200


@pytest.mark.parametrize("route", GENERATING)
@pytest.mark.parametrize("stream", [False, True])
def test_a_server_that_stops_answers_503(serve, mixed_gguf, gate, route, stream):
    server = serve(mixed_gguf)
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(server.ask, route, prompt=chats.prose(1500), stream=stream)
        eventually(lambda: gate.is_holding, seconds=60)
        server.service.close()
    late = server.ask(route, stream=stream)
    for result in [late] if stream else [late, running.result()]:
        assert (result.status, result.headers["retry-after"]) == (503, "5")
    last = running.result().events[-1] if stream else late.json
    error = last.get("response", last)["error"]
    assert "shutting down" in error["message"]
    kind = "overloaded_error" if route == MESSAGES else "server_error"
    assert error.get("type", error.get("code")) == kind
