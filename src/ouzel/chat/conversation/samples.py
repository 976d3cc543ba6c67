"""Small messages for trying a template out. Their words are in no template's own text."""

from typing import Any

from ouzel.chat.messages import Message

DESCRIPTION, NESTED_DESCRIPTION, CALLED = "Quillwort", "Stonefly", "caddis"
REASONING = "Eddies"
GIVEN = {"stone": "Pebble"}
UNION = {"anyOf": [{"type": "string", "description": NESTED_DESCRIPTION}]}
_FUNCTION = {"name": CALLED, "arguments": GIVEN}
_ID = f"{CALLED}001"  # Kimi's template shows no name but that in the id

SYSTEM: Message = {"role": "system", "content": "Riffle"}
QUESTION: Message = {"role": "user", "content": "Alder"}
ANSWER: Message = {"role": "assistant", "content": "Willow"}
FOLLOW_UP: Message = {"role": "user", "content": "Sedge"}
CALL: Message = {
    "role": "assistant",
    "content": "",
    "tool_calls": [{"id": _ID, "type": "function", "function": _FUNCTION}],
}
RESULT: Message = {"role": "tool", "content": "Mayfly", "tool_call_id": _ID, "name": CALLED}


def tools(parameter: dict[str, Any] | None = None) -> list[dict[str, Any]]:
    """One tool with one parameter. It is not the one called, so that the two can be told apart."""
    properties = {"depth": parameter or {"type": "string", "description": "How deep"}}
    parameters = {"type": "object", "properties": properties, "required": ["depth"]}
    function = {"name": "wade", "description": DESCRIPTION, "parameters": parameters}
    return [{"type": "function", "function": function}]
