"""GLM 4.5 and later: `<tool_call>weather<arg_key>city</arg_key><arg_value>Oslo</arg_value>`.

Some of the models put a line break before each tag that opens, and some none.
"""

import re
from dataclasses import replace

from ouzel.chat.calls.arguments import from_bare, is_bare, read_arguments, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, SPARE, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import WHITESPACE, NamePrefix
from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.calls.syntax import Bodies, Calls, CallSyntax, FunctionCall, as_text
from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.formats.generic import CLOSER, OPENER
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema
from ouzel.chat.grammar.tags import LINE, parameters_grammar, value_grammar
from ouzel.chat.tools import ToolCall, ToolConfig

KEY, KEY_END, VALUE, VALUE_END = SPARE[:4]
NAME = re.compile(rf"[^\s<{{{MARKS}]*")
SPECIAL_TOKENS = {
    OPEN: OPENER, KEY: "<arg_key>", KEY_END: "</arg_key>",
    VALUE: "<arg_value>", VALUE_END: "</arg_value>", CLOSE: CLOSER,
}  # fmt: skip

_ESCAPE = re.compile(r"\\.")


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    yield from cursor.expect(OPEN, OPENER)
    name = yield from cursor.take_word(NAME)
    shape = tools.shape(name)
    arguments = typed((yield from read_arguments(cursor)) or {}, shape)
    while (yield from cursor.sees(KEY, SPECIAL_TOKENS[KEY])):
        key = yield from _read_between(cursor, KEY, KEY_END)
        member, is_enforced = shape.member(key), tools.enforces(name)
        is_json = is_enforced and not (is_bare(member) or member.is_free)
        text = yield from _read_between(cursor, VALUE, VALUE_END, is_json=is_json)
        arguments[key] = from_bare(text, member, is_enforced=is_enforced)
    is_over = (yield from cursor.take(CLOSE, CLOSER)) or (
        arguments and (yield from cursor.sees(OPEN, END))  # a lone name may be prose
    )
    if not name or not is_over:
        raise NoCallError
    yield ToolCall(name=name, arguments=arguments)


def _read_between(cursor: Cursor, start: str, end: str, *, is_json: bool = False) -> Reading[str]:
    """The text between tags. It may spell them if they are special tokens, or in a JSON string."""
    if (yield from cursor.expect(start, SPECIAL_TOKENS[start])) != start:
        end = SPECIAL_TOKENS[end]
    pieces, quotes = list[str](), 0
    while not pieces or (is_json and quotes % 2):
        pieces.append((yield from cursor.take_until(end)))
        quotes += _ESCAPE.sub("", pieces[-1]).count('"')
        yield from cursor.expect(end)
    yield from cursor.skip_space()
    return end.join(pieces)


def _write(calls: list[FunctionCall]) -> str:
    return "".join(map(_write_call, calls))


def _write_call(call: FunctionCall) -> str:
    pairs = (
        f"{KEY}{k}{KEY_END}{VALUE}{as_text(v)}{VALUE_END}" for k, v in call["arguments"].items()
    )
    return f"{OPEN}{call['name']}{''.join(pairs)}{CLOSE}"


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    def parameter(key: str, schema: CleanSchema, shape: ValueShape) -> str:
        tag = f"{rules.written(KEY)} {key} {rules.written(KEY_END)} {LINE}?"
        value = value_grammar(rules, schema, shape, VALUE_END)
        return f"{tag} {rules.written(VALUE)} {value} {LINE}?"

    def call(tool: ToolSchema) -> str:
        name = rules.written(tool.name_within(NAME))
        return f"{name} {LINE}? {parameters_grammar(rules, tool, parameter)}"

    body = f"{rules.one_of(map(call, tools))} {rules.written(CLOSE)}"
    return {OPEN: body, OPENER: body}


_WARM = Sampling({"temperature": 1, "top_p": 0.95})

GLM = ChatFormat(
    name="glm",
    stops=("<|endoftext|>", "<|user|>", "<|observation|>"),  # it ends by beginning the next turn
    signs=("[gMASK]",),
    reasoning=THINK,
    turns=("<|system|>", "<|user|>", "<|observation|>"),
    efforts=("high", "max"),
    calls=CallSyntax(
        special_tokens=SPECIAL_TOKENS,
        write=_write,
        openers=(OPEN, OPENER),
        read=_read,
        closers=(CLOSE, CLOSER),
        # After an opener in ordinary tokens, nothing tells a name from prose.
        name_prefixes=(NamePrefix(f"{OPEN} ", f"{WHITESPACE}<{{{KEY}{CLOSE}"),),
        write_grammar=_write_grammar,
    ),
    sampling={
        "glm4_moe": Sampling({"temperature": 0.6, "top_p": 0.95}),
        "glm4_moe_lite": _WARM,
        "glm_moe_dsa": _WARM,
        "glm5_next": _WARM,
    },
    true_families={"deepseek_v3": "glm4_moe_lite"},
)
GLM5_3 = replace(
    GLM,
    name="glm5.3",
    knows_template=lambda template: "reasoning_effort" in template and "'low'" in template,
    efforts=("low", "high", "max"),  # GLM 5.2 would take "low" for "max"
    sampling={},
)

FORMATS = (GLM5_3, GLM)
