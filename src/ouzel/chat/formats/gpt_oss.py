"""gpt-oss's Harmony: a series of messages, whose headers say if each is reasoning, text or a call.

<|channel|>analysis<|message|>I should look.<|end|>
<|start|>assistant<|channel|>commentary to=functions.weather<|message|>{"city": "Oslo"}<|call|>
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress

from ouzel.chat.calls.arguments import parse_value, typed
from ouzel.chat.calls.cursor import CLOSE, MARKS, SPARE, NoCallError
from ouzel.chat.calls.names import WHITESPACE, NameCheck, NamePrefix
from ouzel.chat.calls.syntax import CallSyntax, FunctionCall, as_json
from ouzel.chat.conversation.workarounds import CARRIED, carrying
from ouzel.chat.format import Channels, ChatFormat, ChatTokenizer, Parts, Sampling
from ouzel.chat.grammar.builder import PADDING, TEXT, GrammarBuilder, ToolSchema, either
from ouzel.chat.messages import Message
from ouzel.chat.reasoning import Thought, last_text
from ouzel.chat.tools import ToolCall, ToolConfig
from ouzel.tokenizer import Detokenizer

START, CHANNEL, CONSTRAIN, MESSAGE = SPARE[:4]
NAME = re.compile(rf"[^\s{MARKS}]*")
NAMESPACE = "functions."

_SPECIAL_TOKENS = {
    START: "<|start|>", CHANNEL: "<|channel|>", CONSTRAIN: "<|constrain|>",
    MESSAGE: "<|message|>", CLOSE: "<|end|>",
}  # fmt: skip
_CHANNELS = ("analysis", "commentary", "final")
_HEADER_WORDS = re.compile(rf"(\s|assistant|{'|'.join(_CHANNELS)}|json|to=[\w.-]+)*")
_NAME_ENDS = WHITESPACE + CHANNEL + CONSTRAIN + MESSAGE
_NAME_PREFIXES = [NamePrefix("to=", _NAME_ENDS), NamePrefix(f"to={NAMESPACE}", _NAME_ENDS)]
_NOBODY = "assistant"  # a recipient that makes no call
_HEADER_TOKENS = 16  # before the body of a message, which name its channel
_CARRYING_CALL = re.compile(rf"(<\|start\|>assistant to=functions\.){CARRIED}", re.DOTALL)
_PREAMBLE = r"<|start|>assistant<|channel|>commentary<|message|>\2<|end|>\1"


class ChannelParser:
    """Harmony's `OutputParser`. Commentary without a recipient is a preamble, and shown as text."""

    is_quoting = False  # no text opens a call

    def __init__(
        self, tokenizer: ChatTokenizer, chat_prompt: Sequence[int], tools: ToolConfig
    ) -> None:
        self._detokenizer = Detokenizer(tokenizer)
        self._tools = tools
        self._stop_ids = tokenizer.stop_ids
        self.marks = {token: mark for mark, token in GPT_OSS.calls.special_ids(tokenizer).items()}
        place, text = _prompt_end(tokenizer, chat_prompt)
        self._is_in_header = place == "header"
        self._held: list[str] = []  # the header, or the arguments of a call
        self._recipient = ""
        self._thought = Thought(label="", gap="", before=text) if place == "reasoning" else None
        self._has_reasoned = bool(self._thought and self._thought.has_begun)
        self._has_answered = place == "answer" and bool(text)
        self._gap = ""  # sets this message's text apart from an earlier one's
        self._draft: tuple[ToolCall, str] | None = None  # a call in the analysis, and its text

    def name_check(self) -> NameCheck | None:
        if not self._is_in_header or not (allowed := self._tools.allowed):
            return None
        word = re.split(r"\s", "".join(self._held))[-1]
        names = [_NOBODY, *(tool.name for tool in allowed)]
        return NameCheck(_NAME_PREFIXES, names, word, self._detokenizer.pending) if word else None

    def push(self, token: int) -> Parts:
        if token in self._stop_ids:
            return self.flush()
        if (mark := self.marks.get(token)) is None:
            return self._route(self._detokenizer.push(token))
        if mark == CLOSE or (mark in (START, CHANNEL) and not self._is_in_header):
            return self._end_message(is_cut=False)
        if self._is_in_header:
            self._held += [self._detokenizer.flush(), " "]
            if mark == MESSAGE:
                self._begin_body()
                return Parts(reasoning=self._give_back())
        return Parts()

    def flush(self, is_cut: bool = False) -> Parts:
        parts = self._end_message(is_cut)
        if self._draft and not is_cut and not parts.answer:
            (call, _), self._draft = self._draft, None
            return Parts(calls=(call,))
        return parts._replace(reasoning=parts.reasoning + self._give_back())

    def _end_message(self, is_cut: bool) -> Parts:
        """Finish the open message. Stray words in a header that never ended count as the answer."""
        parts, held = self._route(self._detokenizer.flush()), "".join(self._held)
        if self._is_in_header:
            parts = self._text("" if is_cut else _HEADER_WORDS.sub("", held, count=1))
        elif self._recipient:
            call = None if is_cut else self._call(held)
            if call and self._thought:
                self._draft = call, held.strip()
            else:
                parts = Parts(calls=(call,)) if call else self._text(held)
        self._is_in_header, self._held, self._thought = True, [], None
        self._gap = "\n\n" if self._has_answered else ""
        return parts

    def _begin_body(self) -> None:
        words = "".join(self._held).split()
        self._is_in_header, self._held = False, []
        recipients = [word[3:] for word in words if word[:3] == "to=" and word[3:] != _NOBODY]
        self._recipient = recipients[-1].removeprefix(NAMESPACE) if recipients else ""
        if [word for word in words if word in _CHANNELS][-1:] == ["analysis"]:
            self._thought = Thought("", gap="\n\n" if self._has_reasoned or self._draft else "")

    def _give_back(self) -> str:
        """Drop a call made in the analysis, since the answer went on. Its text is reasoning."""
        draft, self._draft = self._draft, None
        if not draft or not draft[1]:
            return ""
        gap, self._has_reasoned = "\n\n" if self._has_reasoned else "", True
        return gap + draft[1]

    def _route(self, text: str) -> Parts:
        if self._is_in_header or self._recipient:
            self._held.append(text)
            return Parts()
        if self._thought is None:
            return self._text(text)
        text = self._thought.push(text)
        self._has_reasoned |= bool(text)
        return Parts(reasoning=text)

    def _text(self, text: str) -> Parts:
        if text:
            text, self._gap, self._has_answered = self._gap + text, "", True
        return Parts(answer=text)

    def _call(self, text: str) -> ToolCall | None:
        name = self._recipient
        with suppress(NoCallError):
            arguments = parse_value(text.strip() or "{}")
            if isinstance(arguments, dict) and self._tools.allows(name):
                return ToolCall(name=name, arguments=typed(arguments, self._tools.shape(name)))
        return None


def _write(calls: list[FunctionCall]) -> str:
    return f"{CLOSE}{START}assistant".join(
        f"{CHANNEL}commentary to={NAMESPACE}{call['name']}{MESSAGE}{as_json(call['arguments'])}"
        for call in calls
    )


def _prompt_end(tokenizer: ChatTokenizer, chat_prompt: Sequence[int]) -> tuple[str, str]:
    """Whether the prompt ends in a "header", in "reasoning" or in an "answer", and that body."""
    start, text = last_text(tokenizer, chat_prompt)
    header = tokenizer.decode(chat_prompt[max(start - _HEADER_TOKENS, 0) : start])
    if not header.endswith("<|message|>"):
        return "header", ""
    return "reasoning" if header.endswith("<|channel|>analysis<|message|>") else "answer", text


def _skip_reasoning(tokenizer: ChatTokenizer, chat_prompt: Sequence[int]) -> str:
    place, _ = _prompt_end(tokenizer, chat_prompt)
    closing = "<|end|><|start|>assistant" if place == "reasoning" else ""
    return "" if place == "answer" else f"{closing}<|channel|>final<|message|>"


def _write_grammar(
    tokenizer: ChatTokenizer,
    chat_prompt: Sequence[int],
    rules: GrammarBuilder,
    functions: list[ToolSchema],
    json: str,
    is_required: bool,
) -> str:
    """Free reasoning, and then the answer or one call. The answer must match `json`, if any."""
    place, _ = _prompt_end(tokenizer, chat_prompt)
    tail = rules.written(f"{CLOSE}{START}assistant")

    def free_message(channel: str) -> str:
        return f"({rules.written(f'{CHANNEL}{channel}{MESSAGE}')} {TEXT} {tail})?"

    kind = either([f'" "? {rules.written(f"{CONSTRAIN}json")}', '" json"'])
    body = rules.rule(f"{kind}? {rules.written(MESSAGE)}")
    endings = [
        f"{_header(rules, function)} {body} {PADDING} {rules.json(function.schema)}"
        for function in functions
    ]
    if not is_required:
        endings.append(f"{rules.written(f'{CHANNEL}final')} {body} {json or TEXT}")
    preamble = "" if json or is_required else free_message("commentary")
    rest = f"{preamble} {rules.one_of(endings)}"
    if place == "header":
        return f"{free_message('analysis')} {rest}"
    if place == "reasoning":
        return f"{TEXT} {tail} {rest}"
    return f"{tail} {rest}" if is_required else json or either([TEXT, f"{TEXT} {tail} {rest}"])


def _header(rules: GrammarBuilder, function: ToolSchema) -> str:
    """A call's header. The model names the recipient after the channel, and its template before."""
    recipient = rules.written(f" to={NAMESPACE}{function.name_within(NAME)}")
    channel = rules.rule(f'{rules.written(CHANNEL)} ("commentary" | "analysis")')
    return either([f"{channel} {recipient}", f"{recipient} {channel}"])


def _with_single_calls(history: list[Message]) -> Iterator[Message]:
    """gpt-oss's template writes one call a turn, and would take the turn's text for reasoning."""
    remaining = iter(history)
    for turn in remaining:
        if "tool_calls" not in turn:
            yield turn
            continue
        first, *others = turn["tool_calls"]
        yield turn | {"content": "", "tool_calls": [carrying(first, turn["content"])]}
        yield next(remaining)
        for call in others:
            yield {"role": "assistant", "content": "", "tool_calls": [call]}
            yield next(remaining)


def _with_preambles(prompt: str) -> str:
    """Move text from `carrying` into a message before the call, and out of the result's header."""
    return re.sub(CARRIED, "", _CARRYING_CALL.sub(_PREAMBLE, prompt), flags=re.DOTALL)


GPT_OSS = ChatFormat(
    name="gpt-oss",
    stops=("<|return|>", "<|call|>"),
    signs=tuple(_SPECIAL_TOKENS.values()),
    spare_stops=("<|endoftext|>",),
    continues=("<|end|>",),  # it closes each message of an answer but the last
    efforts=("low", "medium", "high"),
    calls=CallSyntax(special_tokens=_SPECIAL_TOKENS, write=_write),
    hides_uncallable_tools=True,
    channels=Channels(ChannelParser, _write_grammar, _skip_reasoning),
    rewrite_calls=_with_single_calls,
    repair_prompt=_with_preambles,
    sampling={"gpt_oss": Sampling({"temperature": 1})},
)

FORMATS = (GPT_OSS,)
