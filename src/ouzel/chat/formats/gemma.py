"""Gemma 4: `<|tool_call>call:weather{city:<|"|>Oslo<|"|>,days:2}<tool_call|>`.

A model's turn holds text, calls and results, up to the answer. Its templates write the text after
the results and then close the turn, which leaves the model nowhere to go on. So the text travels
in the name of the first call, and `_repair_prompt` puts it in front.
"""

import re
from collections.abc import Collection, Iterator

from ouzel.chat.calls.arguments import SPELLED_QUOTE, read_arguments, typed
from ouzel.chat.calls.cursor import BEGIN, CLOSE, END, MARKS, OPEN, QUOTE, Cursor, NoCallError
from ouzel.chat.calls.names import WHITESPACE, NamePrefix
from ouzel.chat.calls.syntax import Bodies, Calls, CallSyntax, FunctionCall, as_json
from ouzel.chat.content import paragraphs
from ouzel.chat.conversation.workarounds import CARRIED, carrying
from ouzel.chat.format import ChatFormat, Reasoning, Sampling
from ouzel.chat.grammar.branches import Branch, Branches
from ouzel.chat.grammar.builder import TEXT, GrammarBuilder, ToolSchema, either
from ouzel.chat.grammar.compiler import literal
from ouzel.chat.grammar.json_rules import JsonWriter, Pair
from ouzel.chat.grammar.strings import json_literal, unquoted_text
from ouzel.chat.grammar.tags import record_members
from ouzel.chat.messages import Message
from ouzel.chat.tools import ToolCall, ToolConfig

NAME = re.compile(rf"[^\s{{(<{MARKS}]*")

OPENER, CLOSER, KEYWORD = "<|tool_call>", "<tool_call|>", "call:"
BARE_OPENER = BEGIN + KEYWORD  # right after its reasoning, the model may leave OPENER out

_BARE_KEY = "[A-Za-z0-9_$.-]+"
_REASONING = Reasoning("<|channel>", "<channel|>", label="thought\n", recurs=True)
_RESULT_CLOSER = "<tool_response|>"
_CARRIED_TEXT = re.compile(f"({re.escape(OPENER + KEYWORD)}){CARRIED}", re.DOTALL)


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    is_bare = (yield from cursor.expect(OPEN, OPENER, BEGIN)) == BEGIN
    while True:
        yield from cursor.skip_space()
        yield from cursor.expect(KEYWORD)
        name = yield from cursor.take_word(NAME)
        arguments = yield from read_arguments(cursor, "{(")
        # Anything else here means that the arguments were misread, and ended too soon.
        end = (yield from cursor.take(CLOSE, CLOSER)) or (yield from cursor.sees(OPEN, BEGIN, END))
        if not name or not end or (is_bare and arguments is None):
            raise NoCallError
        yield ToolCall(name=name, arguments=typed(arguments or {}, tools.shape(name)))
        # The next call may lack its opener too, but a grammar would not have guided that call.
        if tools.is_guided or not (yield from cursor.sees(KEYWORD)):
            return
        is_bare = True


def _write(calls: list[FunctionCall]) -> str:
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


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    branches, quote = rules.schemas.branches, rules.special_tokens.get(QUOTE)
    values = _ValueWriter(branches, quote) if quote else JsonWriter(branches)
    calls = either(f"{literal(t.name_within(NAME))} {values.add(t.schema)}" for t in tools)
    named = f"{rules.rule(values.grammar(calls))} {rules.written(CLOSE)}"
    body = f"{literal(KEYWORD)} {named}"
    return {OPEN: body, OPENER: body, BARE_OPENER: named}


class _ValueWriter(JsonWriter):
    """Gemma's variant of JSON: no white space, bare keys, and a special token for the quote.

    A string that must match a pattern stays in JSON's quotes, which the parser reads too.
    """

    _GAP = "NEVER"

    def __init__(self, branches: Branches, quote: str) -> None:
        super().__init__(branches)
        self._quote = quote

    def _branch(self, branch: Branch) -> str:
        if (listed := branch.listed) is not None:
            return self._named(branch.key, lambda: self._enum(listed.values()))
        if "string" in branch.types and not (branch.each("pattern") or branch.each("format")):
            return self._rule(self._quoted(unquoted_text(branch.parts)))
        return super()._branch(branch)

    def _keys(self, names: list[str]) -> list[tuple[str, str]]:
        """Sorted, as Gemma's template writes them."""
        return [
            (name, literal(name) if re.fullmatch(_BARE_KEY, name) else self._enum([name]))
            for name in sorted(names, key=str.lower)
        ]

    def _unnamed(self, branch: Branch, keys: list[Branch], names: list[str]) -> Iterator[Pair]:
        if branch.parts and None not in map(record_members, branch.parts):
            return
        is_free = not (names or branch.each("patternProperties") or branch.each("propertyNames"))
        for key, value in super()._unnamed(branch, keys, names):
            yield either([f"/{_BARE_KEY}/", self._quoted(TEXT)]) if is_free else key, value

    def _enum(self, values: Collection[object]) -> str:
        """One lexeme for the strings and one for the rest: the parser limits a rule's choices."""
        texts = " | ".join(literal(value) for value in values if isinstance(value, str))
        others = " | ".join(json_literal(value) for value in values if not isinstance(value, str))
        choices = texts and self._quoted(self._lexeme(texts)), others and self._lexeme(others)
        return either(filter(None, choices))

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
            NamePrefix(f"{start} {KEYWORD} ", f"{WHITESPACE}{{(<{CLOSE}{END}")
            for start in (OPEN, OPENER)
        ),
        write_grammar=_write_grammar,
    ),
    embed_results=_embed_results,
    repair_prompt=_repair_prompt,
    sampling={"gemma4": Sampling({"temperature": 1, "top_p": 0.95, "top_k": 64})},
)

FORMATS = (GEMMA4,)
