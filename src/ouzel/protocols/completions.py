"""OpenAI's Completions: raw text or token ids, continued."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from ouzel.llm.logprobs import Echo
from ouzel.llm.request import Request
from ouzel.llm.results import Logprob
from ouzel.protocols.choices import ChoiceBody, ChoiceReply
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.openai_tools import UNWRAPPED
from ouzel.protocols.reply import LEAST_LOGPROB, Block, Reply, token_text
from ouzel.protocols.shapes import PLAIN_TEXT, Format, MaxTokensOrZero, TopCount

# What a scored token of the prompt takes at most, with the copies that are made to encode it.
_ECHO_BYTES_PER_TOKEN = 1000
_ECHO_BYTES_PER_ALTERNATIVE = 500
_ECHO_BYTES_PER_BYTE = 16  # of text
_USUAL_TOKEN_BYTES = 6


class CompletionsBody(ChoiceBody):
    prompt: Any = ""
    suffix: str = ""
    echo: bool = False
    best_of: int = 1
    max_tokens: MaxTokensOrZero = 16  # the protocol's default
    logprobs: TopCount | None = None
    response_format: Annotated[Format, UNWRAPPED] = PLAIN_TEXT

    def request(self, model: str) -> Request:
        if self.best_of not in (1, self.n):
            raise bad_field("best_of", "is not supported; ask for n answers, and rank them")
        if self.echo and self.suffix:
            raise bad_field("echo", "cannot be combined with suffix; drop one")
        options = self._options(logprobs=self.logprobs)
        if only_prefills := self.max_tokens == 0:
            del options["max_tokens"]
        return Request(
            model=model,
            prompt=self._prompts()[0],
            suffix=self.suffix or None,
            echoes=self.echo,
            schema=self.response_format.enforced,
            options=options,
            only_prefills=only_prefills,
            cache_scope=self.cache_salt,
        )

    def reply(self, request: Request) -> Reply:
        return _CompletionsReply(request, self)

    def _for_each_prompt(self, request: Request) -> list[Request]:
        self._require_few(len(prompts := self._prompts()))
        return [replace(request, prompt=prompt) for prompt in prompts]

    def _served_only(self) -> dict[str, bool]:
        return super()._served_only() | {
            "prompt as a list of several": len(self._prompts()) > 1,
            "echo": self.echo,
            "max_tokens of 0": self.max_tokens == 0,
        }

    def _prompts(self) -> list[str] | list[list[int]]:
        match self.prompt:
            case str(text):
                return [text]
            case list(ids) if _are_ids(ids):
                return [ids]
            case list(texts) if all(isinstance(text, str) for text in texts):
                return texts
            case list(lists) if all(map(_are_ids, lists)):
                return lists
        raise bad_field("prompt", "must be a string or a list of token ids, or a list of either")


def _are_ids(value: object) -> bool:
    return isinstance(value, list) and all(type(token) is int for token in value)


class _CompletionsReply(ChoiceReply):
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"
    empty_choice: ClassVar[Json] = {"text": ""}

    _offset = 0  # in characters of the choice's text, of the next token
    _echo: Echo | None = None  # kept for a whole answer
    _echo_text_bytes = 0  # of the prompt's tokens and their alternatives, once they are known

    @property
    def held_bytes(self) -> int:
        """An echo counts from the start, so that one which cannot fit wastes no prefill."""
        if not self._request.echoes:
            return super().held_bytes
        alternatives = self._request.options.get("logprobs")
        each, texts = 0, 1
        if alternatives is not None:
            each = _ECHO_BYTES_PER_TOKEN + _ECHO_BYTES_PER_ALTERNATIVE * alternatives
            texts = 3 + alternatives
        text_bytes = max(self._echo_text_bytes, _USUAL_TOKEN_BYTES * texts * self.prompt_tokens)
        return super().held_bytes + each * self.prompt_tokens + _ECHO_BYTES_PER_BYTE * text_bytes

    def echoing(self, echo: Echo) -> list[Json]:
        spellings = (token.bytes for one in echo.logprobs for token in (one, one, *one.top))
        self._echo_text_bytes = len(echo.text) + sum(map(len, spellings))
        if self.is_streamed:
            return [self._chunk(self._choice("", (), echo))]
        self._echo = echo
        return []

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        return self._chunk(self._choice(text, logprobs))

    def _whole_choice(self) -> Json:
        text = "".join(block.text for block in self._blocks)
        logprobs = [one for block in self._blocks for one in block.logprobs]
        return self._choice(text, logprobs, self._echo)

    def _choice(self, text: str, logprobs: Sequence[Logprob], echo: Echo | None = None) -> Json:
        text = echo.text + text if echo else text
        if not self._has_logprobs:
            return {"text": text}
        columns: Json = {"tokens": [], "token_logprobs": [], "top_logprobs": [], "text_offset": []}
        if echo:
            first = (token_text(echo.first_bytes), None, None, 0)
            columns = {name: [value] for name, value in zip(columns, first, strict=True)}
            self._offset = 0 if echo.has_added_start else _characters(echo.first_bytes)
            self._extend(columns, echo.logprobs)
            self._offset = len(echo.text)  # which a tokenizer that normalizes may not reach
        self._extend(columns, logprobs)
        return {"text": text, "logprobs": columns}

    def _extend(self, columns: Json, logprobs: Sequence[Logprob]) -> None:
        for one in logprobs:
            top: dict[str, float] = {}
            for token in (*one.top, one):  # the protocol always lists the token itself
                top.setdefault(token_text(token.bytes), max(LEAST_LOGPROB, token.logprob))
            columns["tokens"].append(token_text(one.bytes))
            columns["token_logprobs"].append(max(LEAST_LOGPROB, one.logprob))
            columns["top_logprobs"].append(top)
            columns["text_offset"].append(self._offset)
            self._offset += _characters(one.bytes)


def _characters(spelled: bytes) -> int:
    """How many characters start in these bytes of UTF-8."""
    return sum(byte & 0xC0 != 0x80 for byte in spelled)
