"""LFM2 and LFM2.5 call in Python: `<|tool_call_start|>[weather(city='Oslo')]<|tool_call_end|>`.

Their templates write some values as JSON and some as Python, so either is read and allowed.
"""

import re
from collections.abc import Iterator

from ouzel.chat.calls.arguments import PYTHON_ESCAPE, read_arguments, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import WHITESPACE, NamePrefix
from ouzel.chat.calls.syntax import Bodies, Calls, CallSyntax, FunctionCall, as_json
from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.grammar.branches import Branch, CleanSchema
from ouzel.chat.grammar.builder import GrammarBuilder, ToolSchema, either
from ouzel.chat.grammar.compiler import literal
from ouzel.chat.grammar.json_rules import JsonWriter, Pair
from ouzel.chat.grammar.strings import json_literal, single_quoted_text
from ouzel.chat.grammar.tags import record_members
from ouzel.chat.tools import ToolCall, ToolConfig

NAME = re.compile(rf"[^\s(),<\[\]{MARKS}]*")
OPENER, CLOSER = "<|tool_call_start|>", "<|tool_call_end|>"

_KEYWORD = "[A-Za-z0-9_$.-]+"


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    yield from cursor.expect(OPEN, OPENER)
    yield from cursor.take_padded("[")
    yield (yield from _read_call(cursor, tools))
    while (yield from cursor.take(",")):
        yield from cursor.skip_space()
        if not (yield from cursor.sees("]")):
            yield (yield from _read_call(cursor, tools))
    yield from cursor.take("]")


def _read_call(cursor: Cursor, tools: ToolConfig) -> Reading[ToolCall]:
    name = yield from cursor.take_word(NAME)
    arguments = yield from read_arguments(cursor, "(", PYTHON_ESCAPE)
    # Anything else here means that a string held a bare quote, and so seemed to end too soon.
    is_over = yield from cursor.sees(",", "]", CLOSE, CLOSER, END)
    if not name or arguments is None or not is_over:
        raise NoCallError
    return ToolCall(name=name, arguments=typed(arguments, tools.shape(name)))


def _write(calls: list[FunctionCall]) -> str:
    return f"{OPEN}[{', '.join(map(_write_call, calls))}]{CLOSE}"


def _write_call(call: FunctionCall) -> str:
    pairs = (
        f"{key}={value if isinstance(value, bool | None) else as_json(value)}"
        for key, value in call["arguments"].items()
    )
    return f"{call['name']}({', '.join(pairs)})"


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    values = _PythonWriter(rules.schemas.branches)
    call = values.add_calls({tool.name_within(NAME): tool.schema for tool in tools})
    calls = f'"[" {call} (COMMA {call})* "]"' if is_parallel else f'"[" {call} "]"'
    body = f"{rules.rule(values.grammar(calls))} {rules.written(CLOSE)}"
    return {OPEN: body, OPENER: body}


class _PythonWriter(JsonWriter):
    """Calls with keywords. A value is JSON, which may have Python's words and single quotes."""

    def add_calls(self, schemas: dict[str, CleanSchema]) -> str:
        """The name of a rule for a call of any of these tools."""
        calls = []
        for name, schema in schemas.items():
            self._branches.require([schema])
            choices = [self._rule(self._arguments(b)) for b in self._branches.possible([schema])]
            calls.append(f'{literal(name)} "(" {either(choices)}')
        return self._rule(" | ".join(calls))

    def _arguments(self, branch: Branch) -> str:
        """What follows the opening parenthesis."""
        if (listed := branch.listed) is not None:
            return " | ".join(literal(_keywords_text(value)) for value in listed.values())
        first, some, least = self._members(branch, _keywords, self._other_keywords, '"="')
        choices = [some and f'({some}) ")"', "" if least and some else '")"']
        return first + " | ".join(filter(None, choices))

    def _other_keywords(
        self, branch: Branch, keys: list[Branch], names: list[str]
    ) -> Iterator[Pair]:
        """Those that the schema does not name. Any that it restricts are written in quotes."""
        if branch.parts and None not in map(record_members, branch.parts):
            return
        is_free = not (names or branch.each("patternProperties") or branch.each("propertyNames"))
        for key, value in self._unnamed(branch, keys, names):
            yield either([f"/{_KEYWORD}/", key]) if is_free else key, value

    def _branch(self, branch: Branch) -> str:
        in_python = ""
        if (listed := branch.listed) is not None:
            in_python = " | ".join(literal(repr(v)) for v in listed.values() if _is_simple(v))
        elif "string" in branch.types and not (branch.each("pattern") or branch.each("format")):
            in_python = single_quoted_text(branch.parts)
        in_json = super()._branch(branch)
        return self._rule(f"{in_json} | {self._lexeme(in_python)}") if in_python else in_json


def _keywords(names: list[str]) -> list[tuple[str, str]]:
    return [(n, literal(n) if re.fullmatch(_KEYWORD, n) else json_literal(n)) for n in names]


def _keywords_text(arguments: object) -> str:
    """Arguments that the schema fixes, with the closing parenthesis."""
    assert isinstance(arguments, dict)
    keys = {key: key if re.fullmatch(_KEYWORD, key) else as_json(key) for key in arguments}
    return ", ".join(f"{keys[key]}={as_json(value)}" for key, value in arguments.items()) + ")"


def _is_simple(value: object) -> bool:
    return isinstance(value, bool | None) or (isinstance(value, str) and value.isprintable())


LFM = ChatFormat(
    name="lfm",
    stops=("<|im_end|>",),
    signs=(OPENER, CLOSER),
    reasoning=THINK._replace(is_optional=True, is_compulsory=True),
    spare_stops=("<|endoftext|>",),
    calls=CallSyntax(
        special_tokens={OPEN: OPENER, CLOSE: CLOSER},
        write=_write,
        openers=(OPEN, OPENER),
        read=_read,
        closers=(CLOSE, CLOSER),
        name_prefixes=tuple(
            NamePrefix(lead, f"{WHITESPACE}(") for lead in (f"{OPEN} [ ", f"{OPENER} [ ", ", ")
        ),
        lead="",
        write_grammar=_write_grammar,
    ),
    sampling={"lfm2_moe": Sampling({"temperature": 0.2, "top_k": 80, "repetition_penalty": 1.05})},
)

FORMATS = (LFM,)
