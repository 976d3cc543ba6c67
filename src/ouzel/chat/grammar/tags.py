"""The grammar of arguments that lie between tags, as in Qwen's, GLM's and DeepSeek V4's calls.

A value is bare text where that can be enforced, or else JSON.
"""

import re
from collections.abc import Callable

from ouzel.chat.calls.arguments import is_bare
from ouzel.chat.calls.shapes import KEYWORDS, Schema, ValueShape, listed_values, types_of
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import TEXT, GrammarBuilder, ToolSchema, either
from ouzel.chat.grammar.compiler import literal
from ouzel.chat.grammar.strings import unquoted_text

Parameter = Callable[[str, CleanSchema, ValueShape], str]  # from a key's rule and value's schema

_KEY = r'[^<>"\n]+'
LINE = r'"\n"'
_WORDS = {"null": ["null", "None"], "boolean": ["true", "false", "True", "False"]}


def parameters_grammar(rules: GrammarBuilder, tool: ToolSchema, parameter: Parameter) -> str:
    """A call's arguments, each in its tags. If tags cannot hold them, one object of JSON."""
    if tool.schema == {"type": "object"}:
        return f"{rules.rule(parameter(f'/{_KEY}/', True, ValueShape({}, [True])))}*"
    members = record_members(tool.schema)
    if members is None or not all(re.fullmatch(_KEY, key) for key, _, _ in members):
        return f"{rules.json(tool.schema)} {LINE}"
    return " ".join(
        rules.rule(parameter(literal(key), schema, tool.shape.member(key)))
        + "?" * (not is_required)
        for key, schema, is_required in members
    )


def value_grammar(rules: GrammarBuilder, schema: CleanSchema, shape: ValueShape, end: str) -> str:
    """A value and the tag that ends it, where only the schema tells the value's type."""
    if shape.is_free:
        return rules.ended(TEXT, end)
    if is_bare(shape) and (
        texts := [t for b in shape.branches for t in _words(b) + bare_strings(b)]
    ):
        return rules.ended(either(texts), end)
    return f"{rules.json(schema)} {rules.written(end)}"


def bare_strings(schema: Schema) -> list[str]:
    """Expressions for those of a schema's strings that can be enforced without quotes."""
    keywords = (KEYWORDS & schema.keys()) - {"type"}
    if (values := listed_values(schema)) is not None:
        return [literal(v) for v in values if isinstance(v, str)] if len(keywords) == 1 else []
    is_plain = "string" in types_of(schema) and keywords.isdisjoint({"pattern", "format"})
    return [unquoted_text([schema])] if is_plain else []


def _words(schema: Schema) -> list[str]:
    if (values := listed_values(schema)) is not None:
        return [literal("null")] if None in values else []
    return [literal(word) for name in sorted(types_of(schema)) for word in _WORDS.get(name, [])]


def record_members(schema: Schema) -> list[tuple[str, CleanSchema, bool]] | None:
    """Name, schema, and whether it is required, for an object that says no more than that.

    Unless it asks for other members, it gets none: a model only invents them.
    """
    if "properties" not in schema or schema.get("additionalProperties", False) is not False:
        return None
    properties = {key: value for key, value in schema["properties"].items() if value is not False}
    required = set(schema.get("required", []))
    is_plain = schema.keys() <= {"type", "properties", "required", "additionalProperties"}
    if not is_plain or not required <= properties.keys():
        return None
    return [(key, value, key in required) for key, value in properties.items()]
