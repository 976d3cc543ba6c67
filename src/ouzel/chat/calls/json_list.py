"""Calls as a list in JSON: `<tool_call>[{"name": ...}]`. Other formats share its objects."""

from typing import Any

from ouzel.chat.calls.arguments import typed
from ouzel.chat.calls.cursor import CLOSE, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.syntax import FRAME, Calls, CallSyntax, Function, as_json
from ouzel.chat.calls.values import Literal, parse_value, read_members
from ouzel.chat.grammar.builder import SPACE, GrammarBuilder, ToolSchema
from ouzel.chat.tools import ToolCall, ToolConfig

OPENER, CLOSER = "<tool_call>", "</tool_call>"
NAME_PREFIXES = (
    NamePrefix(' "name" : "', '"'),
    NamePrefix(" 'name' : '", "'"),
)  # from the start of any member


def read_object(cursor: Cursor, tools: ToolConfig) -> Reading[ToolCall]:
    """One call, as an object with a name and arguments."""
    yield from cursor.expect("{")
    members = yield from read_members(cursor, "{", depth=0)
    name = members.get("name")
    arguments = members.get("arguments", members.get("parameters")) or {}
    if isinstance(arguments, Literal) and arguments in ("null", "None"):
        arguments = {}
    elif isinstance(arguments, str):  # as in OpenAI's protocol
        arguments = parse_value(arguments)
    if not name or not isinstance(name, str) or not isinstance(arguments, dict):
        raise NoCallError
    return ToolCall(name=str(name), arguments=typed(arguments, tools.shape(name)))


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    yield from cursor.expect(OPEN, OPENER)
    yield from cursor.skip_space()
    yield from cursor.take("[")
    yield from cursor.skip_space()
    while True:
        yield (yield from read_object(cursor, tools))
        yield from cursor.skip_space()
        yield from cursor.take(",")
        yield from cursor.skip_space()
        yield FRAME
        if not (yield from cursor.sees("{")):
            break
    yield from cursor.take("]")


def _write(calls: list[Function]) -> str:
    # Granite starts with the arguments, and forgets the name unless it has seen it come last.
    ordered = [{"arguments": call["arguments"], "name": call["name"]} for call in calls]
    return OPENER + as_json(ordered)  # shown its own marker, it writes no opener at all


def _write_grammar(
    rules: GrammarBuilder, functions: list[ToolSchema], is_parallel: bool
) -> dict[str, str]:
    calls = {"type": "array", "items": {"anyOf": list(map(call_schema, functions))}, "minItems": 1}
    body = f"{SPACE} {rules.json(calls if is_parallel else calls | {'maxItems': 1})}"
    return {OPEN: body, OPENER: body}


def call_schema(function: ToolSchema) -> dict[str, Any]:
    """The JSON Schema of one call."""
    return {
        "type": "object",
        "properties": {"name": {"const": function.name}, "arguments": function.schema},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


SYNTAX = CallSyntax(
    special_tokens={OPEN: "<|tool_call|>", CLOSE: CLOSER},
    write=_write,
    openers=(OPEN, OPENER),
    read=_read,
    closers=(CLOSE, CLOSER),
    name_prefixes=NAME_PREFIXES,
    write_grammar=_write_grammar,
)
