"""DeepSeek V4 and V4.1: calls are tags as in XML, whose names begin with the special token DSML."""

import re
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from typing import Any

from ouzel.chat.calls.arguments import parse_value, typed
from ouzel.chat.calls.cursor import END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.invocations import Invocations
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.shapes import ValueShape
from ouzel.chat.calls.syntax import Bodies, Calls, CallSyntax, FunctionCall, as_json, as_text
from ouzel.chat.format import Sampling
from ouzel.chat.formats import deepseek_v3
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema, either
from ouzel.chat.grammar.tags import LINE, bare_strings, parameters_grammar
from ouzel.chat.tools import ToolConfig

NAME = re.compile(rf'[^"\n{MARKS}]*')
TAG = f"<{OPEN}"
_TEMPLATE = (resources.files(__package__) / "deepseek_v4.jinja").read_text(encoding="utf-8")


class _Dsml:
    """Builds the syntax whose three elements have these names."""

    def __init__(self, section: str, invoke: str, parameter: str) -> None:
        self._section, self._section_end = f"{TAG}{section}>", f"</{OPEN}{section}>"
        self._invoke, self._invoke_end = f'{TAG}{invoke} name="', f"</{OPEN}{invoke}>"
        self._parameter, self._parameter_end = f'{TAG}{parameter} name="', f"</{OPEN}{parameter}>"
        self._invocations = Invocations(
            start=self._invoke,
            parameter=self._parameter,
            end=self._invoke_end,
            early_ends=(self._section_end, END),
            read_name=lambda cursor: cursor.expect_name(self._invoke, NAME, '">'),
            read_parameter=self._read_parameter,
        )

    def syntax(self) -> CallSyntax:
        leads = (f"{self._section} {self._invoke}", self._invoke)
        return CallSyntax(
            special_tokens={OPEN: "｜DSML｜"},
            write=self._write,
            openers=(TAG,),
            read=self._read,
            closers=(self._section_end, self._invoke_end),
            name_prefixes=tuple(NamePrefix(lead, '"') for lead in leads),
            write_grammar=self._write_grammar,
        )

    def _read(self, cursor: Cursor, tools: ToolConfig) -> Calls:
        if not ((yield from cursor.take(self._section)) or (yield from cursor.sees(self._invoke))):
            yield from cursor.take(TAG)
            raise NoCallError
        yield from self._invocations.read(cursor, tools)

    def _read_parameter(
        self, cursor: Cursor, tools: ToolConfig, name: str
    ) -> Reading[tuple[str, Any]]:
        key = yield from cursor.expect_name(self._parameter, NAME, '"')
        attribute = yield from cursor.expect(' string="true">', ' string="false">', ">")
        value = yield from cursor.take_until(self._parameter_end)
        yield from cursor.expect(self._parameter_end)
        if "false" in attribute:
            with suppress(NoCallError):
                value = parse_value(value, depth=1)
        return key, typed({key: value}, tools.shape(name))[key]

    def _write(self, calls: list[FunctionCall]) -> str:
        lines = [self._section]
        for call in calls:
            lines.append(f'{self._invoke}{call["name"]}">')
            for key, value in call["arguments"].items():
                tag = f'{self._parameter}{key}" string="{as_json(isinstance(value, str))}">'
                lines.append(tag + as_text(value) + self._parameter_end)
            lines.append(self._invoke_end)
        return "\n".join([*lines, self._section_end])

    def _write_grammar(
        self, rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool
    ) -> Bodies:
        def parameter(key: str, schema: CleanSchema, shape: ValueShape) -> str:
            as_json, as_text = (rules.written(f'" string="{word}">') for word in ("false", "true"))
            values = [f"{as_json} {rules.json(schema)} {rules.written(self._parameter_end)}"]
            if shape.is_exact and (texts := [t for b in shape.branches for t in bare_strings(b)]):
                values.append(f"{as_text} {rules.ended(either(texts), self._parameter_end)}")
            return f"{rules.written(self._parameter)} {key} {either(values)} {LINE}"

        def call(tool: ToolSchema) -> str:
            head = rules.written(f'{self._invoke}{tool.name_within(NAME)}">\n')
            parameters = parameters_grammar(rules, tool, parameter)
            return f"{head} {parameters} {LINE}? {rules.written(self._invoke_end)} {LINE}"

        start = rules.written(self._section.removeprefix(TAG) + "\n")
        calls = rules.one_of(map(call, tools)) + ("+" if is_parallel else "")
        return {TAG: f"{start} {calls} {rules.written(self._section_end)}"}


V4 = replace(
    deepseek_v3.V3_1,
    name="deepseek-v4",
    signs=("｜DSML｜",),
    knows_template=lambda template: True,
    priority=1,  # its vocabulary has all of V3's tokens too
    efforts=("low", "high", "max"),
    calls=_Dsml("tool_calls", "invoke", "parameter").syntax(),
    template=_TEMPLATE,
    sampling={"deepseek_v4": Sampling({"temperature": 1})},
)
V4_1 = replace(
    V4,
    name="deepseek-v4.1",
    signs=(*V4.signs, "<｜System｜>"),
    knows_template=lambda template: " calls>" in template or "tool_calls>" not in template,
    turns=(*V4.turns, "<｜System｜>"),
    calls=_Dsml(" calls", " invoke", " parameter").syntax(),
    template="{%- set is_v4_1 = true -%}" + _TEMPLATE,
    sampling={"deepseek_v41": Sampling({"temperature": 1})},
)

FORMATS = (V4_1, V4)
