"""Whole answers of each family, from a model that says its lines unless a token is forbidden."""

import pytest

import ouzel
from ouzel.chat.loading import load_tokenizer
from ouzel.engine.admission import Admission
from ouzel.formats import open_checkpoint
from tests.chat.calling import INTEGER, SPECIAL_TOKENS, record, slow_but, style_of
from tests.chat.outputs import write_calls
from tests.puppet import Puppet, write_model

ASK = [{"role": "user", "content": "Delete it."}]
CLOCK = {"name": "get_time", "parameters": record(i=INTEGER)}
UNKNOWN = "get_file"  # as long as the other, so the script goes on in step
MADE = [ouzel.ToolCall(name="get_time", arguments={"i": 1})]
THOUGHT = "<|channel>thought\n"
ENFORCED = {
    "free": {},
    "strict": {"tools": [CLOCK | {"strict": True}]},
    "required": {"tool_choice": "required"},
    "named": {"tool_choice": {"name": "get_time"}},
    "schema": {"schema": INTEGER},
}


@pytest.fixture
def answer(tmp_path, monkeypatch):
    puppet = Puppet(monkeypatch)

    def answer(family, script, ending="", loading=None, **request):
        path = write_model(tmp_path, family, ending)
        tokenizer = load_tokenizer(open_checkpoint(path))
        puppet.plan_answer(tokenizer, script(style_of(tokenizer)) if callable(script) else script)
        with ouzel.load(path, **(loading or {})) as model:
            return model.chat(ASK, **{"tools": [CLOCK], "seed": 1, "max_tokens": 400} | request)

    return answer


def calling(name):
    return lambda style: write_calls(style, name, [{"i": 1}])


@pytest.mark.parametrize(
    "family", slow_but("gemma", "qwen", "qwen3", "glm", "granite", "gpt-oss", "kimi")
)
def test_a_name_is_held_to_those_offered(answer, family):
    given = answer(family, calling(UNKNOWN))
    assert (given.tool_calls, given.text) == (MADE, "")


@pytest.mark.parametrize(
    ("family", "ending", "script"),
    [
        ("granite", "", f'<|tool_call|>[{{"arguments": {{"i": 1}}, "name": "{UNKNOWN}"}}]'),
        ("qwen", "<think>\n", calling(UNKNOWN)),
        ("gemma", THOUGHT, calling(UNKNOWN)),
    ],
    ids=["after the arguments", "in reasoning", "in a thought"],
)
def test_a_name_is_held_wherever_it_comes(answer, family, ending, script):
    assert answer(family, script, ending).tool_calls == MADE


def test_a_name_among_the_arguments_or_in_code_is_left_alone(answer):
    arguments = {"name": UNKNOWN, "more": [{"name": UNKNOWN}]}
    quoted = f"```\n{calling(UNKNOWN)('json')}\n```"
    given = answer("other", f"{quoted}\n{write_calls('json', 'get_time', [arguments])}")
    assert (given.text, [call.arguments for call in given.tool_calls]) == (quoted, [arguments])


def test_holding_a_name_takes_nothing_from_the_smallest_budget(answer, tmp_path, smallest_budget):
    memory = smallest_budget(write_model(tmp_path, "gemma"), context=2048)
    loading = {"memory": memory, "context": 2048}
    assert answer("gemma", calling(UNKNOWN), loading=loading).tool_calls == MADE


@pytest.mark.parametrize("enforced", ENFORCED)
@pytest.mark.parametrize("family", ["gemma", "qwen"])
def test_a_call_may_end_an_open_thought(answer, family, enforced):
    ending = THOUGHT if family == "gemma" else "<think>\n"
    given = answer(family, lambda s: "Hm" + calling("get_time")(s), ending, **ENFORCED[enforced])
    assert (given.reasoning, given.text, given.tool_calls) == ("Hm", "", MADE)
    assert given.finish_reason == "tool_calls"


@pytest.mark.parametrize("enforced", ["free", "strict", "named"])
def test_a_draft_does_not_end_an_answer_of_one_call(answer, enforced):
    draft, made = (write_calls("gemma", "get_time", [{"i": i}]) for i in (2, 1))
    script, request = f"{draft} or not<channel|>{made}", ENFORCED[enforced]
    given = answer("gemma", script, THOUGHT, parallel_tool_calls=False, **request)
    assert (given.reasoning, given.tool_calls) == (f"{draft} or not", MADE)


@pytest.mark.parametrize("enforced", ["free", "strict"])
@pytest.mark.parametrize("start", [f"{THOUGHT}<channel|>", "thought\n<channel|>"])
def test_gemmas_call_may_lack_its_opener(answer, start, enforced):
    given = answer("gemma", f"{start}call:get_time{{i:1}}<tool_call|>", **ENFORCED[enforced])
    assert (given.text, given.tool_calls) == ("", MADE)


@pytest.fixture
def restarts(monkeypatch):
    """Call it, and from then on every sequence loses its room before each step."""
    preempt = Admission.preempt

    def preempt_all(admission):
        for sequence in [s for s in admission.running if s.is_decoding]:
            admission._stop(sequence)
            admission._waiting.insert(0, sequence)
        preempt(admission)

    return lambda: monkeypatch.setattr(Admission, "preempt", preempt_all)


@pytest.mark.parametrize("is_parallel", [False, True])
def test_strict_tools_leave_a_quoted_call_alone_even_after_a_restart(answer, restarts, is_parallel):
    restarts()
    quoted = f"`<tool_call>`:\n```\n{calling(UNKNOWN)('json')}\n```"
    script = f"{quoted}\n{calling(UNKNOWN)('json')}"
    given = answer("other", script, parallel_tool_calls=is_parallel, **ENFORCED["strict"])
    assert (given.text, given.tool_calls) == (quoted, MADE)


def test_drafts_and_restarts_change_no_token_of_a_held_name(tmp_path, restarts):
    """A random model, which is biased to make one call after another."""
    path = write_model(tmp_path, "glm")
    opener, closer = (256 + SPECIAL_TOKENS["glm"].index(m) for m in ("<tool_call>", "</tool_call>"))
    tools = [{"name": name} for name in ("get_time", "get_tide", "go")]
    bias = dict.fromkeys(range(256, 256 + len(SPECIAL_TOKENS["glm"])), -100) | {
        opener: 60,
        closer: 30,
    }

    def tokens(**loading):
        with ouzel.load(path, **loading) as model:
            options = {"seed": 3, "temperature": 5, "max_tokens": 240, "logit_bias": bias}
            return model.chat(ASK, tools=tools, repetition_penalty=1.1, **options)

    plain, drafted = tokens(speculate="off"), tokens(speculate="ngrams")
    restarts()
    assert len({call.name for call in plain.tool_calls}) > 1
    assert drafted.stats.drafted_tokens
    assert plain.tokens == drafted.tokens == tokens(speculate="ngrams").tokens
