"""The public names, and what they do with bad arguments."""

import gc
import json
import logging
import re
import weakref

import numpy as np
import pytest

import ouzel
from ouzel.llm import loading
from tests import tiny
from tests.chat import thinking


def test_the_public_names_are_these():
    assert [getattr(ouzel, name).__name__ for name in dir(ouzel)] == [
        "Answer", "BudgetError", "ContextError", "Logprob", "Model", "ModelChangedError",
        "ModelError", "OuzelError", "ParseError", "Piece", "ReadError", "RequestError", "Stats",
        "ToolCall", "load",
    ]  # fmt: skip


def test_logits_have_a_float32_row_for_each_token(model):
    logits = model.logits(np.array(model.tokenizer.encode("Hello")))
    assert (logits.shape, logits.dtype) == ((5, tiny.VOCABULARY), np.float32)


def test_stream_takes_messages_as_chat_does(model):
    messages, options = [{"role": "user", "content": "<|end|>\udce9"}], {"max_tokens": 9, "seed": 1}
    pieces = list(model.stream(messages, **options))
    assert "".join(piece.text for piece in pieces) == model.chat(messages, **options).text
    # Five special tokens and two roles. One in the content stays text, and a bad unit is U+FFFD.
    assert pieces[-1].stats.prompt_tokens == 5 + len("user" + "assistant" + "<|end|>") + 3


def test_without_a_budget_it_takes_a_share_of_what_is_available_and_says_so(
    mixed_gguf, monkeypatch, caplog, smallest_budget
):
    monkeypatch.setattr(loading, "available_bytes", lambda: 4 << 30)
    with caplog.at_level(logging.INFO, "ouzel"), ouzel.load(mixed_gguf) as model:
        assert (model.budget_bytes, model.context) == (3 << 30, 8192)
    assert "3 GiB" in caplog.text
    monkeypatch.setattr(loading, "available_bytes", lambda: 1 << 20)
    with pytest.raises(ouzel.BudgetError, match="only 1 MiB of memory is available"):
        ouzel.load(mixed_gguf)


def test_a_budget_beyond_the_machine_gets_a_warning_if_the_model_would_use_it(
    mixed_gguf, monkeypatch, caplog
):
    for available, warnings in [(1 << 30, 0), (1 << 20, 1)]:
        monkeypatch.setattr(loading, "available_bytes", lambda nbytes=available: nbytes)
        ouzel.load(mixed_gguf, memory="64GiB").close()
        assert caplog.text.count("lower `memory`") == warnings


def test_sampling_defaults_come_from_the_models_files(tmp_path):
    gguf = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], keys={"general.sampling.top_k": 1})
    folder = tiny.write_folder(tmp_path / "folder", tiny.transformers_model())
    (folder / "generation_config.json").write_text(json.dumps({"top_k": 1, "top_p": "bad"}))
    for path in (gguf, folder):
        with ouzel.load(path) as model:
            options = {"max_tokens": 20, "ignore_eos": True, "seed": 1}
            greedy = model.generate("abc", temperature=0, **options).tokens
            assert model.generate("abc", temperature=9, **options).tokens == greedy
            assert model.generate("abc", temperature=9, top_k=0, **options).tokens != greedy


@pytest.mark.parametrize(
    "options",
    [
        {"memory": "lots"}, {"context": 0}, {"context": 8193}, {"context": 1.5}, {"threads": 0},
        {"threads": "2"}, {"device": "tpu"}, {"kv_type": "int4"},
    ],
)  # fmt: skip
def test_bad_options_for_loading_are_refused_with_their_value(mixed_gguf, options):
    (value,) = options.values()
    with pytest.raises(ouzel.RequestError, match=str(value)):
        ouzel.load(mixed_gguf, **options)


@pytest.mark.parametrize(
    "options",
    [
        {"max_tokens": 0}, {"max_tokens": True}, {"temperature": -1}, {"temperature": float("nan")},
        {"temperature": "1"}, {"top_k": -2}, {"top_k": 2**70}, {"top_p": 1.5}, {"min_p": 2},
        {"repetition_penalty": 0}, {"presence_penalty": float("inf")}, {"seed": 2**64},
        {"stop": 5}, {"stop": [5]}, {"stop": b"x"}, {"progress": 1},
        {"ignore_eos": "false"}, {"temprature": 1},
    ],
)  # fmt: skip
def test_bad_options_for_generating_are_refused_by_name_before_the_stream_starts(model, options):
    with pytest.raises(ouzel.RequestError, match=next(iter(options))):
        model.stream("abc", **options)


@pytest.mark.parametrize(
    "prompt", ["", [], [-1], [260], [1.0], [True], ["a"], [[1]], None, b"a", {}]
)
def test_bad_prompts_are_refused(model, prompt):
    for use in (model.stream, model.logits):
        with pytest.raises(ouzel.RequestError):
            use(prompt)


@pytest.mark.parametrize("length", [3000, 6000])
def test_a_prompt_past_the_context_is_refused_with_options_that_work(
    mixed_gguf, smallest_budget, length
):
    with (
        ouzel.load(mixed_gguf, memory=smallest_budget(mixed_gguf)) as model,
        pytest.raises(
            ouzel.ContextError, match=f"{length} tokens.* holds {model.context}"
        ) as error,
    ):
        model.generate("x" * length)
    context, memory = re.search(r'context=(\d+), memory="(\w+)"', str(error.value)).groups()
    with ouzel.load(mixed_gguf, memory=memory, context=int(context)) as model:
        assert model.generate("x" * length, max_tokens=1).stats.prompt_tokens == length


def test_a_huge_prompt_is_refused_without_being_tokenized_whole(model):
    for prompt in ("x" * 50_000_000, [{"role": "user", "content": "x" * 50_000_000}]):
        with pytest.raises(ouzel.ContextError, match="over 8192 tokens") as refusal:
            model.stream(prompt)
        assert refusal.value.prompt_tokens == pytest.approx(50_000_000, rel=0.01)


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    with ouzel.load(thinking.write_model(tmp_path_factory.mktemp("thinking"))) as model:
        seed, answer = thinking.find_answer(model)
        yield model, {**thinking.OPTIONS, "seed": seed}, answer


def test_reasoning_comes_apart_from_the_answer_in_chats_only(thinker):
    model, options, answer = thinker
    thought, said = model.tokenizer.decode(answer.tokens).split("</think>")
    assert (answer.reasoning, answer.text) == (thought.strip(), said.lstrip("\n"))
    pieces = list(model.stream(thinking.QUESTION, think=True, **options))
    assert "".join(piece.reasoning for piece in pieces) == answer.reasoning
    assert "".join(piece.text for piece in pieces) == answer.text
    raw = model.generate("Why?<|im_end|><think>", **options)
    assert (raw.reasoning, raw.text) == ("", f"{thought}</think>{said}")


def test_stop_strings_apply_to_the_answer_only(thinker):
    model, options, answer = thinker
    stops = [answer.reasoning[5:12], answer.text[10:17]]
    stopped = model.chat(thinking.QUESTION, stop=stops, **options)
    assert (stopped.reasoning, stopped.text) == (answer.reasoning, answer.text[:10])


def test_think_reaches_the_template(thinker):
    model, options, answer = thinker
    direct = model.chat(thinking.QUESTION, think=False, **options | {"max_tokens": 9})
    assert direct.stats.prompt_tokens == answer.stats.prompt_tokens + 1
    assert (direct.reasoning, direct.text) == ("", model.tokenizer.decode(direct.tokens))


def test_a_model_without_a_switch_ignores_think_and_says_so_once(model, caplog):
    options = {"max_tokens": 9, "seed": 1}
    expected = model.chat(thinking.QUESTION, **options).tokens
    assert "no switch" not in caplog.text
    for think in (True, False):
        assert model.chat(thinking.QUESTION, think=think, **options).tokens == expected
    assert caplog.text.count("no switch") == 1


@pytest.mark.parametrize(
    ("prompt", "think"), [("raw", True), ([1], False), (thinking.QUESTION, "no")]
)
def test_think_is_refused_unless_it_is_a_boolean_for_messages(model, prompt, think):
    with pytest.raises(ouzel.RequestError, match="think"):
        model.stream(prompt, think=think)


@pytest.fixture
def no_collections():
    gc.disable()
    yield
    gc.enable()


def test_a_tokenizer_outlives_its_model_without_keeping_the_weights(mixed_gguf, no_collections):
    model = ouzel.load(mixed_gguf)
    tokenizer, backend = model.tokenizer, weakref.ref(model.engine.core.runner.backend)
    ids = tokenizer.encode("Hello")
    del model
    assert backend() is None
    assert tokenizer.encode("Hello") == ids


def test_a_model_is_freed_at_once_after_a_request_has_failed(mixed_gguf, no_collections):
    model = ouzel.load(mixed_gguf)
    backend = weakref.ref(model.engine.core.runner.backend)
    with pytest.raises(ZeroDivisionError):
        model.generate("Hello", progress=lambda done, total: 1 / 0)
    del model
    assert backend() is None
