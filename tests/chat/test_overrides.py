"""The chat format that a model gets, and the options that override it and its template."""

import json
import logging

import pytest

import ouzel
from ouzel.chat.formats import all_formats, choose_format
from tests import tiny
from tests.chat.calling import CUES, SPECIAL_TOKENS
from tests.puppet import Puppet, write_model

ASK = [{"role": "user", "content": "Hi"}]
TOOLS = [{"name": "f", "parameters": {"type": "object"}}]
CHOSEN = {
    "gemma": "gemma4", "qwen": "qwen3.5", "qwen-spelled": "qwen3.5", "granite": "generic",
    "other": "generic", "gpt-oss": "gpt-oss",
}  # fmt: skip


@pytest.mark.parametrize("family", SPECIAL_TOKENS)
def test_each_family_gets_its_own_format(family):
    format = choose_format(SPECIAL_TOKENS[family], CUES.get(family, ""), None)
    assert format.name == CHOSEN.get(family, family)


def test_the_chosen_format_is_logged(tmp_path, caplog):
    with caplog.at_level(logging.INFO, "ouzel"), ouzel.load(write_model(tmp_path, "glm")):
        assert "chat format: glm" in caplog.messages


@pytest.mark.parametrize(("name", "calls"), [(None, []), ("qwen3.5", ["f"])])
def test_a_named_format_parses_the_calls(tmp_path, monkeypatch, name, calls):
    puppet = Puppet(monkeypatch)
    with ouzel.load(write_model(tmp_path, "other"), chat_format=name) as model:
        puppet.plan_answer(model.chat_tokenizer, "<function=f>\n</function>")
        assert [call.name for call in model.chat(ASK, tools=TOOLS).tool_calls] == calls


@pytest.mark.parametrize("name", all_formats())
def test_any_format_enforces_a_call_on_any_model_or_names_what_it_lacks(mixed_gguf, name):
    if all_formats()[name].signs:
        with pytest.raises(ouzel.RequestError, match=f"{name} needs special tokens"):
            ouzel.load(mixed_gguf, chat_format=name)
        return
    with ouzel.load(mixed_gguf, chat_format=name) as model:
        answer = model.chat(ASK, tools=[{"name": "f"}], tool_choice={"name": "f"}, seed=1)
        assert [call.name for call in answer.tool_calls] == ["f"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_template_file_writes_the_prompt(mixed_gguf, tmp_path, encoding):
    (file := tmp_path / "own.jinja").write_text("é\r\n{{ messages[0].content }}!", encoding)
    with ouzel.load(mixed_gguf, chat_template=file) as model:
        expected = model.generate("é\nHi!", max_tokens=5, seed=1)
        assert model.chat(ASK, max_tokens=5, seed=1).tokens == expected.tokens


@pytest.mark.parametrize(
    ("text", "cause"),
    [("\n{% if %}", "not a usable.*line 2"), (" ", "empty"), (None, "cannot read")],
)
def test_a_bad_template_file_is_refused_before_the_model_is_looked_for(tmp_path, text, cause):
    if text:
        (tmp_path / "own.jinja").write_text(text)
    with pytest.raises(ouzel.RequestError, match=cause):
        ouzel.load("absent.gguf", chat_template=tmp_path / "own.jinja")


def test_an_unknown_format_gets_the_list():
    with pytest.raises(ouzel.RequestError, match=r"no chat format 'qwen'.*gemma4, generic"):
        ouzel.load("absent.gguf", chat_format="qwen")


def test_a_batch_job_keeps_its_template(forked_command, mixed_gguf, tmp_path):
    (source := tmp_path / "in.jsonl").write_text(2 * (json.dumps({"prompt": "Hi"}) + "\n"))
    (file := tmp_path / "own.jinja").write_text(tiny.TEMPLATE)
    job = ["batch", mixed_gguf, source, "-o", tmp_path / "out", "--max-tokens=1"]
    assert forked_command(*job, "--chat-template", file, "--limit=1").returncode == 0
    file.write_text(tiny.TEMPLATE + " ")
    assert "--chat-template has changed" in forked_command(*job, "--chat-template", file).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Hello there", "leaves the user's message out"),
        ("{# a comment #}", "leaves the user's message out"),
        ("\0".join(tiny.TEMPLATE), "leaves the user's message out"),
        ("{{ messages[0].a.b }}", r"cannot be used: the chat template failed \(.*\); mend it$"),
        (json.dumps({"chat_template": tiny.TEMPLATE}), "is JSON"),
        (json.dumps(tiny.TEMPLATE), "is JSON"),
    ],
    ids=["prose", "a comment", "unmarked UTF-16", "a failure", "a config", "a quoted template"],
)
def test_a_file_that_would_not_write_the_question_is_refused(mixed_gguf, tmp_path, text, cause):
    (file := tmp_path / "own").write_text(text)
    with pytest.raises(ouzel.RequestError, match=cause):
        ouzel.load(mixed_gguf, chat_template=file)


def test_a_raw_prompt_takes_no_template(forked_command):
    result = forked_command("run", "absent", "Hi", "--raw", "--chat-template=own")
    assert "--chat-template needs the chat template" in result.stderr
