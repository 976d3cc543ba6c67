"""The grammar of arguments that lie between tags, as in Qwen's, GLM's and DeepSeek V4's calls.

A value is bare text where that can be enforced, or else JSON.
"""

import re
from collections.abc import Callable

from ouzel.chat.calls.arguments import is_bare
from ouzel.chat.calls.shapes import KEYWORDS, Schema, Shape, listed_values, types_of
from ouzel.chat.grammar.builder import (
    TEXT,
    GrammarBuilder,
    ToolSchema,
    either,
    literal,
    record_members,
    text_of_length,
)
from ouzel.chat.grammar.schemas import Clean

Parameter = Callable[[str, Clean, Shape], str]  # from the expression of a key, and its value's

_KEY = r'[^<>"\n]+'
LINE = r'"\n"'
_WORDS = {"null": ["null", "None"], "boolean": ["true", "false", "True", "False"]}


def parameters_grammar(rules: GrammarBuilder, function: ToolSchema, parameter: Parameter) -> str:
    """Arguments that tags cannot hold are one object of JSON."""
    if function.schema == {"type": "object"}:
        return f"{rules.rule(parameter(f'/{_KEY}/', True, Shape({}, [True])))}*"
    members = record_members(function.schema)
    if members is None or not all(re.fullmatch(_KEY, key) for key, _, _ in members):
        return f"{rules.json(function.schema)} {LINE}"
    shape = Shape(function.written, [function.written])
    return " ".join(
        rules.rule(parameter(literal(key), schema, shape.member(key))) + "?" * (not is_required)
        for key, schema, is_required in members
    )


def value_grammar(rules: GrammarBuilder, schema: Clean, shape: Shape, end: str) -> str:
    """A value and the tag that ends it, where only the schema tells the value's type."""
    if shape.is_free:
        return rules.ended(TEXT, end)
    if is_bare(shape) and (
        texts := [t for b in shape.branches for t in _words(b) + bare_strings(b)]
    ):
        return rules.ended(either(texts), end)
    return f"{rules.json(schema)} {rules.written(end)}"


def bare_strings(schema: Schema) -> list[str]:
    """Those of the strings that it allows which can be enforced without their quotes."""
    keywords = (KEYWORDS & schema.keys()) - {"type"}
    if (values := listed_values(schema)) is not None:
        return [literal(v) for v in values if isinstance(v, str)] if len(keywords) == 1 else []
    is_plain = "string" in types_of(schema) and keywords.isdisjoint({"pattern", "format"})
    return [text_of_length(schema)] if is_plain else []


def _words(schema: Schema) -> list[str]:
    if (values := listed_values(schema)) is not None:
        return [literal("null")] if None in values else []
    return [literal(word) for name in sorted(types_of(schema)) for word in _WORDS.get(name, [])]
