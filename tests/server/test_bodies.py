import asyncio
import json
import tracemalloc

import pytest
from starlette.requests import Request as HttpRequest

from ouzel.protocols import ChatBody, MessagesBody, ResponsesBody
from ouzel.server import bodies
from ouzel.server.memory_limiter import MemoryLimiter
from tests.server.calling import CHAT, HI, IMAGE_NOTE, MESSAGES, RESPONSES, ROUTES, body_for


def with_raw(route, raw):
    """A valid body with one more field, written by hand."""
    return json.dumps(body_for(route)).encode()[:-1] + b', "extra": {"x": ' + raw + b"}}"


@pytest.mark.parametrize("route", ROUTES)
@pytest.mark.parametrize(
    ("raw", "named"),
    [
        (b"{,}", "not valid JSON"),
        (b'"caf\xe9"', "not UTF-8 at byte"),
        (b"NaN", "extra.x is NaN"),
        (b"[-Infinity]", "extra.x[0] is NaN, infinite"),
        (b"1e999", "extra.x is NaN, infinite"),
        (b"9" * 5000, "extra.x is NaN, infinite or huge"),
        (b"[" * 70 + b"]" * 70, "extra.x[0][0] is nested over 64 deep"),
        (b"[" * 50_000, "nested over 64 deep"),
    ],
    ids=lambda value: repr(value[:12]),
)
def test_json_that_cannot_be_used_is_refused_with_its_cause(server, route, raw, named):
    result = server.send("POST", route, with_raw(route, raw))
    assert result.status == 400
    assert named in result.error


@pytest.mark.parametrize("body", [b"", b"[]", b"null", b'"a"', "{}".encode("utf-16")])
def test_a_body_that_is_no_object_is_refused(server, body):
    result = server.send("POST", CHAT, body)
    assert (result.status, result.error[:8]) == (400, "the body")


def test_a_byte_order_mark_is_accepted(server):
    assert server.send("POST", CHAT, json.dumps(body_for(CHAT)).encode("utf-8-sig")).status == 200


def test_a_compressed_body_is_refused_by_name(server):
    result = server.ask(CHAT, {"Content-Encoding": "zstd"})
    assert (result.status, "zstd" in result.error) == (415, True)


def test_lone_surrogates_are_mended_in_values_and_keys(server):
    tool = {"name": "f", "parameters": {"a": 1, "\udc00": 2, "b": "🦦"}}
    request = server.request_for(RESPONSES, prompt="a\ud83e", tools=[tool], model="\ud83e")
    assert request.messages[0]["content"] == "a\ufffd"
    assert list(request.tools[0]["parameters"].items()) == [("a", 1), ("\ufffd", 2), ("b", "🦦")]


def test_a_slow_sender_loses_its_place(server, monkeypatch):
    monkeypatch.setattr(bodies, "READ_SECONDS", 0.05)
    server.reset(queue=1)
    with server.begin(CHAT, body_for(CHAT), missing_bytes=1) as connection:
        assert connection.recv(4096).startswith(b"HTTP/1.1 408")
        assert server.ask(CHAT).status == 200


TEXTS = {"content": "a", "summary": "a", "output": "a"}


@pytest.mark.parametrize(
    ("shape", "fields"),
    [
        (ChatBody, {"messages": [{"role": "user", "content": "🦦" + "a" * 200_000}]}),
        (ChatBody, {"messages": HI, "escapes": '\\"' * 5000, "extra": [[]] * 10_000}),
        (ChatBody, {"messages": HI, "extra": [{"a": {}}] * 1000}),
        (ChatBody, {"messages": HI, "logit_bias": {f"{key}": 0.5 for key in range(3000)}}),
        (ChatBody, {"messages": [{"role": "assistant", "content": "a"}] * 500}),
        (MessagesBody, {"messages": HI * 500}),
        (MessagesBody, {"messages": [{"role": "user", "content": [{}] * 500}]}),
        (ResponsesBody, {"input": [{}] * 500}),
        (ResponsesBody, {"input": [TEXTS] * 500}),
        (ResponsesBody, {"input": "a", "tools": [{"name": "n" * 128, "tools": [{}] * 500}]}),
    ],
)
def test_translating_takes_no_more_memory_than_was_held_for_it(shape, fields):
    body = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()

    async def receive():
        return {"type": "http.request", "body": body}

    async def measure(share):
        http = HttpRequest({"type": "http", "headers": []}, receive)
        tracemalloc.start()
        try:
            document = await bodies.read_json(http, share)
            shape.read(document).request("m")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    with MemoryLimiter(1, 24 << 20).admit() as share:
        assert asyncio.run(measure(share)) <= share.request_bytes


@pytest.mark.parametrize(
    ("route", "image"),
    [
        (MESSAGES, lambda data: {"type": "image", "source": {"type": "base64", "data": data}}),
        (CHAT, lambda data: {"type": "image_url", "image_url": {"url": f"data:a/b;base64,{data}"}}),
    ],
    ids=["messages", "chat"],
)
def test_screenshots_do_not_make_a_body_too_large_and_text_is_never_cut(server, route, image):
    text = json.dumps({"data": "QUJD" * 5000})
    parts = [{"type": "text", "text": text}, *[image("QU+/" * 1_000_000 + "==")] * 3]
    later = [{"role": "assistant", "content": "Yes."}, *HI]
    messages = [{"role": "user", "content": parts}, *later]
    message, *_ = server.request_for(route, messages=messages).messages
    assert message["content"].split("\n") == [text, *[IMAGE_NOTE] * 3]


def test_a_document_of_plain_text_is_read(server):
    source = {"type": "text", "media_type": "text/plain", "data": "A heron."}
    request = server.request_for(MESSAGES, prompt=[{"type": "document", "source": source}])
    assert request.messages[0]["content"] == "A heron."
