"""Qwen3.8's levels of reasoning, under a template that refuses the others as its own does."""

import pytest

from ouzel.chat.loading import load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.formats import open_checkpoint
from tests.chat import thinking

TEMPLATE = (
    "{% set level = reasoning_effort | default('xhigh') %}"
    "{% if level not in ('xhigh', 'medium', 'low') %}{{ raise_exception(level) }}{% endif %}"
    "{{ level }}{% if enable_thinking is false %}</think>{% endif %}"
)


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("qwen")
    tokenizer = load_tokenizer(open_checkpoint(thinking.write_model(folder)), None, TEMPLATE)
    assert tokenizer.format.name == "qwen3.8"
    return ChatTemplate({"default": TEMPLATE}, tokenizer)


@pytest.mark.parametrize(
    ("effort", "level"),
    [("minimal", "low"), ("low", "low"), ("medium", "medium"), ("high", "xhigh"), ("max", "xhigh")],
)
def test_an_effort_becomes_a_level_that_the_template_knows(template, effort, level):
    assert template.thinking_variables(None, effort) == {"reasoning_effort": level}


def test_thinking_is_turned_off_by_its_switch(template):
    assert template.thinking_variables(False, None) == {"enable_thinking": False}
