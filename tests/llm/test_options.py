"""An option is declared once and reaches every front, whose errors name it in their own way."""

import re
import threading

import pytest

import ouzel
from ouzel.cli.entry import ouzel as commands
from ouzel.engine.sampling_params import SamplingParams
from ouzel.errors import AbortedError
from ouzel.llm.config import EngineConfig
from ouzel.llm.request import Request
from ouzel.memory import PageKind
from ouzel.options import flag, options_of
from ouzel.protocols import ChatBody, CompletionsBody, MessagesBody, ResponsesBody
from tests import tiny

ASK = [{"role": "user", "content": "Hi"}]
FLAGGED = {name: option for name, option in options_of(SamplingParams).items() if option.help}
BODIES = {
    ChatBody: {"messages": ASK},
    CompletionsBody: {"prompt": "Hi"},
    MessagesBody: {"messages": ASK},
    ResponsesBody: {"input": "Hi"},
}


def flags(command):
    return {name for parameter in commands.commands[command].params for name in parameter.opts}


@pytest.mark.parametrize("command", ["run", "chat", "batch", "serve"])
def test_a_command_has_a_flag_for_every_option(command):
    names = [*options_of(EngineConfig), *(FLAGGED if command != "serve" else ())]
    assert flags(command) >= set(map(flag, names))


@pytest.mark.parametrize("shape", BODIES)
def test_a_protocol_passes_every_sampling_option_on(shape):
    given = {name: ["x"] if one.repeats else one.kind(1) for name, one in FLAGGED.items()}
    assert shape.read(BODIES[shape] | given).request("m").options == given


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"memory": "1MiB"}, r'works is memory="\d+MiB"$'),
        ({"device": "cpu", "gpu_memory": "1GiB"}, r'`gpu_memory` has no use with device="cpu"'),
        ({"device": "cuda"}, r'use device="cpu"$'),
        ({"speculate": "head"}, r'use speculate="ngrams"$'),
        ({"prompt_cache_size": "1GiB"}, r"add `prompt_cache`$"),
        ({"gpu_memory": "lots"}, r"^gpu_memory: 'lots' is not a size"),
        ({"context": 10**6}, r"use context=8192 or less$"),
        ({"chat_template": "{{ messages }}"}, r"^chat_template takes a file's path"),
        ({"kv_type": "int8"}, r"^kv_type must be float16 or float32"),
        ({"context": 4}, r"use context=\d+$"),
        ({}, r"use generate\(\) .* `chat_template` for another$"),
    ],
)
def test_a_python_caller_is_told_of_no_flag(tmp_path, options, remedy):
    keys = None if options else {"tokenizer.chat_template": None}
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"], layers=1, keys=keys)
    with (
        pytest.raises(ouzel.OuzelError, match=remedy) as refusal,
        ouzel.load(path, **options) as model,
    ):
        model.chat(ASK)
    assert not re.search(r"\s--\w", str(refusal.value))


def test_a_command_names_a_bad_sampling_option_by_its_flag(command):
    assert "--top-p must be a number" in command("run", "absent", "Hi", "--top-p=2").stderr


def test_an_aborted_request_ends_with_an_error_and_frees_its_place(model):
    endless = model.prepare(Request(prompt=[1, 2], options={"ignore_eos": True}))
    running, waiting = model.submit(endless), model.submit(endless)
    model.abort(waiting)
    model.step()
    aborting = threading.Thread(target=model.abort, args=[running])
    aborting.start()
    aborting.join()
    model.step()
    assert [type(piece) for piece in running.output.pieces] == [ouzel.Piece, AbortedError]
    assert [type(piece) for piece in waiting.output.pieces] == [AbortedError]
    assert not model.engine.core.scheduler.admission.running
    assert model.engine.core.ledger.pages[PageKind.FULL] <= 1  # in the prefix cache


def test_an_unknown_keyword_gets_all_that_a_chat_takes(model):
    with pytest.raises(ouzel.RequestError, match=r"'system'; use think, tools, .* temperature"):
        model.chat(ASK, system="Be brief.")


def test_a_penalty_of_zero_is_not_taken_for_none_under_its_other_name():
    request = ChatBody.read({"messages": ASK, "repeat_penalty": 0}).request("m")
    with pytest.raises(ouzel.RequestError, match="repetition_penalty must be"):
        request.checked_options()
