"""Qwen. Qwen3 and Qwen3-Next write a call as an object of JSON.

Qwen3-Coder, and all from Qwen3.5 on, write `<function=weather>` and `<parameter=city>` tags, whose
values are bare text. They still slip into JSON, so one parser reads both.
"""

import re
from dataclasses import replace

from ouzel.chat.calls.arguments import from_bare, read_arguments, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.calls.syntax import Bodies, Calls, CallSyntax, FunctionCall, as_json, as_text
from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.formats.generic import CLOSER, NAME_PREFIXES, OPENER, call_schema, read_object
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import PADDING, GrammarBuilder, ToolSchema
from ouzel.chat.grammar.tags import LINE, parameters_grammar, value_grammar
from ouzel.chat.tools import ToolCall, ToolConfig

NAME = re.compile(rf"[^<>\n{MARKS}]*")
FUNCTION, FUNCTION_END = "<function=", "</function>"
PARAMETER, PARAMETER_END = "<parameter=", "</parameter>"
VALUE_END = f"\n{PARAMETER_END}"

_CALL_ENDS = (CLOSE, CLOSER, END)
_LAST_LINES = tuple(f"\n{FUNCTION_END}{gap}{end}" for gap in ("", "\n") for end in _CALL_ENDS)


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    if not (yield from cursor.take(OPEN, OPENER)):
        yield (yield from _read_function(cursor, tools, is_wrapped=False))
        return
    yield from cursor.skip_space()
    while True:
        if (yield from cursor.sees("{")):
            call = yield from read_object(cursor, tools)
        else:
            call = yield from _read_function(cursor, tools, is_wrapped=True)
        yield from cursor.skip_space()
        is_closed = yield from cursor.take(CLOSE, CLOSER)
        yield call
        if is_closed or not (yield from cursor.sees("{", FUNCTION)):
            return


def _read_function(cursor: Cursor, tools: ToolConfig, *, is_wrapped: bool) -> Reading[ToolCall]:
    name = yield from cursor.expect_name(FUNCTION, NAME, ">")
    shape = tools.shape(name)
    arguments = typed((yield from read_arguments(cursor)) or {}, shape)
    while (yield from cursor.sees(PARAMETER)):
        key = yield from cursor.expect_name(PARAMETER, NAME, ">")
        yield from cursor.take("\n")
        if tools.is_guided:
            text = yield from cursor.take_until(VALUE_END)
            yield from cursor.expect(VALUE_END)
        else:
            awaited = [other for other in shape.names() if other != key and other not in arguments]
            text = yield from _read_text(cursor, awaited)
        arguments[key] = from_bare(text, shape.member(key), is_enforced=tools.enforces(name))
        yield from cursor.skip_space()
    is_meant = is_wrapped or arguments  # a lone tag may be a mention
    if (yield from cursor.take(FUNCTION_END)) or (
        is_meant and (yield from cursor.sees(*_CALL_ENDS))
    ):
        return ToolCall(name=name, arguments=arguments)
    raise NoCallError


def _read_text(cursor: Cursor, awaited: list[str]) -> Reading[str]:
    """A value that may mention its own closing tag, or lack it before an `awaited` key."""
    ends = (PARAMETER_END, *_LAST_LINES, *(f"\n{PARAMETER}{key}>" for key in awaited))
    pieces = []
    while True:
        pieces.append((yield from cursor.take_until(*ends)))
        if (yield from cursor.sees(END)):
            raise NoCallError
        if not (yield from cursor.take(PARAMETER_END)):
            return "".join(pieces)
        gap = yield from cursor.skip_space()
        if (yield from cursor.sees(PARAMETER, FUNCTION_END, *_CALL_ENDS)):
            return "".join(pieces).removesuffix("\n")
        pieces += [PARAMETER_END, gap]


def _write(calls: list[FunctionCall]) -> str:
    return "\n".join(map(_write_function, calls))


def _write_function(call: FunctionCall) -> str:
    values = (f"{PARAMETER}{k}>\n{as_text(v)}{VALUE_END}\n" for k, v in call["arguments"].items())
    return f"{OPEN}\n{FUNCTION}{call['name']}>\n{''.join(values)}{FUNCTION_END}\n{CLOSE}"


def _write_objects(calls: list[FunctionCall]) -> str:
    return "\n".join(f"{OPEN}\n{as_json(call)}\n{CLOSE}" for call in calls)


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    def parameter(key: str, schema: CleanSchema, shape: ValueShape) -> str:
        tag = rules.lexeme(f'{rules.written(PARAMETER)} {key} ">\\n"')
        return f"{tag} {value_grammar(rules, schema, shape, VALUE_END)} {LINE}"

    def call(tool: ToolSchema) -> str:
        head = rules.written(f"{tool.name_within(NAME)}>\n")
        return f"{head} {parameters_grammar(rules, tool, parameter)} {rules.written(FUNCTION_END)}"

    body, closer = rules.one_of(map(call, tools)), f"{LINE} {rules.written(CLOSE)}"
    wrapped = f"{LINE} {rules.written(FUNCTION)} {body} {closer}"
    return {OPEN: wrapped, OPENER: wrapped, FUNCTION: f"{body} ({closer})?"}


def _write_objects_grammar(
    rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool
) -> Bodies:
    call = rules.json({"anyOf": list(map(call_schema, tools))})
    body = f"{PADDING} {call} {PADDING} {rules.written(CLOSE)}"
    return {OPEN: body, OPENER: body}


def _can_think(template: str) -> bool:
    """Qwen3's Instruct and Coder releases have the tokens for reasoning, but never use them."""
    opening = template.rpartition("add_generation_prompt")[2]
    return "enable_thinking" in template or "<think>" in opening


_UNTHINKING = {"temperature": 0.7, "top_p": 0.8, "top_k": 20}
_QWEN3_SAMPLING = Sampling(
    {"temperature": 0.6, "top_p": 0.95, "top_k": 20}, _UNTHINKING, _can_think
)

QWEN3_5 = ChatFormat(
    name="qwen3.5",
    stops=("<|im_end|>", "<|endoftext|>"),
    reasoning=THINK,
    priority=-1,  # other families have these tokens too, with more of their own
    calls=CallSyntax(
        special_tokens={OPEN: OPENER, CLOSE: CLOSER},
        write=_write,
        openers=(OPEN, OPENER, FUNCTION),
        read=_read,
        closers=(CLOSE, CLOSER),
        name_prefixes=(
            *(NamePrefix(f"{start} {FUNCTION}", ">") for start in (OPEN, OPENER, "")),
            *NAME_PREFIXES,
        ),
        write_grammar=_write_grammar,
    ),
    sampling={
        "qwen3_5": Sampling(
            {"temperature": 1, "top_p": 0.95, "top_k": 20, "presence_penalty": 1.5},
            {**_UNTHINKING, "presence_penalty": 1.5},
            can_think=lambda template: True,
        )
    },
)
QWEN3 = replace(
    QWEN3_5,
    name="qwen3",
    knows_template=lambda template: "<args-json-object>" in template,
    calls=replace(
        QWEN3_5.calls,
        write=_write_objects,
        openers=(OPEN, OPENER),
        write_grammar=_write_objects_grammar,
    ),
    sampling=dict.fromkeys(("qwen3", "qwen3_moe", "qwen3_next"), _QWEN3_SAMPLING),
)

FORMATS = (QWEN3, QWEN3_5)
