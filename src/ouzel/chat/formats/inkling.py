"""Inkling: a series of messages, each of which is reasoning, text or a call.

<|message_model|><|content_thinking|>I should look.<|end_message|>
<|message_model|>weather<|content_invoke_tool_json|>{"name":"weather","args":{}}<|end_message|>
"""

import re
from collections.abc import Sequence

from ouzel.chat.calls.arguments import read_value, typed
from ouzel.chat.calls.cursor import CLOSE, END, MARKS, OPEN, SPARE, Cursor, NoCallError, Reading
from ouzel.chat.calls.markup import Markup, MarkupParser, Place
from ouzel.chat.calls.names import NamePrefix
from ouzel.chat.calls.syntax import CallSyntax, FunctionCall, as_json
from ouzel.chat.format import Channels, ChatFormat, ChatTokenizer, Sampling
from ouzel.chat.grammar.builder import TEXT, GrammarBuilder, ToolSchema, either
from ouzel.chat.tools import ToolCall, ToolConfig

START, THINKING, CONTENT = SPARE[:3]
NAME = re.compile(f"[^{MARKS}]*")

_SPECIAL_TOKENS = {
    START: "<|message_model|>", THINKING: "<|content_thinking|>", CONTENT: "<|content_text|>",
    OPEN: "<|content_invoke_tool_json|>", CLOSE: "<|end_message|>",
}  # fmt: skip
_PLACES: dict[str, Place] = {THINKING: "reasoning", CONTENT: "answer"}


def _read(cursor: Cursor, tools: ToolConfig) -> Reading[Place | ToolCall]:
    if (yield from cursor.take(CLOSE)):
        return "between"
    if (yield from cursor.take(START)):
        cursor.release()  # so that stray words of a header become text without it
    author = yield from cursor.take_run(NAME)
    if (kind := (yield from cursor.expect(THINKING, CONTENT, OPEN))) != OPEN:
        return _PLACES[kind]
    call = yield from read_value(cursor)
    yield from cursor.skip_space()
    if not isinstance(call, dict) or not (yield from cursor.sees(CLOSE, START, END)):
        raise NoCallError
    name, arguments = call.pop("name", author), call.pop("args", {})
    is_named = isinstance(name, str) and author in ("", name)
    if call or not is_named or not isinstance(arguments, dict):
        raise NoCallError
    return ToolCall(name=str(name), arguments=typed(arguments, tools.shape(name)))


def _naming(text: str, names: list[str]) -> tuple[str, list[str]]:
    """A header names a tool or nobody, and then a call's JSON names the same tool."""
    author, call, rest = text.partition(OPEN)
    if not call:
        return START + text, [*names, ""]
    return call + rest, [author] if author in names else names


_MARKUP = Markup(
    reasoning=_SPECIAL_TOKENS[THINKING],
    answer=_SPECIAL_TOKENS[CONTENT],
    call=OPEN,
    read=_read,
    naming=_naming,
)


def _ends_in_header(tokenizer: ChatTokenizer, prompt: Sequence[int]) -> bool:
    """Some templates open the answer's first message, and some leave that to the model."""
    return tokenizer.added_ids[_SPECIAL_TOKENS[START]] in prompt[-1:]


def _make_parser(
    tokenizer: ChatTokenizer, prompt: Sequence[int], tools: ToolConfig
) -> MarkupParser:
    parser = MarkupParser(_MARKUP, tokenizer, prompt, tools)
    parser.feed(START * _ends_in_header(tokenizer, prompt))
    return parser


def _skip_reasoning(tokenizer: ChatTokenizer, prompt: Sequence[int]) -> str:
    place, _ = _MARKUP.place_after(tokenizer, prompt)
    closing = CLOSE * (place == "reasoning") + START * (not _ends_in_header(tokenizer, prompt))
    return "" if place == "answer" else "".join(map(_SPECIAL_TOKENS.__getitem__, closing + CONTENT))


def _write(calls: list[FunctionCall]) -> str:
    return "".join(
        f"{CLOSE}{START}{_head(call['name'])}{as_json(call['arguments'])}}}" for call in calls
    )


def _head(name: str) -> str:
    return f'{name}{OPEN}{{"name":{as_json(name)},"args":'


def _write_grammar(
    tokenizer: ChatTokenizer,
    prompt: Sequence[int],
    rules: GrammarBuilder,
    functions: list[ToolSchema],
    json: str,
    is_required: bool,
) -> str:
    """Free reasoning, and then calls or an answer. The answer must match `json`, if any."""
    gap, end = rules.written(CLOSE + START), f"{rules.written(CLOSE)}?"
    endings, text = [], f"{json or TEXT} {end}"
    if functions:
        call = rules.one_of(
            f'{rules.written(_head(f.name_within(NAME)))} {rules.json(f.schema)} "}}"'
            for f in functions
        )
        endings.append(calls := rules.rule(f"{call} ({gap} {call})* {end}"))
        if is_required:
            text = f"{gap} {calls}"
        elif not json:
            text = either([text, f"{TEXT} {gap} {calls}"])
    if not is_required:
        endings.append(f"{rules.written(CONTENT)} {text}")
    rest = rules.one_of(endings)
    match _MARKUP.place_after(tokenizer, prompt)[0]:
        case "answer":
            return text
        case "reasoning":
            return f"{TEXT} {gap} {rest}"
    start = "" if _ends_in_header(tokenizer, prompt) else rules.written(START)
    return f"{start} ({rules.written(THINKING)} {TEXT} {gap})? {rest}"


INKLING = ChatFormat(
    name="inkling",
    stops=("<|content_model_end_sampling|>",),
    signs=tuple(_SPECIAL_TOKENS.values()),
    spare_stops=("<|endoftext|>",),
    continues=(_SPECIAL_TOKENS[CLOSE],),
    turns=tuple(f"<|message_{role}|>" for role in ("system", "user", "model", "tool")),
    efforts=("none", "minimal", "low", "medium", "high", "xhigh", "max"),
    calls=CallSyntax(
        special_tokens=_SPECIAL_TOKENS,
        write=_write,
        name_prefixes=(
            NamePrefix(START, OPEN + THINKING + CONTENT),
            NamePrefix(f'{OPEN} {{ "name" : "', '"'),
        ),
        lead="",
    ),
    hides_uncallable_tools=True,
    channels=Channels(_make_parser, _write_grammar, _skip_reasoning),
    sampling={"inkling2_loop": Sampling({"temperature": 1})},
)

FORMATS = (INKLING,)
