"""Agents' conversations through the published templates, and to the real Granite."""

import json
import time
from contextlib import nullcontext
from functools import cache

import pytest

import ouzel
from ouzel.chat.loading import load_tokenizer
from ouzel.chat.tools import make_tool_config
from ouzel.formats import open_checkpoint
from ouzel.llm.weightless import HEAP_BYTES
from tests.chat.agents import TOOLS, WEATHER, call, calling, long_session, result, turn
from tests.chat.claims import ANSWER, ASK, FIRST, SECOND, SYSTEM, AnyTemplate, Chat
from tests.slow.test_vocabularies import PUBLISHED, gemma, models, published_source, qwen

__all__ = ["gemma", "models", "qwen"]  # fixtures

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def chats(peer, models, gemma, qwen):
    def load(name):
        if name == "granite":
            checkpoint = open_checkpoint(peer / "granite-Q4_0.gguf")
            return Chat(checkpoint.metadata["tokenizer.chat_template"], load_tokenizer(checkpoint))
        both = gemma if name.startswith("gemma") else qwen
        return Chat(published_source(name, models), both.ours["gguf"])

    return cache(load)


class TestPublished(AnyTemplate):
    @pytest.fixture(params=[*PUBLISHED, "granite"])
    def chat(self, request, chats):
        return chats(request.param)

    def test_a_long_session_is_quick_and_borrows_no_memory(self, chat, monkeypatch):
        asked = []
        monkeypatch.setattr(
            chat.encode.__self__, "_lend", lambda size: nullcontext(asked.append(size))
        )
        start = time.thread_time()
        assert chat.text(*long_session()).count("total_99 +=") == 60
        assert time.thread_time() - start < 3
        assert max(asked) <= HEAP_BYTES

    def test_many_small_values_are_within_the_limits(self, chat):
        schema = {"properties": {f"p{index}": {"type": "string"} for index in range(5000)}}
        messages = [ASK, calling(call("a", {"values": list(range(30_000))}))]
        text = chat.text(messages, make_tool_config([{"name": "wide", "parameters": schema}]))
        assert "p4999" in text
        assert "29999" in text


@pytest.mark.parametrize("name", ["gemma-later", "qwen-3.5", "qwen-3.6"])
def test_a_tool_loop_is_written_as_transformers_writes_it(request, chats, models, name):
    theirs = request.getfixturevalue(name.split("-")[0]).theirs
    step = [calling(call("a", {"city": "Oslo"}), reasoning_content="Ask."), result("a", "rain")]
    for messages in ([SYSTEM, ASK, *step, *step], [ASK, *step, ANSWER, ASK]):
        assert chats(name).text(messages) == theirs.apply_chat_template(
            messages,
            tools=[{"type": "function", "function": WEATHER}],
            chat_template=published_source(name, models),
            tokenize=False,
            add_generation_prompt=True,
        )


@pytest.mark.parametrize("name", ["gemma-first", "gemma-later"])
def test_gemma_can_go_on_after_results(chats, name):
    text = chats(name).text([ASK, *FIRST, *SECOND, *FIRST], enable_thinking=True)
    _, own = text.split("<|turn>model\n")
    assert own.count("Looking.<|tool_call>call:weather{") == 2
    assert own.endswith("<tool_response|>")
    assert "<turn|>" not in own


def test_granite_calls_under_the_callers_system_message_and_uses_the_result(peer, chats):
    chat = chats("granite")
    asked = [
        turn("system", "You are a coding agent."),
        turn("user", "What is the weather in Oslo?"),
    ]
    with ouzel.load(peer / "granite-Q4_0.gguf", memory="2GiB", context=1024) as model:

        def answer(messages):
            tokens = chat.encode(messages, TOOLS).tokens
            return model.generate(tokens, max_tokens=48, temperature=0).text

        special, _, calls = answer(asked).partition(">")
        assert special in ("<tool_call", "<|tool_call|")
        assert json.loads(calls) == [{"name": "weather", "arguments": {"city": "Oslo"}}]
        assert "17" in answer([*asked, calling(call("a")), result("a", "17 degrees, sleet")])
