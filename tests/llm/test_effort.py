"""`reasoning_effort`, in Python and on the command line."""

import json

import pytest

import ouzel
from tests import tiny
from tests.chat import thinking
from tests.chat.calling import SPECIAL_TOKENS

ASK = [{"role": "user", "content": "Why?"}]
GREEDY = {"max_tokens": 1, "temperature": 0}


def write_model(folder):
    """Its prompt is `Why?` and the level, so that its length tells which the template got."""
    template = "{{ messages[-1].content }}{{ reasoning_effort | default('') }}"
    return tiny.write_with_tokens(folder / "tiny.gguf", SPECIAL_TOKENS["gpt-oss"], template)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("effort"))


@pytest.fixture(scope="module")
def leveled(path):
    with ouzel.load(path) as model:
        yield model


def length(model, level):
    return model.chat([{"role": "user", "content": f"Why?{level}"}], **GREEDY).stats.prompt_tokens


@pytest.mark.parametrize(
    ("effort", "level"), [("none", "low"), ("low", "low"), ("medium", "medium"), ("max", "high")]
)
def test_the_template_gets_the_nearest_level(leveled, effort, level):
    answers = [
        leveled.chat(ASK, reasoning_effort=effort, **GREEDY),
        *leveled.batch([ASK], reasoning_effort=effort, **GREEDY),
        *leveled.batch([{"messages": ASK, "reasoning_effort": effort}], **GREEDY),
    ]
    assert {answer.stats.prompt_tokens for answer in answers} == {length(leveled, level)}


@pytest.mark.parametrize(
    ("prompt", "options", "cause"),
    [
        (ASK, {"reasoning_effort": "hard"}, "must be none, minimal, .* or max, not 'hard'"),
        (ASK, {"reasoning_effort": "high", "think": False}, "think=False contradicts"),
        (ASK, {"reasoning_effort": "none", "think": True}, "think=True contradicts"),
        ("Why?", {"reasoning_effort": "high"}, "reasoning_effort needs the chat template"),
    ],
)
def test_an_effort_that_cannot_be_followed_is_refused(leveled, prompt, options, cause):
    with pytest.raises(ouzel.RequestError, match=cause):
        leveled.stream(prompt, **options)


def test_a_model_without_levels_reasons_and_says_so_once(leveled, tmp_path, caplog):
    leveled.chat(ASK, reasoning_effort="high", **GREEDY)
    with ouzel.load(thinking.write_model(tmp_path)) as model:
        off = model.chat(ASK, reasoning_effort="none", **GREEDY)
        assert "no levels" not in caplog.text
        on = [model.chat(ASK, reasoning_effort="high", **GREEDY) for _ in range(2)]
    assert off.stats.prompt_tokens == on[0].stats.prompt_tokens + 1  # the reasoning's closer
    assert caplog.text.count("no levels of reasoning effort") == 1


def test_levels_under_kimi_k3s_name_for_them_get_no_notice(tmp_path, caplog):
    template = "{{ messages[-1].content }}{{ thinking_effort if thinking is defined }}"
    path = tiny.write_with_tokens(tmp_path / "tiny.gguf", SPECIAL_TOKENS["kimi-k3"], template)
    with ouzel.load(path) as model:
        answer = model.chat(ASK, reasoning_effort="high", **GREEDY)
        assert answer.stats.prompt_tokens == length(model, "high")
    assert "no levels" not in caplog.text


def test_the_flag_reaches_the_prompt(forked_command, path, leveled):
    flags = ("--reasoning-effort=medium", "--max-tokens=1", "--memory=1GiB")
    printed = json.loads(forked_command("run", path, "Why?", "--json", *flags).stdout)
    assert printed["stats"]["prompt_tokens"] == length(leveled, "medium")
    chatted = forked_command("chat", path, *flags, stdin=b"Why?\n")
    assert f"prompt: {length(leveled, 'medium')} tokens" in chatted.stderr


@pytest.mark.parametrize(
    ("flag", "cause"),
    [("--no-think", "--no-think contradicts --reasoning-effort high"), ("--raw", "--raw turns")],
)
def test_flags_that_contradict_it_are_refused_before_loading(forked_command, flag, cause):
    result = forked_command("run", "absent.gguf", "Why?", "--reasoning-effort=high", flag)
    assert result.returncode
    assert cause in result.stderr
