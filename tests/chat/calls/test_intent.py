"""Only calls that the model means count: not a draft, a quotation, or one by another name."""

import pytest

from ouzel.chat.formats import choose_format
from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import (
    CUES,
    IN_MESSAGES,
    INTEGER,
    SPECIAL_TOKENS,
    Parsed,
    encode,
    parse,
    record,
    style_of,
)
from tests.chat.outputs import write_calls

F, G = Tool("f", parameters=record(i=INTEGER)), Tool("g")
TOOL_CONFIG = ToolConfig((F, G), (F,))
ONE = [("f", {"i": 1})]
INLINE = [family for family in SPECIAL_TOKENS if family not in IN_MESSAGES]
REASONERS = [f for f in INLINE if choose_format(SPECIAL_TOKENS[f], CUES.get(f, ""), None).reasoning]
IN_ORDINARY_TOKENS = ["gemma", "qwen", "qwen3", "nemotron", "glm", "ling", "granite", "other"]


class Speaker:
    def __init__(self, tokenizer):
        self._tokenizer, self.style = tokenizer, tokenizer.format.reasoning

    def call(self, name="f", i=1):
        return write_calls(style_of(self._tokenizer), name, [{"i": i}])

    def read(self, output, prompt="", **options):
        return parse(
            self._tokenizer, encode(self._tokenizer, output), TOOL_CONFIG, prompt, **options
        )

    def think(self, output, **options):
        """A § ends the reasoning, which the prompt has opened."""
        opened = self.style.opener + self.style.label
        return self.read(output.replace("§", self.style.closer), opened, **options)


@pytest.fixture
def model(families, family):
    return Speaker(families[family])


def spelled(text):
    return "¦".join(text)


@pytest.mark.parametrize("name", ["g", "ff", "delete_file"])
@pytest.mark.parametrize("family", INLINE)
def test_a_call_by_a_name_that_is_not_allowed_is_text(model, name):
    assert model.read(f"So: {model.call(name)}\n") == Parsed(f"So: {model.call(name)}\n")


@pytest.mark.parametrize("family", SPECIAL_TOKENS)
def test_a_refused_call_does_not_take_its_neighbours_with_it(families, family, model):
    calls = write_calls(style_of(families[family]), "NAME", [{"i": 7}, {"i": 1}])
    parsed = model.read(calls.replace("NAME", "g", calls.count("NAME") // 2).replace("NAME", "f"))
    assert (parsed.calls, "7" in parsed.answer) == (ONE, True)


@pytest.mark.parametrize("end", ["", "\n", "\n§", "§\n\n"])
@pytest.mark.parametrize("family", REASONERS)
def test_a_call_in_reasoning_counts_if_the_answer_ends_there(model, end):
    assert model.think(f"Hm.\n\n{model.call()}{end}") == Parsed("", ONE, "Hm.")
    assert model.think(f"Hm{model.call() * 2}{end}") == Parsed("", ONE * 2, "Hm")


@pytest.mark.parametrize(
    ("rest", "answer"),
    [(" but I will not", "No."), (" but I will not", ""), ("", "No.")],
)
@pytest.mark.parametrize("family", REASONERS)
def test_a_call_that_reasoning_goes_on_from_is_reasoning(model, rest, answer):
    thought = f"I could\n{model.call()}{rest}"
    assert model.think(f"{thought}§{answer}") == Parsed(answer, [], thought)
    assert model.think(thought, is_cut=True) == Parsed("", [], thought)


@pytest.mark.parametrize("between", ["§", "\nYes.§\n\n", "\nNo, rather "])
@pytest.mark.parametrize("family", REASONERS)
def test_a_call_that_is_drafted_and_then_made_is_one(model, between):
    parsed = model.think(f"{model.call(i=2)}{between}{model.call()}")
    assert parsed == Parsed("", ONE, (model.call(i=2) + between.partition("§")[0]).rstrip())


@pytest.mark.parametrize(
    "form",
    [
        "Like this:\n```\n{}\n```\nSee?",
        "```xml\n\n{}\n\n```",
        "1. Write\n   ~~~\n   {}\n   ~~~",
        "- ```\n  {}\n  ```",
        "````\n```\n{}\n```\n````",
        "```\nunclosed {}",
        "Write `{}` there.",
        "Write `` ` {} `` there.",
        "Write ```{}```",
        "Like: ```\n{}\n```",
    ],
)
@pytest.mark.parametrize("family", IN_ORDINARY_TOKENS)
def test_a_call_quoted_in_code_is_text(model, family, form):
    text = form.format(model.call())
    assert model.read(spelled(text)) == Parsed(text)
    if family in REASONERS:
        assert model.think(spelled(text)) == Parsed("", [], text)


@pytest.mark.parametrize(
    "before",
    ["```\na\n```\n", "Run `ls`. ", "Press `.\n\n", "Press `. ", "~~~\n```\n~~~\n", "```a``` "],
)
@pytest.mark.parametrize("family", IN_ORDINARY_TOKENS)
def test_a_call_after_code_or_a_stray_backtick_counts(model, before):
    assert model.read(spelled(before + model.call())) == Parsed(before.rstrip(), ONE)


@pytest.mark.parametrize("family", ["gemma", "qwen", "glm", "kimi", "deepseek-v4"])
def test_a_special_token_opens_a_call_even_in_a_fence_that_was_left_open(model):
    assert model.read(f"```\na\n{model.call()}") == Parsed("```\na", ONE)


@pytest.mark.parametrize("family", ["granite", "other"])
def test_a_fence_that_the_prompt_opened_is_followed(model, family):
    prompt, call = f"{SPECIAL_TOKENS[family][0]}Like this:\n```\n", model.call()
    assert model.read(f"{call}\n```\n{call}", prompt) == Parsed(f"{call}\n```", ONE)
