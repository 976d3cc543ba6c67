"""The grammars of calls whose arguments lie in tags: Qwen's, GLM's and DeepSeek V4's.

A value is bare text where that can be enforced, or else JSON.
"""

import re
from collections.abc import Callable

from ouzel.chat.calls import dsml, glm, qwen
from ouzel.chat.calls.arguments import is_bare
from ouzel.chat.calls.cursor import CLOSE, OPEN
from ouzel.chat.calls.json_list import OPENER
from ouzel.chat.calls.shapes import KEYWORDS, Schema, Shape, listed_values, types_of
from ouzel.chat.grammar.rules import (
    TEXT,
    Function,
    Rules,
    either,
    literal,
    record_members,
    text_of_length,
)
from ouzel.chat.grammar.schemas import Clean

Parameter = Callable[[str, Clean, Shape], str]  # from the expression of a key, and its value's

_KEY = r'[^<>"\n]+'
_LINE = r'"\n"'
_WORDS = {"null": ["null", "None"], "boolean": ["true", "false", "True", "False"]}


def write_qwen_calls(rules: Rules, functions: list[Function], is_parallel: bool) -> dict[str, str]:
    def parameter(key: str, schema: Clean, shape: Shape) -> str:
        tag = rules.lexeme(f'{literal(qwen.PARAMETER)} {key} ">\\n"')
        return f"{tag} {_value(rules, schema, shape, qwen.VALUE_END)} {_LINE}"

    def call(function: Function) -> str:
        head = literal(f"{function.name_within(qwen.NAME)}>\n")
        return f"{head} {_parameters(rules, function, parameter)} {literal(qwen.FUNCTION_END)}"

    body, closer = rules.one_of(map(call, functions)), f"{_LINE} {rules.written(CLOSE)}"
    wrapped = f"{_LINE} {literal(qwen.FUNCTION)} {body} {closer}"
    return {OPEN: wrapped, OPENER: wrapped, qwen.FUNCTION: f"{body} ({closer})?"}


def write_glm_calls(rules: Rules, functions: list[Function], is_parallel: bool) -> dict[str, str]:
    def parameter(key: str, schema: Clean, shape: Shape) -> str:
        tag = f"{rules.written(glm.KEY)} {key} {rules.written(glm.KEY_END)} {_LINE}?"
        value = _value(rules, schema, shape, glm.VALUE_END)
        return f"{tag} {rules.written(glm.VALUE)} {value} {_LINE}?"

    def call(function: Function) -> str:
        name = literal(function.name_within(glm.NAME))
        return f"{name} {_LINE}? {_parameters(rules, function, parameter)}"

    body = f"{rules.one_of(map(call, functions))} {rules.written(CLOSE)}"
    return {OPEN: body, OPENER: body}


def write_dsml_calls(rules: Rules, functions: list[Function], is_parallel: bool) -> dict[str, str]:
    def parameter(key: str, schema: Clean, shape: Shape) -> str:
        as_json, as_text = (literal(f'" string="{word}">') for word in ("false", "true"))
        values = [f"{as_json} {rules.json(schema)} {rules.written(dsml.PARAMETER_END)}"]
        if shape.is_exact and (texts := [text for b in shape.branches for text in _strings(b)]):
            values.append(f"{as_text} {rules.ended(either(texts), dsml.PARAMETER_END)}")
        return f"{rules.written(dsml.PARAMETER)} {key} {either(values)} {_LINE}"

    def call(function: Function) -> str:
        head = rules.written(f'{dsml.INVOKE}{function.name_within(dsml.NAME)}">\n')
        parameters = _parameters(rules, function, parameter)
        return f"{head} {parameters} {_LINE}? {rules.written(dsml.INVOKE_END)} {_LINE}"

    start = literal(dsml.SECTION.removeprefix(dsml.TAG) + "\n")
    calls = rules.one_of(map(call, functions)) + ("+" if is_parallel else "")
    return {dsml.TAG: f"{start} {calls} {rules.written(dsml.SECTION_END)}"}


def _parameters(rules: Rules, function: Function, parameter: Parameter) -> str:
    """Arguments that tags cannot hold are one object of JSON."""
    if function.schema == {"type": "object"}:
        return f"{rules.rule(parameter(f'/{_KEY}/', True, Shape({}, [True])))}*"
    members = record_members(function.schema)
    if members is None or not all(re.fullmatch(_KEY, key) for key, _, _ in members):
        return f"{rules.json(function.schema)} {_LINE}"
    shape = Shape(function.written, [function.written])
    return " ".join(
        rules.rule(parameter(literal(key), schema, shape.member(key))) + "?" * (not is_required)
        for key, schema, is_required in members
    )


def _value(rules: Rules, schema: Clean, shape: Shape, end: str) -> str:
    """Where nothing but the schema says of what type it is."""
    if shape.is_free:
        return rules.ended(TEXT, end)
    if is_bare(shape) and (texts := [t for b in shape.branches for t in _words(b) + _strings(b)]):
        return rules.ended(either(texts), end)
    return f"{rules.json(schema)} {rules.written(end)}"


def _strings(schema: Schema) -> list[str]:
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
