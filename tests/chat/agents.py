"""Conversations as coding agents send them."""

import json

from ouzel.chat.tools import make_tool_config

AWKWARD = {
    "untyped": {"description": "Anything"},
    "several": {"type": ["integer", "null"]},
    "either": {"anyOf": [{"type": "array", "items": {"type": "integer"}}, {"type": "string"}]},
    "referred": {"$ref": "#/$defs/node"},
    "itself": {"$ref": "#"},
    "dangling": {"$ref": "#/$defs/absent"},
    "free": {"type": "object", "additionalProperties": False},
    "bare": {"type": "array"},
    "pair": {"type": "array", "items": [{"type": None}, True]},
    "always": True,
    "never": False,
    "old": {"type": "object", "required": True, "description": 7},
    "type": {"type": "string", "description": "Which sort"},
    "description": {"type": "string", "description": "What for"},
}
NODE = {"properties": {"label": {"type": "string"}, "next": {"$ref": "#/$defs/node"}}}
AWKWARD_TOOLS = make_tool_config(
    [
        {"name": "odd", "parameters": {"properties": AWKWARD, "$defs": {"node": NODE}}},
        {"name": "nothing"},
    ]
)
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
WEATHER = {"name": "weather", "description": "The weather now", "parameters": CITY}
TOOLS, NO_TOOLS = make_tool_config([WEATHER]), make_tool_config(None)


def turn(role, content, **more):
    return {"role": role, "content": content, **more}


def call(id, arguments='{"city": "Oslo"}', name="weather"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls, content=None, **more):
    return turn("assistant", content, tool_calls=list(calls), **more)


def result(id, content):
    return turn("tool", content, tool_call_id=id)


def long_session():
    """25 tools with 60 KB of schemas, and 200 turns with 250 KB of text."""
    prose = "Reads a file → its lines, if <path> is one. "
    field = {"anyOf": [{"type": "string"}, {"type": "null"}], "description": prose * 4}
    parameters = {"type": "object", "properties": {f"field_{i}": field for i in range(9)}}
    tools = [
        {"name": f"tool_{i}", "description": prose * 9, "parameters": parameters} for i in range(25)
    ]
    messages = [turn("system", prose * 300 + "🦦")]
    for step in range(100):
        if step % 10 == 0:
            messages.append(turn("user", f"Now do part {step}."))
        code = "".join(f"    total_{step} += cost({line}, rate)\n" for line in range(30))
        edit = call(str(step), json.dumps({"field_0": code}), "tool_1")
        messages += [
            calling(edit, content="Editing.", reasoning_content=prose * 5),
            result(str(step), code),
        ]
    return messages, make_tool_config(tools)
