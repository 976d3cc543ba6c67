"""The grammar of calls as objects of JSON: in a list, or each between Qwen3's tags."""

from typing import Any

from ouzel.chat.calls.cursor import CLOSE, OPEN
from ouzel.chat.calls.json_list import OPENER
from ouzel.chat.grammar.rules import SPACE, Function, Rules


def write_calls(rules: Rules, functions: list[Function], is_parallel: bool) -> dict[str, str]:
    calls = {"type": "array", "items": {"anyOf": list(map(_call, functions))}, "minItems": 1}
    body = f"{SPACE} {rules.json(calls if is_parallel else calls | {'maxItems': 1})}"
    return {OPEN: body, OPENER: body}


def write_objects(rules: Rules, functions: list[Function], is_parallel: bool) -> dict[str, str]:
    call = rules.json({"anyOf": list(map(_call, functions))})
    body = f"{SPACE} {call} {SPACE} {rules.written(CLOSE)}"
    return {OPEN: body, OPENER: body}


def _call(function: Function) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": {"name": {"const": function.name}, "arguments": function.schema},
        "required": ["name", "arguments"],
        "additionalProperties": False,
    }
