"""Several answers to one request: `n`, and lists of prompts."""

import pytest

from ouzel.errors import ReadError
from tests import chats
from tests.server.calling import CHAT, COMPLETIONS, HI, body_for, eventually
from tests.server.scripted import Wait, answer, call
from tests.server.test_async_engine import SHORT, metric, text_of


def test_the_sdk_sorts_interleaved_chunks_into_their_choices(server, short_waits):
    server.service.plan(
        answer("a", Wait(0.1), "b"), answer("c", reason="length"), answer(call("f"))
    )
    options = {"model": "any", "messages": HI, "stream_options": {"include_usage": True}}
    with server.openai.chat.completions.stream(n=3, **options) as stream:
        chunks = [event.chunk for event in stream if event.type == "chunk"]
        completion = stream.current_completion_snapshot
    endings = [(one.message.content, one.finish_reason) for one in completion.choices]
    assert endings == [("ab", "stop"), ("c", "length"), ("", "tool_calls")]
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == (900, 6)
    assert len({chunk.id for chunk in chunks}) == 1
    for index in range(3):
        reasons = [c.finish_reason for chunk in chunks for c in chunk.choices if c.index == index]
        assert [bool(reason) for reason in reasons] == [False] * (len(reasons) - 1) + [True]


def test_each_choice_is_the_answer_to_the_next_seed_and_they_share_the_prefill(serve, mixed_gguf):
    server, fields = serve(mixed_gguf), {**SHORT, "prompt": chats.prose(600), "temperature": 5}
    choices = server.ask(CHAT, n=3, **fields).json["choices"]
    assert metric(server, "cached_tokens_total") > 2 * 500
    alone = [text_of(server.ask(CHAT, **fields | {"seed": seed})) for seed in (1, 2, 3)]
    assert [choice["message"]["content"] for choice in choices] == alone
    assert len(set(alone)) == 3


@pytest.mark.parametrize("prompts", [["one", "and two"], [[1, 2, 3], [4] * 7]])
def test_a_list_of_prompts_is_answered_in_its_order(serve, mixed_gguf, prompts):
    server, fields = serve(mixed_gguf), {**SHORT, "temperature": 5, "n": 2}
    result = server.ask(COMPLETIONS, prompt=prompts, **fields).json
    alone = [server.ask(COMPLETIONS, prompt=one, **fields).json["choices"] for one in prompts]
    texts = [choice["text"] for choices in alone for choice in choices]
    assert [(one["index"], one["text"]) for one in result["choices"]] == list(enumerate(texts))
    assert (result["usage"]["prompt_tokens"], result["usage"]["completion_tokens"]) == (10, 24)


@pytest.mark.parametrize("stream", [False, True])
def test_one_bad_prompt_refuses_the_list_and_stops_the_others(serve, mixed_gguf, gate, stream):
    server = serve(mixed_gguf, context=2000)
    result = server.ask(COMPLETIONS, prompt=[chats.prose(1500), chats.prose(2500)], stream=stream)
    assert (result.status, result.error) == (400, "prompt is too long: 2500 tokens > 2000 maximum")
    eventually(lambda: metric(server, "requests_total", outcome="disconnected") == 1, seconds=10)


def test_a_late_failure_of_one_choice_ends_the_stream(server):
    server.service.plan(answer("a", Wait()), [*answer("b")[:-1], ReadError("the disk failed")])
    assert server.ask(CHAT, n=2, stream=True).events[-1]["error"]["message"] == "the disk failed"


def test_a_disconnect_closes_every_choice(server):
    server.service.plan(*[answer("a", Wait())] * 3)
    with server.begin(CHAT, body_for(CHAT, n=3)):
        eventually(lambda: len(server.service.streams) == 3)
    eventually(lambda: [one.closings for one in server.service.streams] == [1, 1, 1])


def test_the_first_choice_reserves_the_prompts_of_all(server):
    server.reset(request_memory_bytes=4 << 20)
    server.service.plan(answer(Wait()), *[[Wait()]] * 63)
    assert server.ask(CHAT, n=64, max_tokens=1).status == 413
