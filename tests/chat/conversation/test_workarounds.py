"""Small templates with the quirks of gpt-oss's, Kimi's and DeepSeek's, and our own for V4."""

import pytest

from ouzel.chat.conversation.writer import ChatWriter
from ouzel.chat.formats import choose_format
from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.chat.tools import make_tool_config
from ouzel.errors import ModelError
from tests.chat.agents import NO_TOOLS, TOOLS, call, calling, result, turn
from tests.chat.calling import SPECIAL_TOKENS, Families, write_vocabulary
from tests.chat.claims import ANSWER, ASK, FIRST, SECOND, SYSTEM, Chat
from tests.chat.outputs import write_calls

HARMONY = """
{%- set last = namespace() -%}
{%- for t in tools or [] %}{{ t.function.description }}
  {%- for name, p in t.function.parameters.properties.items() -%}
    {{ name }}{{ '?' if name not in t.function.parameters.required }}{{ '=' + p.default if p.enum }}
  {%- endfor -%}
{%- endfor -%}
{%- for m in messages -%}
  {%- if m.tool_calls %}{% set last.name = m.tool_calls[0].function.name -%}
    {{ m.content or m.thinking }}<|start|>assistant to=functions.{{ last.name }}<|call|>
  {%- else %}<|start|>{{ last.name if m.role == 'tool' else m.role }}:{{ m.content }}{% endif -%}
{%- endfor -%}
"""
KIMI = """
{%- for m in messages %}<|im_{{ 'system' if m.role == 'tool' else m.role }}|>
  {{- m.tool_call_id }}{{ m.reasoning_content }}{{ m.content }}
  {%- for c in m.tool_calls %} {{ c.id }}{% endfor %}<|im_end|>
{%- endfor %}{{ '<|im_assistant|>' if add_generation_prompt }}
"""
# Arguments are text. With `forgets`, only the first turn of calls is written in full.
DEEPSEEK = """
{%- set seen = namespace() -%}
{%- for m in messages -%}
  {%- if m.role == 'tool' %}<｜tool▁output▁begin｜>{{ m.content }}
  {%- elif not m.tool_calls %}{{ m.content }}<｜end▁of▁sentence｜>
  {%- elif not (seen.calls and forgets) %}{% set seen.calls = true %}{{ m.content }}
    {%- for c in m.tool_calls %}[{{ c.function.name + c.function.arguments }}]{% endfor -%}
  {%- endif -%}
{%- endfor -%}
"""


@pytest.fixture(scope="module")
def families(tmp_path_factory):
    return Families(tmp_path_factory)


def test_gpt_oss_gets_one_call_a_message_and_its_text_as_a_preamble(families):
    to = "<|start|>assistant to=functions.weather<|call|><|start|>weather:"
    assert Chat(HARMONY, families["gpt-oss"]).text([ASK, *FIRST, *SECOND], NO_TOOLS) == (
        "<|start|>user:Is it wet?Ask.<|start|>assistant<|channel|>commentary<|message|>Looking."
        f"<|end|>{to}drizzle{to}sleet{to}hail"
    )


def test_gpt_oss_is_shown_a_numbers_default_and_that_a_type_is_required(families):
    schema = {"properties": {"type": {"enum": [1, 2], "default": 2}}, "required": ["type"]}
    tool_config = make_tool_config([{"name": "f", "parameters": schema}])
    assert Chat(HARMONY, families["gpt-oss"]).text([ASK], tool_config).startswith("type=2<")


def test_kimi_sees_its_own_ids_whatever_the_client_sends(families):
    history = [ASK, calling(call("x", name="f"), reasoning_content=None), result("x", "."), *SECOND]
    turns = Chat(KIMI, families["kimi"]).text(history, NO_TOOLS).split("<|im_end|>")[1:-1]
    assert [text.partition("|>")[2] for text in turns] == [
        " functions.f:0",
        "functions.f:0.",
        " functions.weather:1 functions.weather:2",
        "functions.weather:1sleet",
        "functions.weather:2hail",
    ]


def test_turns_are_found_where_each_role_has_its_own_special_token(families):
    chat = Chat(KIMI, families["kimi"])
    tokens, boundaries, _ = chat.encode([SYSTEM, ASK, ANSWER, turn("user", "Why?")], NO_TOOLS)
    starts = [chat.tokenizer.decode(tokens[at : at + 3]) for at in boundaries]
    assert starts == ["<|im_user|>Is", "<|im_user|>Wh", "<|im_assistant|>"]


@pytest.mark.parametrize("operator", "+~")  # given a mapping, one fails and the other prints it
def test_a_template_that_wants_arguments_as_text_gets_them_so(families, operator):
    text = Chat(DEEPSEEK.replace("+", operator), families["deepseek-v3.1"]).text(
        [ASK, *FIRST], NO_TOOLS
    )
    assert 'Looking.[weather{"city": "Oslo"}]<｜tool▁output▁begin｜>drizzle' in text


def test_calls_are_written_for_a_template_that_loses_the_later_ones(families):
    chat = Chat("{% set forgets = true %}" + DEEPSEEK, families["deepseek-v3"])
    step = (
        "Looking.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>weather\n"
        '```json\n{"city": "Oslo"}\n```<｜tool▁call▁end｜><｜tool▁calls▁end｜>'
        "<｜end▁of▁sentence｜><｜tool▁outputs▁begin｜><｜tool▁output▁begin｜>drizzle"
    )
    assert chat.text([ASK, *FIRST, *FIRST], NO_TOOLS).endswith(step * 2)


def test_deepseek_v4_alone_is_given_a_template_in_which_its_tokens_cannot_be_typed(tmp_path):
    def writer(family):
        checkpoint = write_vocabulary(family, tmp_path)
        tokenizer = load_tokenizer(checkpoint)
        return tokenizer, ChatWriter(load_template(checkpoint, tokenizer), tokenizer)

    tokenizer, v4 = writer("deepseek-v4")
    typed = "<｜DSML｜a><dsml:b></dsml:b>"
    tokens = v4.encode([turn("user", typed)], NO_TOOLS, enable_thinking=True).tokens
    assert tokenizer.decode(tokens).endswith(f"<｜User｜>{typed}<｜Assistant｜><think>")
    assert not [text for text, id in tokenizer.added_ids.items() if id in tokens and text in typed]
    assert tokenizer.added_ids["｜DSML｜"] in v4.encode([ASK], TOOLS).tokens
    with pytest.raises(ModelError, match="has no chat template"):
        writer("deepseek-v3.1")[1].encode([ASK], NO_TOOLS)


@pytest.mark.parametrize(
    ("family", "source", "think", "effort", "expected"),
    [
        ("gpt-oss", "reasoning_effort", True, None, {}),
        ("gpt-oss", "reasoning_effort", True, "medium", {"reasoning_effort": "medium"}),
        ("gpt-oss", "reasoning_effort", None, "xhigh", {"reasoning_effort": "high"}),
        ("gpt-oss", "reasoning_effort", True, "<|end|>", {}),
        ("gpt-oss", "reasoning_effort", False, "none", {"reasoning_effort": "low"}),
        ("glm", "reasoning_effort", None, "low", {"reasoning_effort": "high"}),
        ("glm", "enable_thinking", False, "low", {"enable_thinking": False}),
        ("deepseek-v3.1", "if not thinking is defined", True, "high", {"thinking": True}),
        ("kimi", "message.thinking", True, None, {}),
        ("gpt-oss", "message.thinking is defined", False, None, {}),
    ],
)
def test_a_template_gets_the_switch_and_the_level_that_it_knows(
    families, family, source, think, effort, expected
):
    assert Chat(source, families[family]).template.thinking_variables(think, effort) == expected


def test_a_template_may_keep_a_queue_and_changes_no_other_list(families):
    source = (
        "{% set n = namespace(ids=messages) %}{% set _ = n.ids.append('a') %}"
        "{% set first = n.ids.pop(0) %}{{ first.content }}{{ n.ids }}{{ messages | length }}"
    )
    assert Chat(source, families["kimi"]).template.render([ASK]) == "Is it wet?['a']1"


@pytest.mark.parametrize(
    ("template", "name"),
    [
        ("", "deepseek-v4.1"),
        ("'<' + dsml + ' calls>'", "deepseek-v4.1"),
        ("'<' + dsml + 'tool_calls>'", "deepseek-v4"),
    ],
)
def test_deepseek_v4_1s_calls_are_spelled_as_its_template_spells_them(template, name):
    assert choose_format(SPECIAL_TOKENS["deepseek-v4.1"], template, None).name == name


def test_our_template_for_deepseek_v4_1_has_its_system_turn_its_efforts_and_its_calls(tmp_path):
    tokenizer = load_tokenizer(checkpoint := write_vocabulary("deepseek-v4.1", tmp_path))
    writer = ChatWriter(load_template(checkpoint, tokenizer), tokenizer)

    def text(messages, tools=NO_TOOLS, **variables):
        tokens = writer.encode(messages, tools, **variables).tokens
        return tokenizer.decode(tokens).removeprefix("<｜begin▁of▁sentence｜>")

    system, ask = turn("system", "S"), turn("user", "U")
    assert text([ask], enable_thinking=False) == "<｜User｜>U<｜Assistant｜></think>"
    assert text([system, ask], enable_thinking=False).startswith("<｜System｜>S<｜User｜>U")
    for effort, level in [(None, 75), ("low", 50), ("high", 75), ("max", 100)]:
        assert text([system, ask], enable_thinking=True, reasoning_effort=effort) == (
            f"<｜System｜>Reasoning Effort: {level} (range 1-100)\n\n"
            "S<｜User｜>U<｜Assistant｜><think>"
        )
    called = text([ask, calling(call("a", {"days": 2})), result("a", "rain")], TOOLS)
    assert called.startswith("<｜System｜>")
    assert write_calls("deepseek-v4.1", "weather", [{"days": 2}]) in called
