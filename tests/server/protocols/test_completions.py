import pytest

from ouzel.llm.results import Logprob
from tests.server.calling import COMPLETIONS
from tests.server.scripted import answer, text


def scored(words, raw):
    top = (Logprob(token=2, bytes=b"or", logprob=-0.25),)
    return text(words, logprob=Logprob(token=1, bytes=raw, logprob=-2.0, top=top))


SCRIPT = answer(scored("caf", b"caf"), scored("", b"\xc3"), scored("é", b"\xa9"), reason="length")


@pytest.mark.filterwarnings("ignore:deprecated")  # the SDK says so of the whole route
def test_a_completion_has_its_text_logprobs_and_usage(server):
    server.service.plan(SCRIPT)
    completion = server.openai.completions.create(model="any", prompt="A", logprobs=1)
    (choice,) = completion.choices
    assert (choice.text, choice.finish_reason) == ("café", "length")
    assert choice.logprobs.tokens == ["caf", r"\xc3", r"\xa9"]
    assert choice.logprobs.text_offset == [0, 3, 4]
    assert choice.logprobs.top_logprobs[0] == {"or": -0.25, "caf": -2}
    assert (completion.usage.prompt_tokens, completion.usage.completion_tokens) == (900, 3)
    assert server.service.last.options == {"max_tokens": 16, "logprobs": 1}


def test_a_stream_adds_up_to_the_whole(server):
    # Not through the SDK, whose strict type forbids a chunk's null `finish_reason`.
    server.service.plan(SCRIPT, SCRIPT)
    whole = server.ask(COMPLETIONS, logprobs=1).json
    result = server.ask(
        COMPLETIONS, logprobs=1, stream=True, stream_options={"include_usage": True}
    )
    *chunks, last = result.events
    choices = [chunk["choices"][0] for chunk in chunks]
    assert "".join(choice["text"] for choice in choices) == "café"
    assert choices[-1]["finish_reason"] == "length"
    assert last["usage"] == whole["usage"]
    for name, column in whole["choices"][0]["logprobs"].items():
        assert [x for c in choices if c["logprobs"] for x in c["logprobs"][name]] == column


def test_a_last_token_that_shows_nothing_keeps_its_logprob(server):
    server.service.plan(answer(scored("", b"<x>"), reason="length"))
    (choice,) = server.ask(COMPLETIONS, logprobs=1, max_tokens=1).json["choices"]
    assert (choice["text"], choice["logprobs"]["tokens"]) == ("", ["<x>"])


@pytest.mark.parametrize(
    ("prompt", "expected"), [("a", "a"), (["a"], "a"), ([1, 2], [1, 2]), ([[1, 2]], [1, 2])]
)
def test_a_prompt_is_text_or_ids(server, prompt, expected):
    request = server.request_for(COMPLETIONS, prompt=prompt)
    assert (request.prompt, request.messages) == (expected, None)
