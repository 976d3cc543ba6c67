"""The Python API."""

import logging
import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, Literal, Self, TypedDict, Unpack, cast

from ouzel.engine import Answer, Counters, Opened, Piece, Stats, open_model
from ouzel.engine.options import require_integer
from ouzel.engine.results import join_pieces
from ouzel.errors import RequestError
from ouzel.formats import Mirror, quote
from ouzel.graph import Floats
from ouzel.hub import locate
from ouzel.memory.limits import choose_threads
from ouzel.memory.sizes import format_size, parse_size
from ouzel.models import check_config

__all__ = ["Answer", "Model", "Piece", "Stats", "load"]

PathName = str | os.PathLike[str]
Messages = Sequence[Mapping[str, Any]]

_log = logging.getLogger("ouzel")


class GenerationOptions(TypedDict, total=False):
    max_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool
    progress: Callable[[int, int], None] | None


def load(
    model: PathName,
    *,
    memory: str | float | None = None,
    context: int | None = None,
    threads: int | None = None,
    device: Literal["auto", "cpu"] = "auto",
    kv_type: Literal["float16", "float32"] = "float16",
    mirror: PathName | Sequence[PathName] | None = None,
) -> "Model":
    """Open a GGUF file, a checkpoint folder or a Hugging Face id.

    `memory` bounds the whole process, with whatever it holds already. It defaults to a safe share
    of what is available, and `context` to the longest that it can hold. A `mirror` is a copy of the
    model on another drive, which shares the reads.
    """
    budget_bytes = None if memory is None else parse_size(memory)
    for name, value in (("context", context), ("threads", threads)):
        if value is not None:
            require_integer(name, value, 1)
    if device not in ("auto", "cpu"):
        raise RequestError(f"there is no back end for the device {quote(device)}; use cpu or auto")
    if kv_type not in ("float16", "float32"):
        raise RequestError(f"kv_type must be float16 or float32, not {quote(kv_type)}")
    mirrors = _mirrors(mirror)

    opened = open_model(
        locate(model, check_config),
        budget_bytes=budget_bytes,
        context=None if context is None else int(context),
        threads=choose_threads(threads),
        float32_state=kv_type == "float32",
        mirrors=mirrors,
    )
    if memory is None:
        budget = format_size(opened.engine.plan.budget_bytes)
        _log.info("memory budget: %s, a safe share of what is available", budget)
    return Model(opened)


def _mirrors(mirror: Any) -> list[Mirror]:
    names = [] if mirror is None else mirror if isinstance(mirror, list | tuple) else [mirror]
    for name in names:
        if not (name and isinstance(name, str | os.PathLike)):
            raise RequestError(f"mirror must be a path, not {quote(name)}")
    return list(map(Mirror, names))


def expect_one_request(model: "Model") -> None:
    """For our own commands: keep no state for the sake of a next request."""
    model._engine.scheduler.sets_bookmarks = False


def counters_of(model: "Model") -> Counters:
    """For our own commands: where the time and the bytes have gone since loading."""
    return model._engine.counters()


class Tokenizer:
    """A model's tokenizer."""

    def __init__(self, opened: Opened) -> None:
        self._tokenizer = opened.tokenizer

    def encode(self, text: str) -> list[int]:
        """The ids of a raw prompt."""
        return self._tokenizer.encode(text)

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(ids)


class Model:
    """What `load` returns. Threads may share it: their requests then share steps and reads."""

    def __init__(self, opened: Opened) -> None:
        self.tokenizer = Tokenizer(opened)
        self._engine = opened.engine
        self._prompts = opened.prompts
        self._defaults = opened.defaults

    @property
    def budget_bytes(self) -> int:
        return self._engine.plan.budget_bytes

    @property
    def context(self) -> int:
        """How many tokens a prompt and its answer can have together."""
        return self._engine.plan.context

    def chat(
        self, messages: Messages, *, think: bool | None = None, **options: Unpack[GenerationOptions]
    ) -> Answer:
        """Answer a conversation. One that extends the last request goes on from its state.

        `think` says whether the model reasons first. None leaves that to its chat template.
        """
        return join_pieces(self._stream_chat(messages, think, options))

    def generate(self, prompt: str | Iterable[int], **options: Unpack[GenerationOptions]) -> Answer:
        """Continue raw text or token ids."""
        return join_pieces(self.stream(prompt, **options))

    def stream(
        self,
        prompt: str | Iterable[int] | Messages,
        *,
        think: bool | None = None,
        **options: Unpack[GenerationOptions],
    ) -> Generator[Piece, None, None]:
        """Like `generate`, or `chat` when given messages, but a token at a time."""
        if isinstance(prompt, Sequence) and prompt and isinstance(prompt[0], Mapping):
            return self._stream_chat(cast(Messages, prompt), think, options)
        if think is not None:
            raise RequestError("think needs the chat template; give messages, not a raw prompt")
        if isinstance(prompt, str):
            tokens = self._prompts.from_text(prompt)
        else:
            tokens = self._prompts.from_ids(cast(Iterable[int], prompt))
        return self._engine.stream(tokens, self._defaults.updated(options))

    def logits(self, ids: Iterable[int]) -> Floats:
        """The float32 logits after each token: [len(ids), vocabulary]."""
        return self._engine.logits(self._prompts.from_ids(ids))

    def close(self) -> None:
        """Give the memory back and close the files."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _stream_chat(
        self, messages: Messages, think: bool | None, options: GenerationOptions
    ) -> Generator[Piece, None, None]:
        tokens = self._prompts.from_messages(messages, think)
        return self._engine.stream(tokens, self._defaults.updated(options), is_chat=True)
