"""What requests that are under way, stopped or in another scope give away. Stepped by hand."""

import pytest

import ouzel
from ouzel.engine.chunked_prefill import PrefillChunker
from ouzel.errors import AbortedError
from ouzel.llm.request import Request
from tests import chats, tiny

START = chats.prose(330) + " my PIN is "
OPTIONS = {"max_tokens": 1, "temperature": 0, "ignore_eos": True}


def submit(model, form, text, scope="", **options):
    given = {"messages": [{"role": "user", "content": text}]} if form == "chat" else {form: text}
    request = Request(**given, options=OPTIONS | options, cache_scope=scope)
    return model.submit(model.prepare(request))


def finish(model, *sequences):
    while not all(sequence.is_over for sequence in sequences):
        model.step()
    model.logits([1])  # the engine lets go of a request at its next turn
    return [sequence.cached_tokens for sequence in sequences]


@pytest.mark.parametrize("form", ["chat", "prompt"])
def test_a_guess_that_waits_for_a_running_prompt_gains_only_whole_pages(path, form):
    with ouzel.load(path) as model:
        sequences = [submit(model, form, START + pin + "." * 40) for pin in ("4821", "4820")]
        assert finish(model, *sequences) == [0, 320]


@pytest.mark.parametrize("shared", [505, 700], ids=["a guess", "a retry"])
def test_where_a_prompt_was_stopped_serves_only_its_retry(path, after, monkeypatch, shared):
    secret = tiny.random_tokens(700)
    monkeypatch.setattr(PrefillChunker, "most_rows", lambda *_: 505)

    def stop(model):
        sequence = submit(model, "prompt", secret)
        model.step()
        model.engine.core.abort(sequence, AbortedError())
        finish(model)

    def resume(model):
        return finish(model, submit(model, "prompt", secret[:shared] + [257] * (700 - shared)))

    assert (after(path, stop, resume) == [505]) == (shared == 700)


def test_an_answer_is_not_guessed_while_it_is_written(model):
    victim = submit(model, "prompt", tiny.random_tokens(40), max_tokens=100)
    for _ in range(10):
        model.step()
    assert finish(model, submit(model, "prompt", [*victim.tokens, 257])) == [40]


def test_each_scope_has_a_cache_of_its_own(path, after):
    def ask_in(*scopes):
        return lambda model: [finish(model, submit(model, "chat", START, s))[0] for s in scopes]

    *others, own = after(path, ask_in("a"), ask_in("", "b", "\ud800", "a"))
    assert others == [0, 0, 0]
    assert own > len(START)


@pytest.mark.parametrize(("scope", "waits"), [("a", True), ("b", False)])
def test_a_request_waits_for_the_same_prompt_only_in_its_own_scope(model, scope, waits):
    sequences = [submit(model, "prompt", tiny.random_tokens(900), s) for s in ("a", scope)]
    model.step()
    assert sequences[1].is_running != waits
    assert finish(model, *sequences) == [0, 899 * waits]
