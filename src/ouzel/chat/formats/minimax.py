"""MiniMax M2: `<invoke name="weather"><parameter name="city">Oslo</parameter></invoke>`.

The calls lie between two special tokens, with a line for each tag. A value is bare text.
"""

import re
from typing import Any

from ouzel.chat.calls.arguments import from_bare
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.invocations import Invocations
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.calls.syntax import Bodies, Calls, CallSyntax, FunctionCall, as_text
from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema
from ouzel.chat.grammar.tags import LINE, parameters_grammar, value_grammar
from ouzel.chat.tools import ToolConfig

NAME = re.compile(rf'[^"<>\n{MARKS}]*')
OPENER, CLOSER = "<minimax:tool_call>", "</minimax:tool_call>"
INVOKE, INVOKE_END = "<invoke name=", "</invoke>"
PARAMETER, PARAMETER_END = "<parameter name=", "</parameter>"
VALUE_END = f"{PARAMETER_END}\n"  # which no string of JSON can hold

_CALL_ENDS = (CLOSE, CLOSER, END)


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    yield from cursor.expect(OPEN, OPENER)
    yield from _INVOCATIONS.read(cursor, tools)


def _read_parameter(cursor: Cursor, tools: ToolConfig, name: str) -> Reading[tuple[str, Any]]:
    key = yield from _read_name(cursor, PARAMETER)
    if tools.is_guided:
        text = yield from cursor.take_until(VALUE_END)
        yield from cursor.expect(VALUE_END)
    else:
        text = yield from _read_text(cursor)
    return key, from_bare(text, tools.shape(name).member(key), is_enforced=tools.enforces(name))


def _read_name(cursor: Cursor, tag: str) -> Reading[str]:
    """The name in a tag, which may have single quotes or none."""
    yield from cursor.expect(tag)
    quote = yield from cursor.take('"')
    name = yield from cursor.take_run(NAME)
    yield from cursor.expect(f"{quote}>")
    if not (name := name if quote else name.strip("'")):
        raise NoCallError
    return name


def _read_text(cursor: Cursor) -> Reading[str]:
    """A value, which may mention its own closing tag."""
    pieces = []
    while True:
        pieces.append((yield from cursor.take_until(PARAMETER_END)))
        yield from cursor.expect(PARAMETER_END)
        gap = yield from cursor.skip_space()
        if (yield from cursor.sees(PARAMETER, INVOKE_END, *_CALL_ENDS)):
            return "".join(pieces)
        pieces += [PARAMETER_END, gap]


def _write(calls: list[FunctionCall]) -> str:
    return f"{OPEN}\n{''.join(map(_write_invocation, calls))}{CLOSE}"


def _write_invocation(call: FunctionCall) -> str:
    values = (f'{PARAMETER}"{k}">{as_text(v)}{VALUE_END}' for k, v in call["arguments"].items())
    return f'{INVOKE}"{call["name"]}">\n{"".join(values)}{INVOKE_END}\n'


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    def parameter(key: str, schema: CleanSchema, shape: ValueShape) -> str:
        start, end = rules.written(PARAMETER + '"'), rules.written('">')
        tag = rules.lexeme(f"{start} {key} {end}")
        return f"{tag} {value_grammar(rules, schema, shape, VALUE_END)}"

    def call(tool: ToolSchema) -> str:
        head = rules.written(f'{INVOKE}"{tool.name_within(NAME)}">\n')
        parameters = parameters_grammar(rules, tool, parameter)
        return f"{head} {parameters} {rules.written(INVOKE_END)} {LINE}"

    calls = rules.one_of(map(call, tools)) + ("+" if is_parallel else "")
    body = f"{LINE} {calls} {rules.written(CLOSE)}"
    return {OPEN: body, OPENER: body}


_INVOCATIONS = Invocations(
    start=INVOKE,
    parameter=PARAMETER,
    end=INVOKE_END,
    early_ends=_CALL_ENDS,
    read_name=lambda cursor: _read_name(cursor, INVOKE),
    read_parameter=_read_parameter,
)

MINIMAX = ChatFormat(
    name="minimax",
    stops=("[e~[",),
    signs=("]~b]",),
    reasoning=THINK._replace(is_compulsory=True),
    calls=CallSyntax(
        special_tokens={OPEN: OPENER, CLOSE: CLOSER},
        write=_write,
        openers=(OPEN, OPENER),
        read=_read,
        closers=(CLOSE, CLOSER, INVOKE_END),
        name_prefixes=tuple(NamePrefix(f'{start} {INVOKE}"', '"') for start in (OPEN, OPENER, "")),
        lead="\n",
        write_grammar=_write_grammar,
    ),
    sampling={"minimax_m2": Sampling({"temperature": 1, "top_p": 0.95, "top_k": 40})},
)

FORMATS = (MINIMAX,)
