"""Llama 3: a call is `{"name": ..., "parameters": ...}`, after a tag or at the answer's start."""

from collections.abc import Iterator

from ouzel.chat.calls.arguments import read_members, typed
from ouzel.chat.calls.cursor import BEGIN, OPEN, Cursor, NoCallError, Reading
from ouzel.chat.calls.syntax import FRAME, Bodies, Calls, CallSyntax, FunctionCall, as_json
from ouzel.chat.format import ChatFormat, Sampling
from ouzel.chat.formats.generic import NAME_PREFIXES, read_object
from ouzel.chat.grammar.builder import PADDING, GrammarBuilder, ToolSchema
from ouzel.chat.grammar.compiler import literal
from ouzel.chat.messages import Message
from ouzel.chat.tools import ToolCall, ToolConfig

_TAG, _HEADER = "<|python_tag|>", "<|start_header_id|>"
_FIRST_KEYS = [f"{q}{key}{q}" for key in ("name", "type", "parameters") for q in "\"'"]


def _read(cursor: Cursor, tools: ToolConfig) -> Calls:
    opener = yield from cursor.expect(OPEN, _TAG, BEGIN)
    yield from cursor.skip_space()
    while True:
        yield (yield from (_read_untagged if opener == BEGIN else read_object)(cursor, tools))
        yield from cursor.skip_space()
        yield from cursor.take(";")
        yield from cursor.skip_space()
        yield FRAME
        # A grammar would not have guided another call that has no tag of its own.
        if tools.is_guided or not (yield from cursor.sees("{")):
            return


def _read_untagged(cursor: Cursor, tools: ToolConfig) -> Reading[ToolCall]:
    """It may be an answer in JSON. So, unlike in `read_object`, no mask holds its "name"."""
    starts = (start for tool in tools.allowed for start in _call_starts(tool.name))
    was_guided = tools.is_guided and (yield from cursor.sees(*starts))
    yield from cursor.expect("{")
    yield from cursor.skip_space()
    if not (yield from cursor.sees(*_FIRST_KEYS)):  # other JSON streams, and is not held back
        raise NoCallError
    match (yield from read_members(cursor, "{")):
        case {"name": str(name), "parameters": dict(arguments)}:
            if was_guided or not tools.enforces(name):
                return ToolCall(name=str(name), arguments=typed(arguments, tools.shape(name)))
    raise NoCallError


def _call_starts(name: str) -> list[str]:
    """The texts from which a grammar takes an object without a tag for a call of this tool."""
    members = f'"name": {as_json(name)}, "parameters":'
    return ["{" + members, '{"type": "function", ' + members]


def _write(calls: list[FunctionCall]) -> str:
    return "".join(OPEN + as_json({"name": c["name"], "parameters": c["arguments"]}) for c in calls)


def _write_grammar(rules: GrammarBuilder, tools: list[ToolSchema], is_parallel: bool) -> Bodies:
    rests = {tool.name: rules.rule(f'" " {rules.json(tool.schema)} "}}"') for tool in tools}
    calls = (f"{literal(_call_starts(name)[0])} {rest}" for name, rest in rests.items())
    tagged = f"{PADDING} {rules.one_of(calls)}"
    untagged = {BEGIN + start: rest for name, rest in rests.items() for start in _call_starts(name)}
    return {OPEN: tagged, _TAG: tagged, **untagged}


def _with_one_call_a_turn(history: list[Message]) -> Iterator[Message]:
    """The template refuses a turn with several calls, and drops the text beside one."""
    waiting = list[Message]()
    for turn in history:
        if calls := turn.get("tool_calls"):
            if turn["content"].strip():
                yield {"role": "assistant", "content": turn["content"]}
            turn, *waiting = (turn | {"content": "", "tool_calls": [call]} for call in calls)
        yield turn
        if turn["role"] == "tool" and waiting:
            yield waiting.pop(0)


LLAMA3 = ChatFormat(
    name="llama3",
    stops=("<|eot_id|>",),
    signs=(_HEADER,),
    knows_template=lambda template: _HEADER in template,  # fine-tunes in ChatML keep the tokens
    spare_stops=("<|eom_id|>", "<|end_of_text|>"),
    calls=CallSyntax(
        special_tokens={OPEN: _TAG, BEGIN: ""},
        write=_write,
        openers=(OPEN, _TAG, BEGIN + "{"),
        read=_read,
        closers=(";",),
        name_prefixes=NAME_PREFIXES,
        write_grammar=_write_grammar,
    ),
    hides_uncallable_tools=True,
    rewrite_calls=_with_one_call_a_turn,
    sampling={"llama": Sampling({"temperature": 0.6, "top_p": 0.9})},
)

FORMATS = (LLAMA3,)
