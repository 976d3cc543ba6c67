"""What GLM, DeepSeek, Kimi, LFM and MiniMax write beside their exact syntax."""

import pytest

from ouzel.chat.tools import Tool, ToolConfig
from tests.chat.calling import INTEGER, STRING, Parsed, encode, parse, record, style_of
from tests.chat.outputs import write_calls

_TOOLS = (Tool("f", parameters=record(i=INTEGER, s=STRING)),)
TOOL_CONFIG = ToolConfig(_TOOLS, _TOOLS)
FAMILIES = [
    "qwen3", "glm", "ling", "deepseek-v3", "deepseek-v3.1", "deepseek-v4", "kimi", "lfm", "minimax",
    "deepseek-v4.1",
]  # fmt: skip

GLM = "<tool_call>f<arg_key>s</arg_key><arg_value>"
KIMI = "<|tool_call_begin|>{}<|tool_call_argument_begin|>{}"
INVOKE = '<｜DSML｜invoke name="f">'
DSML = INVOKE + '<｜DSML｜parameter name="{}"{}>{}</｜DSML｜parameter>'
LFM = "<|tool_call_start|>{}<|tool_call_end|>"
MINIMAX = '<minimax:tool_call>\n<invoke name="f">\n'


@pytest.fixture
def read(families):
    def read(family, output, prompt="", **options):
        tokenizer = families[family]
        return parse(tokenizer, encode(tokenizer, output), TOOL_CONFIG, prompt, **options)

    return read


@pytest.mark.parametrize(
    ("family", "output", "arguments"),
    [
        ("glm", write_calls("glm-4.5", "f", [{"s": "007", "i": 7}]), {"s": "007", "i": 7}),
        ("glm", f"{GLM}\n  a</arg¦_value>\n</arg_value>", {"s": "\n  a</arg_value>\n"}),
        ("glm", "<tool¦_call>f<arg¦_key>i</arg¦_key><arg¦_value>1</arg¦_value>", {"i": 1}),
        ("glm", '<tool_call>f\n{"i": "1"}\n</tool_call>', {"i": 1}),
        ("ling", "<tool_call>f\n</tool_call>", {}),
        ("glm", "<tool_call>f</tool_call></tool_call>", {}),
        ("kimi", KIMI.format("f:0", "{}<|tool_call_end|><|tool_call_end|>"), {}),
        ("kimi", KIMI.format(" functions.f:12 ", ' {"i": 1} <|tool_call_end|>'), {"i": 1}),
        ("kimi", KIMI.format("f", '{"i": 1'), {"i": 1}),
        ("kimi", KIMI.format("f:0", "<|tool_call_end|>"), {}),
        ("deepseek-v3", write_calls("deepseek-v3.1", "f", [{"i": 1}]), {"i": 1}),
        ("deepseek-v3.1", write_calls("deepseek-v3", "f", [{"i": 1}]), {"i": 1}),
        ("deepseek-v4", DSML.format("i", ' string="true"', "1"), {"i": 1}),
        ("deepseek-v4", DSML.format("s", ' string="false"', "1.50"), {"s": "1.50"}),
        ("deepseek-v4", DSML.format("s", ' string="false"', '"a'), {"s": '"a'}),
        (
            "deepseek-v4",
            DSML.format("s", "", "</｜DS¦ML｜parameter>"),
            {"s": "</｜DSML｜parameter>"},
        ),
        ("deepseek-v4", INVOKE + '\n{"i": 1}\n</｜DSML｜invoke>', {"i": 1}),
        ("lfm", LFM.format("""[f(s="it's", i='7')]"""), {"s": "it's", "i": 7}),
        ("lfm", LFM.format("[f(s='it's\nso')]"), {"s": "it's\nso"}),  # as its template writes
        ("lfm", LFM.format(r"[f(s='\x1b\U0001f9a6\\x41\d')]"), {"s": "\x1b🦦\\x41\\d"}),
        ("lfm", LFM.format('[f(a={"b": true}, c=[None])]'), {"a": {"b": True}, "c": [None]}),
        ("lfm", LFM.format(" [ f( i = 1, ),\n]\n"), {"i": 1}),
        ("lfm", LFM.format("f(s=1.50)"), {"s": "1.50"}),
        ("lfm", "<|tool_call¦_start|>[f(i=1", {"i": 1}),
        ("minimax", MINIMAX + '<parameter name="s">\n 7\n</parameter>', {"s": "\n 7\n"}),
        ("minimax", MINIMAX + "<parameter name='i'>7</parameter></invoke>", {"i": 7}),
        (
            "minimax",
            MINIMAX + "<parameter name=s>a</parameter>b</parameter>",
            {"s": "a</parameter>b"},
        ),
        ("minimax", MINIMAX + '{"i": 1}\n</invoke>\n</invoke>', {"i": 1}),
    ],
)
def test_drift_is_repaired(read, family, output, arguments):
    assert read(family, output) == Parsed("", [("f", arguments)])


@pytest.mark.parametrize(
    ("family", "output"),
    [
        ("glm", "Write <tool_call>first."),
        ("glm", "Write <tool_call> and a name."),
        ("glm", f"{GLM}half"),
        ("qwen3", "<function=f></function>"),
        ("kimi", KIMI.format("functions.f:0", '{"s": "half')),
        ("kimi", KIMI.format("functions.f:0", "")),
        ("deepseek-v4", "a < b, ｜DSML｜ and <｜DSML｜other>"),
        ("deepseek-v4", INVOKE + '<｜DSML｜parameter name="s" string="true">half'),
        ("lfm", LFM.format("[f(s='print('a')')]")),
        ("lfm", LFM.format("[f(s='a' i='1')]")),
        ("lfm", LFM.format("[f('a')]")),
        ("lfm", LFM.format("[f]")),
        ("lfm", "<|tool_call_start|>[f(s='half"),
        ("minimax", "Write <minimax:tool_call> first."),
        ("minimax", MINIMAX + '<parameter name="s">half'),
    ],
)
def test_what_is_no_call_is_text(read, family, output):
    assert read(family, output) == Parsed(output)


def test_enforced_json_may_hold_the_tag_that_would_end_it(families):
    tools = (Tool("f", "", record(a={"type": "array"}, b={}), is_strict=True),)
    arguments = {"a": ['\\"</arg_value>'], "b": 'a"'}
    ids = encode(families["ling"], write_calls("glm", "f", [arguments]))
    assert parse(families["ling"], ids, ToolConfig(tools, tools)).calls == [("f", arguments)]


@pytest.mark.parametrize("family", FAMILIES)
def test_several_calls_follow_text_and_a_cut_one_is_text(read, families, family):
    tokenizer = families[family]
    output = write_calls(style_of(tokenizer), "f", [{"i": 1}, {"i": 23}], "So:")
    first, second = ("f", {"i": 1}), ("f", {"i": 23})
    assert read(family, output) == Parsed("So:", [first, second])
    cut = read(family, output[: output.index("23") + 1], is_cut=True)
    assert (cut.calls, cut.answer[-1]) == ([first], "2")


@pytest.mark.parametrize(
    ("prompt", "output", "expected"),
    [
        ("<|assistant|>", "\n<think>a</think>\nb", Parsed("b", [], "a")),
        ("<|assistant|>\n<think></think>", "\nb", Parsed("b")),
        ("<|assistant|>", "\n\nb", Parsed("\n\nb")),
        ("<|assistant|>", "\n", Parsed("\n")),
    ],
)
def test_glms_line_breaks_around_its_reasoning_are_no_text(read, prompt, output, expected):
    assert read("glm", output, prompt) == expected


@pytest.mark.parametrize("family", ["lfm", "minimax"])
def test_the_calls_that_we_write_for_a_template_are_read_back(read, families, family):
    calls = [("f", {"s": 'it\'s "7"\n\\', "i": 7}), ("f", {"a": [None, {"b": True}], "c": False})]
    written = families[family].format.calls.to_text([{"name": n, "arguments": a} for n, a in calls])
    assert read(family, written) == Parsed("", calls)
