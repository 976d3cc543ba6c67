"""What each family writes, and what it drifts into."""

import pytest

from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import INTEGER, STRING, Parsed, encode, parse

_PROPERTIES = {
    "s": STRING,
    "i": INTEGER,
    "n": {"type": "number"},
    "b": {"type": "boolean"},
    "o": {"type": "object"},
    "maybe": {"type": ["string", "null"]},
    "list": {"anyOf": [{"type": "array", "items": INTEGER}, {"type": "null"}]},
    "texts": {"oneOf": [STRING, {"type": "array", "items": STRING}]},
    "choice": {"enum": ["1", 2]},
    "fixed": {"const": "true"},
    "tree": {"$ref": "#"},
    "loop": {"$ref": "#/properties/loop"},
    "remote": {"$ref": "https://example.invalid/schema"},
    "odd": {"type": [{}], "enum": 3, "properties": [], "anyOf": "x"},
}
_TOOLS = (Tool("f", parameters={"type": "object", "properties": _PROPERTIES}),)
TOOL_CONFIG = ToolConfig(_TOOLS, _TOOLS)


def gemma(arguments):
    return "<|tool_call>call:f" + arguments.replace("§", '<|"|>') + "<tool_call|>"


def function(**values):
    lines = (f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<function=f>\n{''.join(lines)}</function>"


def qwen(**values):
    return f"<tool_call>\n{function(**values)}\n</tool_call>"


JSON = '{"name": "f", "arguments": {"i": 1}}'
ONE = [("f", {"i": 1})]
WHOLE = {"gemma": gemma("{i:1}"), "qwen": qwen(i=1), "granite": f"<|tool_call|>[{JSON}]"}
WHOLE |= {"qwen-spelled": WHOLE["qwen"], "other": f"<tool_call>[{JSON}]</tool_call>"}


@pytest.fixture
def read(families):
    def read(family, output, prompt="", tool_config=TOOL_CONFIG, **options):
        tokenizer = families[family]
        return parse(tokenizer, encode(tokenizer, output), tool_config, prompt, **options)

    return read


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ('{body:§say "a,b:{c}" \\n§,n:2}', {"body": 'say "a,b:{c}" \\n', "n": 2}),
        ("{s:§<|¦\"|> <tool_call|>\n§}", {"s": '<|"|> <tool_call|>\n'}),
        ("{a:[1,{§k y§:null},[]],b:true,s:§§}", {"a": [1, {"k y": None}, []], "b": True, "s": ""}),
        ("{}", {}),
        ("", {}),
        ("{tags:[\"x\",'y']}", {"tags": ["x", "y"]}),
        ("{path='a.txt'}", {"path": "a.txt"}),
        ("(path='a.txt', b=True)", {"path": "a.txt", "b": True}),
        ("{s:one, two {x}§,i:2}", {"s": "one, two {x}", "i": 2}),
        ("{s:Oslo, Norway,i:2}", {"s": "Oslo, Norway", "i": 2}),
        ("{a:12§,c:[x§,y]}", {"a": "12", "c": ["x", "y"]}),
        ('{ "s": "a\\n\\ud83e\\udda6\\ud800\\d", }', {"s": "a\n🦦\ufffd\\d"}),
        ("{a:[1,2", {"a": [1, 2]}),
        ("{i:1,s:§never, closed}", {"i": 1, "s": "never, closed"}),
        ("{s:§if (a) {b}}", {"s": "if (a) {b}"}),
        ("{a:[§x§,§y]}", {"a": ["x", "y"]}),
        ("{s:§a", {"s": "a"}),
        ("{s:1.10,i:§7§,list:[§1§,2.0]}", {"s": "1.10", "i": 7, "list": [1, 2]}),
        ("{tree:{tree:{s:7}}}", {"tree": {"tree": {"s": "7"}}}),
        ("{n:NaN,x:-1e999}", {"n": "NaN", "x": -1.7976931348623157e308}),
    ],
)  # fmt: skip
def test_gemmas_arguments_are_read(read, written, expected):
    assert read("gemma", gemma(written)) == Parsed("", [("f", expected)])


@pytest.mark.parametrize("family", ["qwen", "qwen-spelled"])
@pytest.mark.parametrize(
    ("key", "written", "expected"),
    [
        ("maybe", "007", "007"), ("maybe", "7", "7"), ("maybe", "None", None),
        ("i", "7", 7), ("i", "seven", "seven"), ("n", "2.5", 2.5), ("n", "Infinity", "Infinity"),
        ("b", "True", True), ("b", "false", False),
        ("list", "[1, 2]", [1, 2]), ("list", "['1', 2]", [1, 2]),
        ("texts", '["a"]', ["a"]), ("texts", "[draft]", "[draft]"),
        ("o", "next week", "next week"), ("o", "{'a': None}", {"a": None}),
        ("o", "__import__('os')", "__import__('os')"),
        ("s", "\n    if x:\n        y\n", "\n    if x:\n        y\n"),
        ("s", "", ""), ("s", "null", "null"), ("s", '"a"', '"a"'), ("s", '{"a": 1}', '{"a": 1}'),
        ("s", "a </parameter> b </tool_call>", "a </parameter> b </tool_call>"),
        ("s", "<function=g>\n</function>\nx", "<function=g>\n</function>\nx"),
        ("choice", "1", "1"), ("choice", "2", 2), ("fixed", "true", "true"),
        ("tree", '{"tree": {"i": "3"}}', {"tree": {"i": 3}}),
        ("loop", "1", "1"), ("remote", "1", 1), ("odd", "1", 1), ("unknown", "[1]", [1]),
    ],
)  # fmt: skip
def test_qwens_values_are_typed_by_the_schema(read, family, key, written, expected):
    parsed = read(family, qwen(**{key: written}))
    assert repr(parsed) == repr(Parsed("", [("f", {key: expected})]))


@pytest.mark.parametrize(
    ("family", "output"),
    [
        *WHOLE.items(),
        ("gemma", "<|tool_call>call:f{i:1}"),
        ("gemma", "<|tool_call>call:f{i:1"),
        ("gemma", "<|tool_¦call>call:f{i:1}<tool_¦call|>"),
        ("gemma", "<|channel>thought\n<channel|>call:f{i:1}"),
        ("gemma", "<|channel>thought\n<channel|>\ncall:f{i:1}<tool_call|>"),
        ("gemma", "thought\n<channel|>call:f{i:1}"),
        ("gemma", WHOLE["gemma"] + "<tool_call|>\n<tool_¦call|>"),
        ("qwen", WHOLE["qwen"] + "\n</tool_call>"),
        ("other", WHOLE["other"] + "</tool_call>"),
        ("qwen", function(i=1)),
        ("qwen", function(i=1) + "\n</tool_call>"),
        ("qwen", f"<tool_¦call>{function(i=1)}</tool_¦call>"),
        ("qwen", "<tool_call><function=f><parameter=i>1</parameter></function></tool_call>"),
        ("qwen", "<tool_call>\n<function=f>\n<parameter=i>\n1\n</parameter>\n"),
        ("qwen", "<tool_call>\n<function=f>\n<parameter=i>\n1\n</function>\n</tool_call>"),
        ("qwen", f"<tool_call>\n{JSON}\n</tool_call>"),
        ("qwen", '<tool_call>\n<function=f>\n{"i": 1}\n</function>'),
        ("granite", f"<tool_call>[{JSON}]"),
        ("granite", f"<|tool_call|>\n[\n  {JSON},\n]\n"),
        ("granite", f"<|tool_call|>{JSON}"),
        ("granite", f"<|tool_call|>[{JSON[:-1]}]"),
        ("other", f"<tool_call>\n{JSON}\n</tool_call>"),
        ("other", '<tool_call>[{"arguments": {"i": "1"}, "name": "f"'),
        ("other", '<tool_call>{"name": "f", "arguments": "{\\"i\\": 1}"}'),
        ("other", "<tool_call>{'name': 'f', 'parameters': {'i': 1}}"),
    ],
)
def test_a_call_is_found_and_no_special_token_leaks(read, family, output):
    assert read(family, output) == Parsed("", ONE)


@pytest.mark.parametrize(
    ("family", "output"),
    [
        ("gemma", "<|tool_call>"),
        ("gemma", "<|tool_call>what?<tool_call|>"),
        ("gemma", '<|tool_call>call:f{s:<|"|>never closed'),
        ("gemma", gemma("{s:§not the last,i:2}")),
        ("gemma", "call: me maybe"),
        ("gemma", "call:f"),
        ("gemma", "call:f{} is how it is written"),
        ("gemma", "I would call:f{}"),
        ("gemma", "thought\nbought"),
        ("gemma", gemma("{i:1},s:2}")),
        ("gemma", gemma("{a:" + "[" * 5000)),
        ("qwen", "Write <tool_call> and then </tool_call>.\n"),
        ("qwen", "The tag <function=f> opens it, as in <function=f>"),
        ("qwen", "<tool_call>\n<function=f>\n<parameter=s>\nnever closed"),
        ("granite", "<|tool_call|>[]"),
        ("granite", '<|tool_call|>[{"arguments": {}}]'),
        ("granite", '<|tool_call|>[{"name": "f", "arguments": [1]}]'),
        ("other", '<tool_call>[{"name": "f", "arguments": {"s": "never closed'),
        ("other", "a < b, <tool_call> [see below] <tool_"),
    ],
    ids=lambda value: value[:40],
)
def test_a_mention_or_a_call_beyond_repair_is_text(read, family, output):
    assert read(family, output) == Parsed(output)


@pytest.mark.parametrize(
    ("family", "output"),
    [
        ("qwen", "<tool_call>\n<function=f>\n</function>\n</tool_call>"),
        ("gemma", "<|tool_call>call:f{}<tool_call|>"),
        ("other", '<tool_call>[{"name": "f"}]'),
        ("other", '<tool_call>[{"name": "f", "arguments": null}]'),
    ],
)
def test_a_tool_can_be_called_without_arguments(read, family, output):
    assert read(family, output) == Parsed("", [("f", {})])


def test_gemmas_open_string_ends_with_its_call(read):
    first = ("f", {"s": "a"})
    assert read("gemma", gemma("{s:§a}") + gemma("{s:§b§}")).calls == [first, ("f", {"s": "b"})]
    assert read("gemma", gemma("{s:§a}") + "Done.") == Parsed("Done.", [first])
    assert read("gemma", '<|tool_call>call:f{s:<|"|>a}') == Parsed("", [first])
    assert not read("gemma", '<|tool_call>call:f{s:<|"|>a}', is_cut=True).calls


@pytest.mark.parametrize(
    ("output", "expected"),
    [
        ("thought\n<channel|>Rain.", Parsed("Rain.")),
        ("thought\nHm\n<channel|>Rain.", Parsed("Rain.", [], "Hm")),
        ("<|channel>thought\n<channel|>thought\n<channel|>Rain.", Parsed("Rain.")),
        (f"thought\nHm{WHOLE['gemma']}", Parsed("", ONE, "Hm")),
        ("So<|channel>thought\nHm<channel|>call:f{i:1}", Parsed("So", ONE, "Hm")),
        ("though", Parsed("though")),
    ],
)
def test_gemma_may_leave_an_opener_out_after_a_result(read, output, expected):
    assert read("gemma", output, "<|tool_response>") == expected


def test_gemma_may_leave_the_opener_of_its_next_call_out(read):
    assert read("gemma", WHOLE["gemma"] + "call:f{i:1}<tool_call|>") == Parsed("", ONE * 2)
    assert read("gemma", WHOLE["gemma"] + "call: later") == Parsed("call: later", ONE)


def test_a_parameter_ends_where_the_next_begins(read):
    output = qwen(s="a", i=1).replace("</parameter>\n", "", 1)
    assert read("qwen", output).calls == [("f", {"s": "a", "i": 1})]


@pytest.mark.parametrize("call", [qwen(i=1), function(i=1)])
@pytest.mark.parametrize("end", ["", "\n</think>\n\n"])
def test_qwen_may_call_while_it_reasons(read, call, end):
    parsed = read("qwen", f"Use <tool_call>.\n\n{call}{end}", "<think>\n")
    assert parsed == Parsed("", ONE, "Use <tool_call>.")


def test_half_a_call_in_reasoning_stays_there(read):
    output = "<tool_call>\n<function=f></think>Hi"
    assert read("qwen", output, "<think>\n") == Parsed("Hi", [], "<tool_call>\n<function=f>")


def test_gemmas_draft_stays_in_its_reasoning(read):
    output = f"<|channel>thought\n{WHOLE['gemma']}<channel|>{WHOLE['gemma']}"
    assert read("gemma", output) == Parsed("", ONE, WHOLE["gemma"])


def test_reasoning_holds_no_call_that_a_grammar_has_not_enforced(read):
    required = ToolConfig(_TOOLS, _TOOLS, is_required=True)
    parsed = read("qwen", f"{function(i='x')}</think>{qwen(i=1)}", "<think>\n", required)
    assert parsed == Parsed("", ONE, function(i="x"))
    assert not read("qwen", f"{function(i='x')}</think>", "<think>\n", required).calls


def test_an_answer_in_json_holds_no_call(read):
    output = '{"tag": "<function=f></function>"}'
    assert read("qwen", output, has_schema=True) == Parsed(output)
    assert read("qwen", f"\n{qwen(i=1)}", has_schema=True) == Parsed("", ONE)


@pytest.mark.parametrize("family", WHOLE)
def test_the_lines_that_frame_calls_are_left_out(read, family):
    call = WHOLE[family]
    assert read(family, f"\n\n{call}\n{call}\n") == Parsed("", ONE * 2)
    assert read(family, f" a\n\nb\n\n{call}\nc\n") == Parsed(" a\n\nb\n\nc\n", ONE)


@pytest.mark.parametrize("family", WHOLE)
def test_a_cut_call_is_text(read, families, family):
    tokenizer = families[family]
    ids = encode(tokenizer, WHOLE[family])
    whole = (
        len(ids) if family[0] == "q" or family == "gemma" else ids.index(*encode(tokenizer, "]"))
    )
    for end in range(whole):
        parsed = parse(tokenizer, ids[:end], TOOL_CONFIG, is_cut=True)
        assert parsed == Parsed(tokenizer.decode(ids[:end]))
    assert read(family, WHOLE[family], is_cut=True) == Parsed("", ONE)


def test_the_calls_before_a_cut_are_kept(read):
    parsed = read("granite", f"<|tool_call|>[{JSON}, {JSON[:-1]}", is_cut=True)
    assert parsed == Parsed(JSON[:-1], ONE)


@pytest.mark.parametrize("family", WHOLE)
def test_the_tool_config_limits_the_calls(read, family):
    twice = WHOLE[family] * 2
    assert read(family, twice, tool_config=ToolConfig(_TOOLS)) == Parsed(twice)
    assert (
        read(family, twice, tool_config=ToolConfig(_TOOLS, _TOOLS, is_parallel=False)).calls == ONE
    )
