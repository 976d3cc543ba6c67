"""OpenAI's Completions: raw text or token ids, continued."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal

from ouzel.llm.request import Request
from ouzel.llm.results import Logprob
from ouzel.protocols.choices import ChoiceBody, ChoiceReply
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.openai_tools import UNWRAPPED
from ouzel.protocols.reply import Block, Reply, logprob_entries
from ouzel.protocols.shapes import PLAIN_TEXT, Format, MaxTokens, TopCount


class CompletionsBody(ChoiceBody):
    refused: ClassVar[Mapping[str, str]] = {
        "suffix": "write the model's own special tokens for filling in the middle into the prompt",
        "echo": "only the answer's tokens can be returned",
    }

    prompt: Any = ""
    best_of: Literal[1] = 1
    max_tokens: MaxTokens = 16  # the protocol's default
    logprobs: TopCount | None = None
    response_format: Annotated[Format, UNWRAPPED] = PLAIN_TEXT

    def request(self, model: str) -> Request:
        return Request(
            model=model,
            prompt=self._prompt(),
            schema=self.response_format.enforced,
            options=self._options(logprobs=self.logprobs),
            cache_scope=self.cache_salt,
        )

    def reply(self, request: Request) -> Reply:
        return _CompletionsReply(request, self)

    def _prompt(self) -> str | list[int]:
        match self.prompt:
            case str(text) | [str(text)]:
                return text
            case [list(ids)] | list(ids) if all(type(token) is int for token in ids):
                return ids
        raise bad_field("prompt", "must be one string or one list of token ids; send one at a time")


class _CompletionsReply(ChoiceReply):
    id_prefix = "cmpl-"
    whole_object = chunk_object = "text_completion"
    empty_choice: ClassVar[Json] = {"text": ""}

    _offset = 0  # in characters of the answer, of the next token

    def _delta(self, block: Block, text: str, logprobs: Sequence[Logprob]) -> Json:
        return self._chunk(self._choice(text, logprobs))

    def _whole_choice(self) -> Json:
        text = "".join(block.text for block in self._blocks)
        return self._choice(text, [one for block in self._blocks for one in block.logprobs])

    def _choice(self, text: str, logprobs: Sequence[Logprob]) -> Json:
        if not self._has_logprobs:
            return {"text": text}
        offsets = []
        for one in logprobs:
            offsets.append(self._offset)
            self._offset += sum(byte & 0xC0 != 0x80 for byte in one.bytes)  # that start a character
        entries = logprob_entries(logprobs)
        columns = {
            "tokens": [entry["token"] for entry in entries],
            "token_logprobs": [entry["logprob"] for entry in entries],
            "top_logprobs": [  # the protocol always lists the token itself
                {top["token"]: top["logprob"] for top in (*entry["top_logprobs"], entry)}
                for entry in entries
            ],
            "text_offset": offsets,
        }
        return {"text": text, "logprobs": columns}
