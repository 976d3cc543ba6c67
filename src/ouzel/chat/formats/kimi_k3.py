"""Kimi K3: nested tags as in XML, whose brackets are special tokens.

<|open|>call tool="weather" index="1"<|sep|>
<|open|>argument key="city" type="string"<|sep|>Oslo<|close|>argument<|sep|><|close|>call<|sep|>
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import resources
from typing import Any

from ouzel.chat.calls.arguments import parse_value, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, SPARE, Cursor, NoCallError, Reading
from ouzel.chat.calls.markup import Markup, MarkupParser, Place
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.shapes import ValueShape, type_of
from ouzel.chat.calls.syntax import CallSyntax, FunctionCall, as_text
from ouzel.chat.format import Channels, ChatFormat, ChatTokenizer, Sampling
from ouzel.chat.grammar.branches import CleanSchema
from ouzel.chat.grammar.builder import TEXT, GrammarBuilder, ToolSchema, either
from ouzel.chat.grammar.tags import bare_strings, record_members
from ouzel.chat.messages import Message
from ouzel.chat.tools import ToolCall, ToolConfig

SEPARATOR = SPARE[0]
NAME = re.compile(f"[^{MARKS}]*")

_SPECIAL_TOKENS = {OPEN: "<|open|>", CLOSE: "<|close|>", SEPARATOR: "<|sep|>"}
_ATTRIBUTE = re.compile(r'(?<!\w)(\w+)="([^"]*)"')
_PLACES: dict[str, Place] = {"think": "reasoning", "response": "answer"}


def _opening(tag: str) -> str:
    return f"{OPEN}{tag}{SEPARATOR}"


def _closing(tag: str) -> str:
    return f"{CLOSE}{tag}{SEPARATOR}"


def _spelled(marked: str) -> str:
    return marked.translate(str.maketrans(_SPECIAL_TOKENS))


def _escaped(attribute: str) -> str:
    return attribute.replace("&", "&amp;").replace('"', "&quot;")


def _read(cursor: Cursor, tools: ToolConfig) -> Reading[Place | ToolCall]:
    if (mark := (yield from cursor.take(*_SPECIAL_TOKENS))) == SEPARATOR:
        return "between"
    tag, attributes = yield from _read_tag(cursor)
    if mark == CLOSE or tag != "call":
        return _PLACES.get(tag, "between") if mark == OPEN else "between"
    arguments: dict[str, Any] = {}
    yield from cursor.skip_space()
    while (yield from cursor.sees(f"{OPEN}argument", f"{OPEN}json")):
        arguments |= yield from _read_arguments(cursor)
        yield from cursor.skip_space()
    is_whole = yield from cursor.sees(CLOSE, f"{OPEN}call", END)
    if not is_whole or not (name := attributes.get("tool")):
        raise NoCallError
    return ToolCall(name=name, arguments=typed(arguments, tools.shape(name)))


def _read_tag(cursor: Cursor) -> Reading[tuple[str, dict[str, str]]]:
    """The name and the attributes of a tag whose first mark has been taken."""
    tag, _, rest = (yield from cursor.take_run(NAME)).strip().partition(" ")
    if not (yield from cursor.take(SEPARATOR)) and tag in ("call", "argument", "json"):
        raise NoCallError
    found = _ATTRIBUTE.findall(rest)
    return tag, {key: value.replace("&quot;", '"').replace("&amp;", "&") for key, value in found}


def _read_arguments(cursor: Cursor) -> Reading[dict[str, Any]]:
    """One argument, or all of them in a tag of JSON."""
    yield from cursor.expect(OPEN)
    tag, attributes = yield from _read_tag(cursor)
    text = yield from cursor.take_until(CLOSE)
    yield from cursor.expect(_closing(tag))
    if tag == "json" and isinstance(arguments := parse_value(text), dict):
        return arguments
    if "key" not in attributes:
        raise NoCallError
    if attributes.get("type", "string") != "string":
        with suppress(NoCallError):
            return {attributes["key"]: parse_value(text, depth=1)}
    return {attributes["key"]: text}


_MARKUP = Markup(
    reasoning=_spelled(_opening("think")),
    answer=_spelled(_opening("response")),
    call=f"{OPEN}call",
    read=_read,
)


def _skip_reasoning(tokenizer: ChatTokenizer, prompt: Sequence[int]) -> str:
    place, _ = _MARKUP.place_after(tokenizer, prompt)
    closing = _spelled(_closing("think")) if place == "reasoning" else ""
    return "" if place == "answer" else closing + _MARKUP.answer


def _write(calls: list[FunctionCall]) -> str:
    written = [_opening("tools")]
    for index, call in enumerate(calls, 1):
        written.append(_opening(f'call tool="{_escaped(call["name"])}" index="{index}"'))
        for key, value in call["arguments"].items():
            kind = type_of(value).replace("integer", "number")
            tag = _opening(f'argument key="{_escaped(key)}" type="{kind}"')
            written.append(tag + as_text(value) + _closing("argument"))
        written.append(_closing("call"))
    return "".join([*written, _closing("tools")])


def _write_grammar(
    tokenizer: ChatTokenizer,
    prompt: Sequence[int],
    rules: GrammarBuilder,
    functions: list[ToolSchema],
    json: str,
    is_required: bool,
) -> str:
    """Free reasoning, and then a response and calls. The response must match `json`, if any."""
    closed, end = rules.written(_closing("response")), f"({rules.written(_closing('message'))})?"
    endings = [] if is_required else [f"{json or TEXT} ({closed} {end})?"]
    if functions:
        call = rules.one_of(_call_grammar(rules, function) for function in functions)
        calls = f"{rules.written(_opening('tools'))} {call}+ {rules.written(_closing('tools'))}"
        endings.append(f"{'' if json or is_required else TEXT} {closed} {calls} {end}")
    response = f"{rules.written(_opening('response'))} {rules.one_of(endings)}"
    thought = f"{TEXT} {rules.written(_closing('think'))}"
    match _MARKUP.place_after(tokenizer, prompt)[0]:
        case "answer":
            return rules.one_of(endings)
        case "reasoning":
            return f"{thought} {response}"
    return f"({rules.written(_opening('think'))} {thought})? {response}"


def _call_grammar(rules: GrammarBuilder, tool: ToolSchema) -> str:
    """Arguments lie in a tag each, or as JSON in one if the schema says more than tags can."""

    def argument(key: str, schema: CleanSchema, shape: ValueShape) -> str:
        head, end = f'{OPEN}argument key="{_escaped(key)}" type="', f'"{SEPARATOR}'
        values = [f"/boolean|null|number|object|array/ {rules.written(end)} {rules.json(schema)}"]
        if shape.is_exact and (texts := [text for b in shape.branches for text in bare_strings(b)]):
            values.append(f"{rules.written('string' + end)} {rules.lexeme(either(texts))}")
        closing = rules.written(_closing("argument"))
        return rules.rule(f"{rules.written(head)} {either(values)} {closing}")

    if (members := record_members(tool.schema)) is None:
        opening, closing = map(rules.written, (_opening('json type="object"'), _closing("json")))
        arguments = f"{opening} {rules.json(tool.schema)} {closing}"
    else:
        arguments = " ".join(
            argument(key, schema, tool.shape.member(key)) + "?" * (not is_required)
            for key, schema, is_required in members
        )
    head = rules.written(f'{OPEN}call tool="{_escaped(tool.name_within(NAME))}" index="')
    index = "/[0-9]{1,6}/ " + rules.written(f'"{SEPARATOR}')
    return f"{head} {index} {arguments} {rules.written(_closing('call'))}"


def _with_named_results(history: list[Message]) -> Iterator[Message]:
    """llama.cpp's template refuses a result that follows no call, unless it names a tool."""
    for turn in history:
        yield {"name": "unknown", **turn} if turn["role"] == "tool" else turn


KIMI_K3 = ChatFormat(
    name="kimi-k3",
    stops=("<|end_of_msg|>",),
    signs=tuple(_SPECIAL_TOKENS.values()),
    priority=1,  # its vocabulary may keep Kimi K2's tokens
    spare_stops=("[EOS]",),
    efforts=("low", "high", "max"),
    calls=CallSyntax(
        special_tokens=_SPECIAL_TOKENS,
        write=_write,
        name_prefixes=(NamePrefix(f'{OPEN}call tool="', '"'),),
        lead="",
    ),
    hides_uncallable_tools=True,
    channels=Channels(partial(MarkupParser, _MARKUP), _write_grammar, _skip_reasoning),
    rewrite_calls=_with_named_results,
    template=(resources.files(__package__) / "kimi_k3.jinja").read_text(encoding="utf-8"),
    sampling={"kimi_k3": Sampling({"temperature": 1, "top_p": 0.95})},
)

FORMATS = (KIMI_K3,)
