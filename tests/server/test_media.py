"""Images, audio and files are left out of a body as it arrives. Nothing else is touched."""

import asyncio
import base64
import json
import random
import tracemalloc

import pytest
from starlette.requests import Request as HttpRequest

from ouzel.protocols.failures import HttpError
from ouzel.server.bodies import read_json
from ouzel.server.memory_limiter import MemoryLimiter
from tests.server.calling import CHAT, HI, MESSAGES, RESPONSES

LEFT_OUT = "(left out)"
LETTERS = "ACGT" * 5000
PIXELS = base64.b64encode(random.Random(0).randbytes(3_000_000)).decode()
SPELLINGS = {  # as they stand between the quotes
    "plain": lambda data: data,
    "escaped slashes": lambda data: data.replace("/", r"\/"),
    "escaped pluses": lambda data: data.replace("+", r"\u002B"),
    "line breaks": lambda data: r"\r\n".join(data[i : i + 76] for i in range(0, len(data), 76)),
    "URL-safe": lambda data: data.replace("+", "-").replace("/", "_"),
}


def source(data, media_type="image/png", kind="base64"):
    return {"type": kind, "media_type": media_type, "data": data}


def with_a_screenshot(route, data):
    """A conversation that has gone on since."""
    url = f"data:image/png;base64,{data}"
    part = {
        MESSAGES: {"type": "image", "source": source(data)},
        CHAT: {"type": "image_url", "image_url": {"url": url}},
        RESPONSES: {"type": "input_image", "image_url": url},
    }[route]
    turns = [{"role": "user", "content": [part]}, {"role": "assistant", "content": "Yes."}, *HI]
    return {"input" if route == RESPONSES else "messages": turns}


@pytest.mark.parametrize("route", [CHAT, MESSAGES, RESPONSES])
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_large_image_is_treated_as_a_small_one_in_any_spelling(server, route, spelling):
    assert server.post(route, with_a_screenshot(route, "AAAA")).status == 200
    small = server.service.last
    body = json.dumps(with_a_screenshot(route, "@")).replace("@", SPELLINGS[spelling](PIXELS))
    assert server.send("POST", route, body.encode()).status == 200
    assert server.service.last.messages == small.messages


def test_text_beside_a_screenshot_is_never_cut(server):
    body = with_a_screenshot(MESSAGES, PIXELS)
    arguments = {"data": LETTERS, "url": LETTERS, "source": source(LETTERS)}
    document = {"type": "document", "source": source(LETTERS, "text/plain", "text")}
    call = {"type": "tool_use", "id": "1", "name": "f", "input": arguments}
    body["messages"][:0] = [
        {"role": "user", "content": [document]},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": "a"}]},
    ]
    assert server.post(MESSAGES, body).status == 200
    first, second, *_ = server.service.last.messages
    assert LETTERS in str(first["content"])
    assert second["tool_calls"][0]["function"]["arguments"] == arguments


def read(body, cuts, request_memory_bytes=24 << 20):
    """The parsed body, if it arrives in pieces that end at the cuts."""
    chunks = (body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))

    async def receive():
        chunk = next(chunks, None)
        return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

    with MemoryLimiter(1, request_memory_bytes).admit() as share:
        return asyncio.run(read_json(HttpRequest({"type": "http", "headers": []}, receive), share))


def every_place(media, text):
    """A body with `media` wherever that may go, and `text` in places that look the same."""
    url, text_url = f"data:image/png;base64,{media}", f"data:text/csv;charset=utf-8;base64,{text}"
    image = {"type": "image", "source": source(media)}
    decoy = {"content": [{"type": "image", "source": source(text)}], "image_url": text}
    parts = [
        image,
        {"type": "document", "source": source(media, "application/pdf"), "context": text},
        {"type": "document", "source": {"type": "content", "content": [image]}},
        {"type": "tool_result", "content": [image, {"type": "text", "text": text}]},
        {"type": "image_url", "image_url": {"url": url, "detail": "low"}},
        {"type": "input_audio", "input_audio": {"data": media, "format": "wav"}},
        {"type": "file", "file": {"file_data": url, "filename": "a.png"}},
        {"type": "input_file", "file_data": media},
        {"type": "input_image", "image_url": url},
        {"type": "image_url", "image_url": {"url": f"https://images.invalid/{text}"}},
        {"type": "document", "source": source(text, "text/plain", "text")},
        {"type": "document", "source": source(text, "Text/Plain")},
        {"type": "file", "file": {"file_data": text_url}},
        {"type": "input_file", "file_data": text_url},
        {"type": "tool_result", "content": [{"type": "image", "data": media, "mimeType": "x/y"}]},
        {"type": "audio", "base64": media},
        {"type": "tool_result", "content": [{"type": "sequence", "data": text}, {"data": text}]},
        {"type": "tool_use", "input": {"messages": [decoy], **decoy}},
        {"type": "text", "text": json.dumps(decoy) + '\\"]}, é🦦\\'},
    ]
    return {
        "messages": [
            {"content": parts, "images": [media, media]},
            {"tool_calls": [{"function": {"arguments": decoy}}], "content": text},
        ],
        "input": [
            {"type": "function_call_output", "output": parts[7:9]},
            {"type": "function_call", "arguments": decoy, "n": [1, None]},
            {"type": "image_generation_call", "result": media},
            {"type": "other", "result": text},
        ],
        "tools": [{"input_schema": decoy, "parameters": {"messages": [decoy]}}],
    }


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("seed", range(20))
def test_only_media_are_left_out_in_any_key_order_and_any_chunks(seed):
    rng, text = random.Random(seed), PIXELS[:1500]
    document = shuffled(every_place(PIXELS[: rng.choice([1500, 150_000])], text), rng)
    written = json.dumps(document, indent=rng.choice([None, 1]), ensure_ascii=seed % 2)
    if seed % 3:
        written = written.replace("/", r"\/").replace("+", r"\u002b").replace("ta", r"t\u0061")
    body = written.encode()
    cuts = sorted(rng.sample(range(len(body)), rng.choice([20, 3000])))
    # Its limit for a body is under the larger payloads.
    assert read(body, cuts, request_memory_bytes=3 << 19) == every_place(LEFT_OUT, text)


@pytest.mark.parametrize("chunk_bytes", [61, 1000, 500_000])
@pytest.mark.parametrize("is_typed_first", [True, False])
def test_the_limit_of_a_body_is_exact_in_any_chunks(chunk_bytes, is_typed_first):
    def document(text, media):
        sources = [source(text, "text/plain", "text"), source(media)]
        ordered = [dict(sorted(one.items(), reverse=is_typed_first)) for one in sources]
        return {"messages": [{"content": [{"source": one} for one in ordered]}]}

    def sent(text):
        body = json.dumps(document(text, PIXELS[:120_000])).encode()
        return read(
            body, range(chunk_bytes, len(body), chunk_bytes), request_memory_bytes=12 * 100_000
        )

    fitting = "a" * (100_000 - len(json.dumps(document("", LEFT_OUT))))
    assert sent(fitting) == document(fitting, LEFT_OUT)
    for text in (fitting + "a", fitting * 2):
        with pytest.raises(HttpError, match="the body is over the limit"):
            sent(text)


def test_a_body_of_screenshots_never_takes_more_than_twice_its_limit():
    parts = [{"source": {"data": PIXELS, "type": "base64"}}] * 4
    body = json.dumps({"messages": [{"content": parts}]}).encode()
    tracemalloc.start()
    try:
        read(body, range(0, len(body), 1 << 16))
        assert tracemalloc.get_traced_memory()[1] < 4 << 20
    finally:
        tracemalloc.stop()
