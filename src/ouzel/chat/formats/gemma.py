"""Gemma 4: `<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>`.

A model's turn holds text, calls and results, up to the answer. Its templates write the text after
the results and then close the turn, which leaves the model nowhere to go on. So the text travels
in the name of the first call, and `_repair_prompt` puts it in front.
"""

import json
import re
from typing import Any

from ouzel.chat.calls.arguments import typed
from ouzel.chat.calls.cursor import (
    BEGIN,
    CLOSE,
    END,
    MARKS,
    OPEN,
    QUOTE,
    Cursor,
    NoCallError,
    Reading,
)
from ouzel.chat.calls.names import SPACES, NamePrefix
from ouzel.chat.calls.shapes import KEYWORDS_BY_TYPE, listed_values, types_of
from ouzel.chat.calls.syntax import Calls, CallSyntax, Function, as_json
from ouzel.chat.calls.values import SPELLED_QUOTE, read_members
from ouzel.chat.conversation.history import paragraphs
from ouzel.chat.conversation.workarounds import CARRIED, carrying
from ouzel.chat.format import ChatFormat, Reasoning, Sampling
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
from ouzel.chat.messages import Message
from ouzel.chat.tools import ToolCall, ToolConfig

NAME = re.compile(rf"[^\s{{(<{MARKS}]*")

OPENER, CLOSER, KEYWORD = "<|tool_call>", "<tool_call|>", "call:"
BARE_OPENER = BEGIN + KEYWORD  # right after its reasoning, the model may leave the marker out

_BARE_KEY = "[A-Za-z0-9_$.-]+"
_MAX_PARTS = 150  # each adds to a chain of rules, which llguidance follows on the native stack
_REASONING = Reasoning("<|channel>", "<channel|>", label="thought\n", recurs=True)
_RESULT_CLOSER = "<tool_response|>"
_CARRIED_TEXT = re.compile(f"({re.escape(OPENER + KEYWORD)}){CARRIED}", re.DOTALL)


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    is_bare = (yield from cursor.expect(OPEN, OPENER, BEGIN)) == BEGIN
    yield (yield from _read_call(cursor, tools, is_bare=is_bare))
    # It may leave the next call's marker out too. A grammar would not have guided that call.
    while not tools.is_guided and (yield from cursor.sees(KEYWORD)):
        yield (yield from _read_call(cursor, tools, is_bare=True))


def _read_call(cursor: Cursor, tools: ToolConfig, *, is_bare: bool) -> Reading[ToolCall]:
    yield from cursor.skip_space()
    yield from cursor.expect(KEYWORD)
    yield from cursor.skip_space()
    name = yield from cursor.take_run(NAME)
    yield from cursor.skip_space()
    bracket = yield from cursor.take("{", "(")
    arguments = (yield from read_members(cursor, bracket)) if bracket else {}
    yield from cursor.skip_space()
    # Anything else here means that the arguments were misread, and ended too soon.
    is_over = (yield from cursor.take(CLOSE, CLOSER)) or (yield from cursor.sees(OPEN, BEGIN, END))
    if not name or not is_over or (is_bare and not bracket):
        raise NoCallError
    return ToolCall(name=name, arguments=typed(arguments, tools.shape(name)))


def _write(calls: list[Function]) -> str:
    return "".join(f"{OPEN}call:{c['name']}{_write_value(c['arguments'])}{CLOSE}" for c in calls)


def _write_value(value: object) -> str:
    match value:
        case str():
            return QUOTE + value + QUOTE
        case list():
            return f"[{','.join(map(_write_value, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{_write_value(v)}" for key, v in value.items()) + "}"
    return as_json(value)


def _write_grammar(
    rules: GrammarBuilder, functions: list[ToolSchema], is_parallel: bool
) -> dict[str, str]:
    values, calls = _ValueGrammar(rules), []
    for function in functions:
        head = literal(function.name_within(NAME))
        calls.append(f"{head} {values.write_arguments(function.schema)}")
    named = f"{rules.rule(either(calls))} {rules.written(CLOSE)}"
    body = f"{literal(KEYWORD)} {named}"
    return {OPEN: body, OPENER: body, BARE_OPENER: named}


class _ValueGrammar:
    """Writes rules for values in Gemma's notation. What that cannot enforce is left to JSON."""

    def __init__(self, rules: GrammarBuilder) -> None:
        self._rules = rules
        self._quote = rules.special_tokens.get(QUOTE)
        self._recursive: dict[str, str] = {}  # the names of rules that may refer to themselves
        self._pending: list[tuple[str, Clean]] = []  # those that are not yet defined

    def write_arguments(self, schema: Clean) -> str:
        parts = self._rules.schemas.parts(schema)
        size = sum(1 + len(part.get("properties", ())) for part in parts)
        if not self._quote or size > _MAX_PARTS:
            return self._rules.json(schema)
        expression = self.write(schema)
        while self._pending:
            name, target = self._pending.pop()
            self._rules.define(name, self.write(target))
        return expression

    def write(self, schema: Clean) -> str:
        if schema in (True, {}):
            return self._named("any", {"type": sorted(types_of({}))})
        native = isinstance(schema, dict) and self._native(schema)
        return self._rules.rule(native) if native else self._rules.json(schema)

    def _named(self, key: str, schema: Clean) -> str:
        if key not in self._recursive:
            self._recursive[key] = f"value_{len(self._recursive)}"
            self._pending.append((self._recursive[key], schema))
        return self._recursive[key]

    def _native(self, schema: dict[str, Any]) -> str | None:
        match list(schema):
            case ["$ref"]:
                return self._named(schema["$ref"], self._rules.schemas.target(schema["$ref"]))
            case ["anyOf" | "oneOf" | "allOf" as keyword]:  # a oneOf is known not to overlap
                choices = [choice for choice in schema[keyword] if choice is not False]
                is_union = keyword != "allOf" or len(choices) == 1
                return either(map(self.write, choices)) if is_union and choices else None
        if (values := listed_values(schema)) is not None:
            is_alone = len(schema.keys() - {"type"}) == 1
            return either(map(self._constant, values)) if is_alone and values else None
        if not schema.keys() <= {"type"}.union(*KEYWORDS_BY_TYPE.values()):
            return None
        types = types_of(schema)
        if "number" in types:
            types.remove("integer")
        return either(self._typed(name, schema) for name in sorted(types))

    def _typed(self, name: str, whole: dict[str, Any]) -> str:
        keywords = KEYWORDS_BY_TYPE.get("number" if name == "integer" else name, frozenset())
        schema = {key: value for key, value in whole.items() if key in keywords}
        match name:
            case "null" | "boolean":
                return '"null"' if name == "null" else '"true" | "false"'
            case "string" if schema.keys() <= {"minLength", "maxLength"}:
                return self._quoted(text_of_length(schema))
            case "array" if schema.keys() <= {"items", "minItems", "maxItems"}:
                if array := self._array(schema):
                    return array
            case "object" if (members := record_members(schema)) is not None:
                return self._record(members)
            case "object" if schema.keys() <= {"additionalProperties"}:
                return self._mapping(schema.get("additionalProperties", True))
        return self._rules.json({"type": name, **schema})

    def _array(self, schema: dict[str, Any]) -> str | None:
        items, least, most = (
            schema.get("items", True),
            schema.get("minItems"),
            schema.get("maxItems"),
        )
        if items is False or isinstance(items, list) or most == 0:
            return None
        item = self.write(items)
        others = f"{{{max((least or 0) - 1, 0)},{'' if most is None else most - 1}}}"
        body = item if most == 1 else f'{item} ("," {item}){others}'
        return f'"[" {body} "]"' if least else f'"[" ({body})? "]"'

    def _mapping(self, values: Clean) -> str:
        if values is False:
            return '"{" "}"'
        key = either([f"/{_BARE_KEY}:/", f'{self._quoted(TEXT)} ":"'])
        member = self._rules.rule(f"{key} {self.write(values)}")
        return f'"{{" ({member} ("," {member})*)? "}}"'

    def _record(self, members: list[tuple[str, Clean, bool]]) -> str:
        """Sorted by key, as Gemma's template writes them."""
        some, may_be_empty = "", True  # `some` is one or more of the members so far
        for key, schema, is_required in sorted(members, key=lambda member: member[0].lower()):
            is_bare = re.fullmatch(_BARE_KEY, key)
            label = literal(f"{key}:") if is_bare else f'{self._constant(key)} ":"'
            member = self._rules.rule(f"{label} {self.write(schema)}")
            choices = [member] if may_be_empty else []
            if some:
                choices.append(f'{some} ("," {member}){"" if is_required else "?"}')
            some = self._rules.rule(either(choices))
            may_be_empty &= not is_required
        return f'"{{" {some}{"?" if some and may_be_empty else ""} "}}"'

    def _constant(self, value: object) -> str:
        if isinstance(value, str):
            return self._quoted(literal(value))
        return literal(json.dumps(value, ensure_ascii=False, separators=(",", ":")))

    def _quoted(self, text: str) -> str:
        return f"{self._quote} {text} {self._quote}"


def _embed_results(history: list[Message]) -> list[Message]:
    """Move each call's result into the turn that made it."""
    turns: list[Message] = []
    remaining = iter(history)
    for turn in remaining:
        if calls := turn.get("tool_calls"):
            if turns and turns[-1]["role"] == "assistant" and "tool_calls" not in turns[-1]:
                turn = turn | {"content": paragraphs([turns.pop()["content"], turn["content"]])}
            turn = _with_results(turn, [next(remaining) for _ in calls])
        turns.append(turn)
    return turns


def _with_results(turn: Message, results: list[Message]) -> Message:
    first, *others = turn["tool_calls"]
    first = carrying(first, turn["content"].rpartition(_REASONING.closer)[2])
    responses = [
        {"name": call["function"]["name"], "response": result["content"]}
        for call, result in zip(turn["tool_calls"], results, strict=True)
    ]
    return turn | {"content": "", "tool_calls": [first, *others], "tool_responses": responses}


def _repair_prompt(prompt: str) -> str:
    """After results the model's turn goes on, and it is closed before anyone else's opens."""
    prompt = _CARRIED_TEXT.sub(r"\2\1", prompt)
    prompt = prompt.replace(f"{_RESULT_CLOSER}<|turn>model\n", _RESULT_CLOSER)
    return prompt.replace(f"{_RESULT_CLOSER}<|turn>", f"{_RESULT_CLOSER}<turn|>\n<|turn>")


GEMMA4 = ChatFormat(
    name="gemma4",
    stops=("<eos>", "<turn|>", "<|tool_response>"),
    bos="<bos>",
    reasoning=_REASONING,
    turns=("<|tool_response>",),
    calls=CallSyntax(
        special_tokens={OPEN: OPENER, CLOSE: CLOSER, QUOTE: SPELLED_QUOTE, BEGIN: ""},
        write=_write,
        openers=(OPEN, OPENER, BARE_OPENER),
        read=_read,
        closers=(CLOSE, CLOSER),
        name_prefixes=tuple(
            NamePrefix(f"{start} {KEYWORD} ", f"{SPACES}{{(<{CLOSE}{END}")
            for start in (OPEN, OPENER)
        ),
        write_grammar=_write_grammar,
    ),
    embed_results=_embed_results,
    repair_prompt=_repair_prompt,
    sampling={"gemma4": Sampling({"temperature": 1, "top_p": 0.95, "top_k": 64})},
)

FORMATS = (GEMMA4,)
