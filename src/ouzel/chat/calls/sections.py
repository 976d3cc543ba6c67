"""Kimi's and DeepSeek V3's calls: a section of names and JSON, between special tokens."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from string import Formatter

from ouzel.chat.calls.arguments import read_arguments, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, SPARE, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import WHITESPACE, NamePrefix
from ouzel.chat.calls.syntax import FRAME, Bodies, Calls, CallSyntax, FunctionCall, as_json
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema
from ouzel.chat.tools import ToolCall, ToolConfig

CALL, SEPARATOR, SECTION_END = SPARE[:3]
NAME = re.compile(rf"[^\s{{`{MARKS}]*")

_NUMBER = re.compile(r":\d+\Z")


@dataclass(frozen=True)
class Section:
    """Builds the syntax of OPEN, calls, SECTION_END. Each call lies between CALL and CLOSE."""

    special_tokens: Mapping[str, str]
    call: str  # a format with the fields `name`, `arguments` and perhaps `number`
    gap: str = ""  # between two calls

    @property
    def _is_numbered(self) -> bool:
        return "{number}" in self.call

    def syntax(self) -> CallSyntax:
        prefix, end = ("functions.", ":") if self._is_numbered else (f"function {SEPARATOR} ", "")
        ends = f"{end}{WHITESPACE}{{`{SEPARATOR}{CLOSE}"
        name_prefixes = tuple(
            NamePrefix(f"{start} {CALL} {lead}", ends)
            for start in (OPEN, "")
            for lead in (prefix, "")
        )
        return CallSyntax(
            special_tokens=self.special_tokens,
            write=self._write,
            openers=(OPEN, CALL),
            read=self._read,
            closers=(CLOSE, SECTION_END),
            name_prefixes=name_prefixes,
            lead="",
            write_grammar=self._write_grammar,
        )

    def _write(self, calls: list[FunctionCall]) -> str:
        written = (
            self.call.format(name=call["name"], arguments=as_json(call["arguments"]), number=number)
            for number, call in enumerate(calls)
        )
        return OPEN + self.gap.join(CALL + call + CLOSE for call in written) + SECTION_END

    def _read(self, cursor: Cursor, tools: ToolConfig) -> Calls:
        yield from cursor.take(OPEN)
        yield from cursor.skip_space()
        while True:
            yield (yield from self._read_call(cursor, tools))
            yield from cursor.skip_space()
            yield FRAME
            if not (yield from cursor.sees(CALL)):
                return

    def _read_call(self, cursor: Cursor, tools: ToolConfig) -> Reading[ToolCall]:
        """One call in any of the layouts, since DeepSeek's models mix them up."""
        yield from cursor.expect(CALL)
        name = yield from cursor.take_word(NAME)
        yield from cursor.take(SEPARATOR)
        name = (yield from cursor.take_word(NAME)) or name
        if self._is_numbered:
            name = _NUMBER.sub("", name.removeprefix("functions."))
        if (yield from cursor.take("```")):
            yield from cursor.take_word(NAME)
        arguments = yield from read_arguments(cursor)
        yield from cursor.take_padded("```")
        ends = (SECTION_END,) if arguments is None else (CALL, SECTION_END, END)
        if not name or not ((yield from cursor.take(CLOSE)) or (yield from cursor.sees(*ends))):
            raise NoCallError
        return ToolCall(name=name, arguments=typed(arguments or {}, tools.shape(name)))

    def _write_grammar(
        self, rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool
    ) -> Bodies:
        call = rules.one_of(self._call_grammar(rules, tool) for tool in tools)
        others = f"({rules.written(self.gap)} {call})*" if is_parallel else ""
        return {OPEN: f"{call} {others} {rules.written(SECTION_END)}"}

    def _call_grammar(self, rules: GrammarBuilder, tool: ToolSchema) -> str:
        fields = {
            "name": rules.written(tool.name_within(NAME)),
            "number": "/[0-9]{1,6}/",
            "arguments": rules.json(tool.schema),
        }
        parts = Formatter().parse(CALL + self.call + CLOSE)
        return " ".join(
            f"{rules.written(text)} {fields[f] if f else ''}" for text, f, _, _ in parts
        )
