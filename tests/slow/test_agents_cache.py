"""What real agents find cached, on tiny models with Gemma's and Qwen's vocabularies and templates.

With `-s` it prints the figures of docs/clients.md.
"""

import shutil
from dataclasses import replace
from functools import cache

import pytest

import ouzel
from ouzel.engine.kv_cache import shared_length
from tests.families import FAMILIES, folders
from tests.server.scripted import answer, call
from tests.slow.agents import run_agent
from tests.slow.test_agents import ARGUMENTS
from tests.slow.test_vocabularies import gemma, models, published_source, qwen

__all__ = ["gemma", "models", "qwen"]  # fixtures

pytestmark = pytest.mark.slow

SHAPES = {
    "gemma-later": ("gemma4-moe", {"sliding_window": 1024}),
    "qwen-3.5": ("qwen3_5-moe", {}),
}


@pytest.fixture(scope="module", params=SHAPES)
def path(request, models, tmp_path_factory):
    family, changes = SHAPES[request.param]
    vocabulary = request.getfixturevalue(request.param.split("-")[0])
    sizes = {"vocab_size": len(vocabulary.theirs), "max_position_embeddings": 40_000}
    folder = tmp_path_factory.mktemp("model")
    folders.write_text_only(folder, FAMILIES[family], tie_word_embeddings=True, **sizes, **changes)
    for file in vocabulary.paths["folder"].glob("tokenizer*"):
        shutil.copy(file, folder)
    (folder / "chat_template.jinja").write_text(published_source(request.param, models))
    return folder


@pytest.fixture(scope="module")
def sent(tmp_path_factory):
    """Gives the requests that a client sends before and after an event."""
    root = tmp_path_factory.mktemp("agents")

    def run(name, project="one", *, scripts=(), more=(), **how):
        return run_agent(name, [*ARGUMENTS[name], *more], scripts, root, root / project, **how)

    def on_day(zone):  # these are 26 hours apart
        return run("opencode", env={"TZ": zone}).requests[0]

    def in_two_folders(**how):
        return [run("claude", project, **how).requests[0] for project in ("one", "two")]

    loading = [answer(call("ToolSearch", query="select:NotebookEdit", max_results=1))]
    few = ["--tools", "Read,Edit,Write,Bash"]
    events = {
        "deferred tool": lambda: run("claude", scripts=loading).requests,
        "next day": lambda: [on_day("Etc/GMT+12"), on_day("Etc/GMT-14")],
        "another folder": in_two_folders,
        "no memory": lambda: in_two_folders(env={"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "1"}),
        "few tools": lambda: [run("claude", more=more).requests[0] for more in ([], few)],
    }
    return cache(lambda event: events[event]())


def replay(path, requests):
    """Gives both prompts, and how much of the second was cached."""
    prompts = []
    with ouzel.load(path, memory="2GiB") as model:
        for request in requests:
            prompts.append(model.prepare(replace(request, only_prefills=True)))
            sequence = model.submit(prompts[-1])
            while not sequence.is_over:
                model.step()
    first, second = (prompt.tokens for prompt in prompts)
    shared, cached = shared_length(first, second), sequence.cached_tokens
    print(f"{len(first)} tokens, then {len(second)}: {shared} shared, {cached} cached")
    return first, second, cached


def test_loading_a_deferred_tool_keeps_the_conversation(path, sent):
    before, after = sent("deferred tool")
    assert len(after.tools) == len(before.tools) + 1
    assert "notebook_path" in after.messages[-1]["content"]
    first, _, cached = replay(path, [before, after])
    assert cached >= len(first) - 8  # the tokens that open an answer may be written anew


@pytest.mark.parametrize("event", ["next day", "another folder", "no memory"])
def test_all_but_512_tokens_before_a_change_stay_cached(path, sent, event):
    first, second, cached = replay(path, sent(event))
    assert 512 < (shared := shared_length(first, second)) < len(first) - 8
    assert 0 <= shared - cached < 512
    if event == "no memory":  # then the folder is named only after the tools
        assert cached > len(second) // 2


def test_four_tools_more_than_halve_claude_codes_prompt(path, sent):
    with ouzel.load(path, memory="2GiB") as model:
        whole, cut = (len(model.prepare(request).tokens) for request in sent("few tools"))
    print(f"{whole} tokens, and {cut} with four tools")
    assert cut < whole / 2
