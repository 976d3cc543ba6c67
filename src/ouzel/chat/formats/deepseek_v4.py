"""DeepSeek V4: calls are tags as in XML, whose names begin with the special token DSML."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from typing import Any

from ouzel.chat.calls.arguments import parse_value, read_arguments, typed
from ouzel.chat.calls.cursor import END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.calls.syntax import FRAME, Bodies, Calls, CallSyntax, FunctionCall, as_json, as_text
from ouzel.chat.format import Sampling
from ouzel.chat.formats import deepseek_v3
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema, either
from ouzel.chat.grammar.tags import LINE, bare_strings, parameters_grammar
from ouzel.chat.tools import ToolCall, ToolConfig

NAME = re.compile(rf'[^"\n{MARKS}]*')
TAG = f"<{OPEN}"
SECTION, SECTION_END = f"{TAG}tool_calls>", f"</{OPEN}tool_calls>"
INVOKE, INVOKE_END = f'{TAG}invoke name="', f"</{OPEN}invoke>"
PARAMETER, PARAMETER_END = f'{TAG}parameter name="', f"</{OPEN}parameter>"


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    if not (yield from cursor.take(SECTION)) and not (yield from cursor.sees(INVOKE)):
        yield from cursor.take(TAG)
        raise NoCallError
    yield from cursor.skip_space()
    while True:
        yield (yield from _read_invocation(cursor, tools))
        yield from cursor.skip_space()
        yield FRAME
        if not (yield from cursor.sees(INVOKE)):
            return


def _read_invocation(cursor: Cursor, tools: ToolConfig) -> Reading[ToolCall]:
    name = yield from cursor.expect_name(INVOKE, NAME, '">')
    arguments = (yield from read_arguments(cursor)) or {}
    while (yield from cursor.sees(PARAMETER)):
        key = yield from cursor.expect_name(PARAMETER, NAME, '"')
        arguments[key] = yield from _read_value(cursor)
        yield from cursor.skip_space()
    if not (yield from cursor.take(INVOKE_END)) and not (yield from cursor.sees(SECTION_END, END)):
        raise NoCallError
    return ToolCall(name=name, arguments=typed(arguments, tools.shape(name)))


def _read_value(cursor: Cursor) -> Reading[Any]:
    attribute = yield from cursor.expect(' string="true">', ' string="false">', ">")
    text = yield from cursor.take_until(PARAMETER_END)
    yield from cursor.expect(PARAMETER_END)
    if "false" in attribute:
        with suppress(NoCallError):
            return parse_value(text, depth=1)
    return text


def _write(calls: list[FunctionCall]) -> str:
    lines = [SECTION]
    for call in calls:
        lines.append(f'{INVOKE}{call["name"]}">')
        for key, value in call["arguments"].items():
            tag = f'{PARAMETER}{key}" string="{as_json(isinstance(value, str))}">'
            lines.append(tag + as_text(value) + PARAMETER_END)
        lines.append(INVOKE_END)
    return "\n".join([*lines, SECTION_END])


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    def parameter(key: str, schema: CleanSchema, shape: ValueShape) -> str:
        as_json, as_text = (rules.written(f'" string="{word}">') for word in ("false", "true"))
        values = [f"{as_json} {rules.json(schema)} {rules.written(PARAMETER_END)}"]
        if shape.is_exact and (texts := [text for b in shape.branches for text in bare_strings(b)]):
            values.append(f"{as_text} {rules.ended(either(texts), PARAMETER_END)}")
        return f"{rules.written(PARAMETER)} {key} {either(values)} {LINE}"

    def call(tool: ToolSchema) -> str:
        head = rules.written(f'{INVOKE}{tool.name_within(NAME)}">\n')
        parameters = parameters_grammar(rules, tool, parameter)
        return f"{head} {parameters} {LINE}? {rules.written(INVOKE_END)} {LINE}"

    start = rules.written(SECTION.removeprefix(TAG) + "\n")
    calls = rules.one_of(map(call, tools)) + ("+" if is_parallel else "")
    return {TAG: f"{start} {calls} {rules.written(SECTION_END)}"}


V4 = replace(
    deepseek_v3.V3_1,
    name="deepseek-v4",
    signs=("｜DSML｜",),
    knows_template=lambda template: True,
    priority=1,  # its vocabulary has all of V3's tokens too
    efforts=("low", "high", "max"),
    calls=CallSyntax(
        special_tokens={OPEN: "｜DSML｜"},
        write=_write,
        openers=(TAG,),
        read=_read,
        closers=(SECTION_END, INVOKE_END),
        name_prefixes=(NamePrefix(f"{SECTION} {INVOKE}", '"'), NamePrefix(INVOKE, '"')),
        write_grammar=_write_grammar,
    ),
    template=(resources.files(__package__) / "deepseek_v4.jinja").read_text(encoding="utf-8"),
    sampling={"deepseek_v4": Sampling({"temperature": 1})},
)

FORMATS = (V4,)
