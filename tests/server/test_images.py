"""Images through the three protocols, sent by the official clients to a model that sees."""

import asyncio
import base64
import json
import random
import socket
import tracemalloc

import anthropic
import openai
import pytest
from starlette.requests import Request as HttpRequest

import ouzel
from ouzel.chat.messages import images_in
from ouzel.server.bodies import read_json
from ouzel.server.memory_limiter import MemoryLimiter
from tests.images import seeing
from tests.images.pictures import asking, noise, saved
from tests.server.calling import CHAT, MESSAGES, RESPONSES
from tests.server.test_media import SPELLINGS, every_place, shuffled, with_a_screenshot

ONE, OTHER = saved(noise(61, 47)), saved(noise(61, 47, seed=1))
TOKENS = 8


def url_of(data):
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def by_chat(server, url, is_result=False):
    content = [{"type": "image_url", "image_url": {"url": url}}, {"type": "text", "text": "What?"}]
    call = {"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}
    turns = [
        {"role": "user", "content": "Look." if is_result else content},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": content},
    ]
    answer = server.openai.chat.completions.create(
        model="m", messages=turns if is_result else turns[:1], max_tokens=TOKENS, temperature=0
    )
    return answer.choices[0].message.content, answer.usage.prompt_tokens


def by_responses(server, url, is_result=False):
    content = [{"type": "input_image", "image_url": url}, {"type": "input_text", "text": "What?"}]
    items = [
        {"role": "user", "content": "Look." if is_result else content},
        {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": content},
    ]
    answer = server.openai.responses.create(
        model="m", input=items if is_result else items[:1], max_output_tokens=TOKENS, temperature=0
    )
    return answer.output_text, answer.usage.input_tokens


def by_messages(server, url, is_result=False):
    source = {"type": "url", "url": url}
    if url.startswith("data:"):
        source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
    content = [{"type": "image", "source": source}, {"type": "text", "text": "What?"}]
    call = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
    result = {"type": "tool_result", "tool_use_id": "1", "content": content}
    turns = [
        {"role": "user", "content": "Look." if is_result else content},
        {"role": "assistant", "content": [call]},
        {"role": "user", "content": [result]},
    ]
    asked = {"model": "m", "messages": turns if is_result else turns[:1]}
    answer = server.anthropic.messages.create(
        **asked, max_tokens=TOKENS, extra_body={"temperature": 0}
    )
    tokens = answer.usage.input_tokens + answer.usage.cache_read_input_tokens
    assert server.anthropic.messages.count_tokens(**asked).input_tokens == tokens
    return "".join(block.text for block in answer.content), tokens


CLIENTS = [by_chat, by_responses, by_messages]
REFUSALS = (openai.BadRequestError, anthropic.BadRequestError)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return seeing.write_folder(tmp_path_factory.mktemp("seeing") / "tiny", "qwen3_5")


@pytest.fixture(scope="module")
def in_python(folder):
    call = {"id": "1", "function": {"name": "look", "arguments": {}}}
    before = [{"role": "user", "content": "Look."}, {"role": "assistant", "tool_calls": [call]}]
    with ouzel.load(folder) as model:

        def answer(image, is_result):
            result = asking(image, "What?", role="tool") | {"tool_call_id": "1"}
            messages = [*before, result] if is_result else [asking(image, "What?")]
            found = model.chat(messages, max_tokens=TOKENS, temperature=0)
            return found.text, found.stats.prompt_tokens

        yield answer


@pytest.mark.parametrize("is_result", [False, True], ids=["question", "result"])
def test_every_protocol_answers_as_python_does(serve, folder, in_python, is_result):
    server, expected = serve(folder), [in_python(image, is_result) for image in (ONE, OTHER)]
    assert expected[0] != expected[1]
    for ask in CLIENTS:
        assert [ask(server, url_of(image), is_result) for image in (ONE, OTHER)] == expected


def test_a_bad_image_is_refused_in_a_question_and_noted_in_a_result(serve, folder, in_python):
    server, huge = serve(folder), bytearray(saved(noise(40, 40), "BMP"))
    huge[18:26] = (9000).to_bytes(4, "little") * 2
    for data, cause in [(ONE[:-2000], "is damaged"), (bytes(huge), "has 9000 by 9000 pixels")]:
        for ask in CLIENTS:
            with pytest.raises(REFUSALS, match=rf"the image in \w+\[0\].content\[0\] {cause}"):
                ask(server, url_of(data))
            assert ask(server, url_of(data), True) == in_python(data, True)


def test_no_path_is_opened_and_no_url_is_fetched(serve, folder, tmp_path):
    server = serve(folder)
    (path := tmp_path / "secret.png").write_bytes(ONE)
    with socket.create_server(("127.0.0.1", 0)) as bait:
        names = [str(path), path.as_uri(), f"http://127.0.0.1:{bait.getsockname()[1]}/a.png"]
        for name in names:
            for ask in CLIENTS:
                with pytest.raises(REFUSALS, match="never fetches or opens"):
                    ask(server, name)
                assert ask(server, name, True) == ask(server, "/absent.png", True)
            parts = [{"type": "image", key: name} for key in ("image", "path", "url", "data")]
            for turn in [*({"content": [part]} for part in parts), {"images": [name]}]:
                body = {"messages": [{"role": "user", **turn}], "opens_paths": True}
                assert "the image in messages[0]" in server.post(CHAT, body).error
        bait.setblocking(False)
        with pytest.raises(BlockingIOError):
            bait.accept()


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_an_image_over_the_limit_of_a_body_arrives_whole(server, spelling):
    server.service.has_sight, data = True, random.Random(0).randbytes(2_200_001)
    text = SPELLINGS[spelling](base64.b64encode(data).decode())
    for route in (CHAT, MESSAGES, RESPONSES):
        body = json.dumps(with_a_screenshot(route, "@")).replace("@", text)
        assert server.send("POST", route, body.encode()).status == 200
        assert [image.source for image in images_in(server.service.last.messages)] == [data]


def test_images_count_against_the_memory_for_requests(server):
    body = with_a_screenshot(CHAT, "A" * 2_000_000)
    for memory_bytes, status in [(1_600_000, 413), (3_000_000, 200)]:
        server.reset(request_memory_bytes=memory_bytes)
        server.service.has_sight = True
        result = server.post(CHAT, body)
        assert result.status == status
        assert status == 200 or "smaller images, or raise --memory" in result.error


def read(body, cuts, memory_bytes):
    chunks = (body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))

    async def receive():
        chunk = next(chunks, None)
        return {"type": "http.request", "body": chunk or b"", "more_body": chunk is not None}

    http, files = HttpRequest({"type": "http", "headers": []}, receive), []
    with MemoryLimiter(1, memory_bytes).admit() as share:
        return asyncio.run(read_json(http, share, files)), files


@pytest.mark.parametrize("seed", range(8))
def test_files_are_decoded_in_any_key_order_and_any_chunks(seed):
    rng = random.Random(seed)
    data = rng.randbytes(rng.choice([1200, 200_000]) + seed)
    written = json.dumps(shuffled(every_place(base64.b64encode(data).decode(), "a" * 1500), rng))
    body = (written.replace("/", r"\/").replace("+", r"\u002b") if seed % 2 else written).encode()
    cuts = sorted(rng.sample(range(len(body)), rng.choice([20, 2000])))
    document, files = read(body, cuts, 6 << 20)
    assert files == [data] * json.dumps(document).count("(file ") != []


def test_a_body_of_images_takes_little_more_than_their_files():
    """It is over 32 MiB too, which is the limit of any other body."""
    parts = [{"source": {"data": "A" * 12_000_000, "type": "base64"}}] * 3
    body = json.dumps({"messages": [{"content": parts}]}).encode()
    tracemalloc.start()
    try:
        files = read(body, range(0, len(body), 1 << 16), 48 << 20)[1]
        assert sum(map(len, files)) == 27_000_000 < tracemalloc.get_traced_memory()[1] < 36_000_000
    finally:
        tracemalloc.stop()
