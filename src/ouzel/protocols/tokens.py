"""The routes that need only a model's tokenizer, as vLLM, llama.cpp and Anthropic have them."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from typing import NamedTuple, Self, cast

from pydantic import Field

from ouzel.errors import ContextError
from ouzel.llm.model import Model
from ouzel.llm.request import Request
from ouzel.options import require_integer
from ouzel.protocols.chat import ChatBody
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import bad_field
from ouzel.protocols.messages import MessagesBody
from ouzel.protocols.reply import BYTES_PER_CHARACTER, BYTES_PER_ID, Reply, token_text
from ouzel.protocols.shapes import Body, Many
from ouzel.tokenizer import Tokenizer

_BYTES_PER_NUMBER = 96  # while an id is encoded
_BYTES_PER_PIECE = 800  # an object with an id and its text, likewise


class Tokenized(NamedTuple):
    """What a model makes of a query's text or ids."""

    length: int
    tokens: Sequence[int]
    tokenizer: Tokenizer
    context: int

    def spelled_bytes(self) -> int:
        return sum(len(self.tokenizer.token_bytes(token)) for token in self.tokens)


class Query(Body):
    """A body that generates nothing. Each `_bytes` method bounds the memory of the one after it."""

    def tokenizing_bytes(self) -> int:
        return 0

    def tokenize(self, request: Request, model: Model) -> Tokenized:
        tokens = self._tokens(request, model)
        return Tokenized(len(tokens), tokens, model.chat_tokenizer, model.context)

    def answer_bytes(self, found: Tokenized) -> int:
        return 0

    @abstractmethod
    def answer(self, found: Tokenized) -> Json: ...

    def request(self, model: str) -> Request:
        return Request(model=model)

    def reply(self, request: Request) -> Reply:
        raise TypeError("a query has an answer, and no reply")

    def _tokens(self, request: Request, model: Model) -> Sequence[int]:
        return ()


class CountBody(MessagesBody, Query):
    """Anthropic's count of a prompt's tokens, even if they are more than the context holds."""

    def tokenize(self, request: Request, model: Model) -> Tokenized:
        try:
            length = len(model.prepare(request).tokens)
        except ContextError as error:
            length = error.prompt_tokens
        return Tokenized(length, (), model.chat_tokenizer, model.context)

    def answer(self, found: Tokenized) -> Json:
        return {"input_tokens": found.length}


class TokenizeBody(ChatBody, Query):
    """vLLM's clients send a `prompt` or `messages`, and llama.cpp's send `content`."""

    messages: Many[Json] = Field(default=[])
    prompt: str = ""
    add_special_tokens: bool = True
    return_token_strs: bool = False
    content: str = ""
    add_special: bool = False
    parse_special: bool = True
    with_pieces: bool = False

    _is_llama_cpp: bool = False

    @classmethod
    def read(cls, document: Json, *, is_served: bool = False) -> Self:
        body = super().read(document, is_served=is_served)
        forms = ("prompt", "messages", "content")
        given = [name for name in forms if document.get(name) is not None]
        if len(given) != 1:
            raise bad_field("the body", "must have one of prompt, messages and content")
        body._is_llama_cpp = given == ["content"]  # even if it is empty
        return body

    def request(self, model: str) -> Request:
        if self.messages:
            return super().request(model)
        return Request(model=model, prompt=self.prompt or self.content)

    def tokenizing_bytes(self) -> int:
        text = self.prompt or self.content
        return BYTES_PER_ID * len(text.encode(errors="surrogatepass"))  # at most an id a byte

    def answer_bytes(self, found: Tokenized) -> int:
        each = _BYTES_PER_PIECE + BYTES_PER_CHARACTER * found.spelled_bytes() // (found.length or 1)
        spellings = self.with_pieces + self.return_token_strs
        return found.length * (_BYTES_PER_NUMBER + spellings * each)

    def answer(self, found: Tokenized) -> Json:
        tokens, spell = found.tokens, found.tokenizer.token_bytes
        answer: Json = {"tokens": tokens, "count": found.length, "max_model_len": found.context}
        if self.with_pieces:
            answer["tokens"] = [{"id": token, "piece": _piece(spell(token))} for token in tokens]
        if self.return_token_strs:
            answer["token_strs"] = [token_text(spell(token)) for token in tokens]
        return answer

    def _tokens(self, request: Request, model: Model) -> Sequence[int]:
        if request.messages:
            return model.prepare(request).tokens
        tokenizer, text = model.chat_tokenizer, cast(str, request.prompt)
        text = text if self.parse_special else tokenizer.special_tokens.escape(text)
        tokens = model.tokenizer.encode(text)
        wants_start = self.add_special if self._is_llama_cpp else self.add_special_tokens
        if not wants_start and tokenizer.adds_start(text):
            del tokens[0]
        return tokens


class DetokenizeBody(Query):
    tokens: Many[int] = Field(default=[])

    @classmethod
    def read(cls, document: Json, *, is_served: bool = False) -> Self:
        body = super().read(document, is_served=is_served)
        if document.get("tokens") is None:  # an empty list is fine
            raise bad_field("tokens", "is missing; send a list of token ids")
        return body

    def request(self, model: str) -> Request:
        return Request(model=model, prompt=self.tokens)

    def answer_bytes(self, found: Tokenized) -> int:
        return _BYTES_PER_NUMBER * found.length + 2 * BYTES_PER_CHARACTER * found.spelled_bytes()

    def answer(self, found: Tokenized) -> Json:
        text = found.tokenizer.decode(found.tokens)
        return {"prompt": text, "content": text}  # for vLLM's clients, and for llama.cpp's

    def _tokens(self, request: Request, model: Model) -> Sequence[int]:
        last, ids = model.plan.needs.vocabulary - 1, cast(Iterable[int], request.prompt)
        return [require_integer("a token id", token, 0, last) for token in ids]


class TokenizerInfoBody(Query):
    """The named tokens, such as `eos_token`, which lm-evaluation-harness asks vLLM for."""

    def answer(self, found: Tokenized) -> Json:
        return {**found.tokenizer.named_tokens, "model_max_length": found.context}


def _piece(spelled: bytes) -> str | list[int]:
    """A token's text, or its bytes if it holds part of a character."""
    try:
        return spelled.decode()
    except UnicodeDecodeError:
        return list(spelled)
