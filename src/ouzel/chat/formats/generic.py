"""For Granite, and for any model that no other format knows: `<tool_call>[{"name": ...}]`.

Qwen's formats share its JSON objects.
"""

from dataclasses import replace
from typing import Any

from ouzel.chat.calls.arguments import Literal, parse_value, read_members, typed
from ouzel.chat.calls.cursor import CLOSE, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.syntax import FRAME, Bodies, Calls, CallSyntax, FunctionCall, as_json
from ouzel.chat.format import ChatFormat
from ouzel.chat.grammar.builder import PADDING, GrammarBuilder, ToolSchema
from ouzel.chat.tools import ToolCall, ToolConfig

OPENER, CLOSER = "<tool_call>", "</tool_call>"
# These are matched from the start of any member of a call's object.
NAME_PREFIXES = (NamePrefix(' "name" : "', '"'), NamePrefix(" 'name' : '", "'"))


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
    yield from cursor.take_padded("[")
    while True:
        yield (yield from read_object(cursor, tools))
        yield from cursor.take_padded(",")
        yield FRAME
        if not (yield from cursor.sees("{")):
            break
    yield from cursor.take("]")


def _write(calls: list[FunctionCall]) -> str:
    # Granite starts with the arguments, and forgets the name unless it has seen it come last.
    ordered = [{"arguments": call["arguments"], "name": call["name"]} for call in calls]
    return OPENER + as_json(ordered)  # shown its special token, it writes no opener at all


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    calls = {"type": "array", "items": {"anyOf": list(map(call_schema, tools))}, "minItems": 1}
    body = f"{PADDING} {rules.json(calls if is_parallel else calls | {'maxItems': 1})}"
    return {OPEN: body, OPENER: body}


def call_schema(tool: ToolSchema) -> dict[str, Any]:
    """The JSON Schema of one call."""
    return {
        "type": "object",
        "properties": {"name": {"const": tool.name}, "arguments": tool.schema},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }


_SYNTAX = CallSyntax(
    special_tokens={OPEN: "<|tool_call|>", CLOSE: CLOSER},
    write=_write,
    openers=(OPEN, OPENER),
    read=_read,
    closers=(CLOSE, CLOSER),
    name_prefixes=NAME_PREFIXES,
    write_grammar=_write_grammar,
)
GENERIC = ChatFormat(name="generic", priority=-4, calls=_SYNTAX, hides_uncallable_tools=True)
CHATML = replace(GENERIC, name="chatml", priority=-3, stops=("<|im_end|>", "<|endoftext|>"))

FORMATS = (CHATML, GENERIC)
