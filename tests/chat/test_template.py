import pytest

from ouzel.chat.template import ChatTemplate
from ouzel.errors import RequestError
from tests.tokenizer.files import encode_chat

HELLO = [{"role": "user", "content": "hello"}]
CHAT = [
    {"role": "system", "content": " Be brief. "},
    {"role": "user", "content": "Is 1 < 2?\n\n  3 🦦 <"},
    {"role": "assistant", "content": ""},
    {"role": "tool", "content": '{"b": "<i>"}'},
]
TOOL = {"name": "less", "description": "a < b, déjà vu", "parameters": {"z": 1.5, "a": [None]}}


@pytest.mark.parametrize("messages", [HELLO, CHAT])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"add_generation_prompt": False},
        {"tools": [TOOL]},
        {"documents": [{"text": "a"}, {"text": "b"}], "controls": {"citations": True}},
    ],
)
def test_granite_prompts_equal_those_of_transformers(
    granite_template, transformers_tokenizer, messages, options
):
    apply = transformers_tokenizer.apply_chat_template
    theirs = {"add_generation_prompt": True, **options}
    text = apply(messages, tokenize=False, **theirs)
    assert granite_template.render(messages, **options) == text
    assert (
        encode_chat(granite_template, messages, **options) == apply(messages, **theirs)["input_ids"]
    )


@pytest.mark.parametrize(
    "source",
    [
        "{{ bos_token }}{{ eos_token }}{{ pad_token }}{{ documents }}{{ missing }}\n",
        "  {% if tools %}\n  {{ tools }}\n  {% endif %}\n",
        "{% for m in messages %}{% if loop.first %}{% continue %}{% endif %}"
        "{{ loop.cycle('a', 'b') ~ m.role ~ 1 }}{% break %}{% endfor %}",
        "{% for m in messages if m.content %}{% generation %}{{ m.content | trim }}"
        "{% endgeneration %}{{ loop.revindex }}{% endfor %}",
        "{{ tools | tojson }}{{ tools | tojson(indent=2, sort_keys=true, ensure_ascii=true) }}"
        "{{ tools | tojson(separators=(',', ':')) }}{{ strftime_now('%Y') }}",
        "{% set n = namespace(s='') %}{% for k, v in tools[0] | dictsort %}"
        "{% set n.s = n.s + k.upper() %}{% endfor %}{{ n.s[::-1] }}",
        "{{ messages | selectattr('role', 'ne', 'tool') | map(attribute='role') | join(', ') }}"
        "{{ '-'.join(messages | map(attribute='role') | map('upper')) }}",
        "{% macro m(x) %}[{{ x }}{{ caller() }}]{% endmacro %}{% call m(*[1]) %}b{% endcall %}"
        "{% filter upper %}c{% endfilter %}{% set d | trim %} d {% endset %}{{ d }}",
        "{{ '**%s** %3d' % ('a', 2) }}{{ '{:>4}{x}'.format(1, x=2) }}{{ '%s' | format(7 % 4) }}"
        "{{ '=' * 3 }}{{ 2 ** 8 }}{{ 'a\nb' | indent(2, first=true) }}{{ 'a' | center(5) }}",
        "{% for m in messages %}{{ m.content.split('<')[-1].strip().replace('a', 'b') }}"
        "{{ m.get('x', 'y') }}{{ m.items() | list | sort }}{{ m.role | title }}{% endfor %}",
    ],
)
def test_the_jinja_is_that_of_transformers(granite, transformers_tokenizer, source):
    expected = transformers_tokenizer.apply_chat_template(
        CHAT, tools=[TOOL], chat_template=source, tokenize=False
    )
    # The GGUF made for these tests names no padding token.
    template = ChatTemplate({"default": source}, granite)
    assert template.render(CHAT, tools=[TOOL], pad_token="<|end_of_text|>") == expected


@pytest.mark.parametrize("format", ["folder", "gguf"])
@pytest.mark.parametrize(
    ("source", "adds_bos", "count"),
    [
        ("{{ bos_token }}ab", True, 1),
        ("{{ bos_token }}ab", False, 1),
        ("ab", True, 1),
        ("ab", False, 0),
    ],
)
def test_a_chat_has_one_bos_where_it_is_due(tiny, format, source, adds_bos, count):
    template = tiny.template(source, format, add_bos_token=adds_bos)
    assert encode_chat(template, HELLO) == [tiny.BOS] * count + [256]


def test_a_refusal_is_passed_on_in_one_line(tiny):
    template = tiny.template("{{ raise_exception('No\\n' + messages[0].content) }}")
    with pytest.raises(RequestError, match=r": No <s> here$"):
        encode_chat(template, [{"role": "user", "content": "<s> here"}])


def test_a_template_that_trips_on_the_messages_says_what_to_do(tiny):
    with pytest.raises(RequestError, match=r"name.*generate\(\)"):
        tiny.template("{{ messages[0].name.upper() }}").render(HELLO)
