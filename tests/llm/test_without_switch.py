"""`think=False` on LFM2.5 and MiniMax, which always reason and whose templates have no switch."""

import os
from pathlib import Path

import pytest

import ouzel
from ouzel.options import set_caller
from tests import puppet, tiny
from tests.chat.calling import SPECIAL_TOKENS

ASK = [{"role": "user", "content": "Why?"}]
PUBLISHED = {"lfm": "LFM2.5-8B-A1B.jinja", "minimax": "MiniMax-M2.jinja"}
ENFORCED = [{"schema": bool}, {"tools": [{"name": "clock"}], "tool_choice": "required"}]


@pytest.fixture(scope="module", params=[(f, real) for f in PUBLISHED for real in (False, True)])
def reasoner(request, tmp_path_factory):
    """The model, and what it writes to open its reasoning. MiniMax's prompt does that for it."""
    (family, is_published), folder = request.param, tmp_path_factory.mktemp("reasoner")
    opener, ending = ("<think>", "") if family == "lfm" else ("", "<think>\n")
    if not is_published:
        return puppet.write_model(folder, family, ending), opener
    source = Path(os.environ.get("OUZEL_PEER", ""), "llama.cpp/models/templates", PUBLISHED[family])
    if not source.exists():
        pytest.skip(f"OUZEL_PEER does not lead to {source.name}")
    path = tiny.write_with_tokens(folder / "tiny.gguf", SPECIAL_TOKENS[family], source.read_text())
    return path, opener


@pytest.fixture
def reasoning(reasoner, monkeypatch):
    """The model, whose next two answers begin with reasoning wherever it is allowed."""
    (path, opener), strings = reasoner, puppet.Puppet(monkeypatch)
    with ouzel.load(path) as model:
        for _ in range(2):
            strings.plan_answer(model.chat_tokenizer, f"{opener}Hmm.</think>true")
        yield model


@pytest.mark.parametrize(
    ("caller", "options", "name"),
    [
        ("python", {"think": False}, "think=False"),
        ("python", {"reasoning_effort": "none"}, 'reasoning_effort="none"'),
        ("command", {"think": False}, "--no-think"),
    ],
)
def test_in_free_text_it_is_refused_by_name(reasoning, caller, options, name):
    set_caller(caller)
    with pytest.raises(ouzel.RequestError, match=f"always reasons, so it cannot follow {name};"):
        reasoning.chat(ASK, **options)


def test_the_server_keeps_reasoning_out_of_the_answer_with_a_notice(reasoning, caplog):
    set_caller("server")
    answer = reasoning.chat(ASK, think=False)
    assert (answer.reasoning, answer.text) == ("Hmm.", "true")
    assert "no switch for thinking" in caplog.text


@pytest.mark.parametrize("options", ENFORCED, ids=["schema", "call"])
def test_an_enforced_answer_comes_without_reasoning(reasoning, caplog, options):
    assert reasoning.chat(ASK, max_tokens=9, **options).reasoning == "Hmm."
    answer = reasoning.chat(ASK, think=False, max_tokens=300, seed=1, **options)
    assert answer.reasoning == ""
    assert answer.tool_calls or isinstance(answer.parsed, bool)
    assert "no switch" not in caplog.text
