"""The `Model`. Python, the commands, the server and batches all send their requests through it."""

import logging
import os
from collections.abc import Generator, Iterable, Mapping, Sequence
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Self

from ouzel.engine.sampler import Sampler
from ouzel.engine.sequence import Sequence as EngineSequence
from ouzel.errors import AbortedError, OuzelError, RequestError
from ouzel.formats import Floats
from ouzel.hub import locate
from ouzel.llm.batching import answers_in_order
from ouzel.llm.classifying import Choices
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import LoadedModel, check_early, load_parts
from ouzel.llm.output import TextOutput
from ouzel.llm.prompts import PreparedRequest
from ouzel.llm.request import Request, require_messages
from ouzel.llm.results import Answer, Piece, join_pieces
from ouzel.models import check_config
from ouzel.sizes import format_size
from ouzel.tokenizer import Tokenizer
from ouzel.tokenizer.tokenizer import Lend

Messages = Sequence[Mapping[str, Any]]


def load(model: str | os.PathLike[str], **options: Any) -> "Model":
    """Open a GGUF file, a checkpoint folder, a Hugging Face id, or a name from `ouzel list`.

    The options are those of `ouzel run`, as `EngineConfig` declares them. The main one, `memory`,
    bounds the whole process, with whatever it holds already.
    """
    config = EngineConfig.from_options(options)
    check_early(config)
    return open_model(locate(model, check_config), config)


def open_model(path: Path, config: EngineConfig) -> "Model":
    """Load a model that is on this machine, and log the choices that were left to us."""
    model, log = Model(load_parts(path, config)), logging.getLogger("ouzel")
    log.info("chat format: %s", model.parts.tokenizer.format.name)
    if config.memory is None:
        budget = format_size(model.budget_bytes)
        log.info("memory budget: %s, a safe share of what is available", budget)
    if config.gpu_memory is None and (nbytes := model.gpu_budget_bytes):
        log.info("GPU memory budget: %s, a safe share of what is free", format_size(nbytes))
    return model


class Generation(NamedTuple):
    """A request that has been submitted."""

    sequence: EngineSequence
    output: TextOutput


class BudgetedTokenizer:
    """A model's tokenizer, which keeps to the model's budget."""

    def __init__(self, tokenizer: Tokenizer, lend: Lend) -> None:
        self._tokenizer = tokenizer
        self._lend = lend

    def encode(self, text: str) -> list[int]:
        """The ids of a raw prompt."""
        return self._tokenizer.encode(text, self._lend)

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(ids)


class Model:
    """What `load` returns. Threads may share it: their requests then share steps and reads."""

    def __init__(self, parts: LoadedModel) -> None:
        self.parts = parts
        self.engine = parts.engine
        self.plan = parts.engine.core.plan
        self.tokenizer = BudgetedTokenizer(parts.tokenizer, parts.engine.lend)

    @property
    def budget_bytes(self) -> int:
        return self.plan.budget_bytes

    @property
    def gpu_budget_bytes(self) -> int | None:
        """None if the model computes on the CPU."""
        return self.plan.gpu_budget_bytes

    @property
    def context(self) -> int:
        """How many tokens a prompt and its answer can have together."""
        return self.plan.context

    def chat(self, messages: Messages, **options: Any) -> Answer:
        """Answer a conversation. The options are those of `stream`."""
        return join_pieces(self.stream(require_messages(messages), **options))

    def generate(self, prompt: str | Iterable[int], **options: Any) -> Answer:
        """Continue raw text or token ids. The options are those of `stream`."""
        return join_pieces(self.stream(prompt, **options))

    def stream(
        self, prompt: str | Iterable[int] | Messages, **options: Any
    ) -> Generator[Piece, None, None]:
        """Like `generate`, or `chat` when given messages, but a token at a time.

        The options are the fields of `SamplingParams`, and these of `Request`: `think`, `tools`,
        `tool_choice`, `parallel_tool_calls`, `schema`, `progress`, `chat_template_kwargs`,
        `add_generation_prompt` and `continue_final_message`.
        """
        return self._pieces(self.prepare(Request.from_keywords(prompt, options)))

    def batch(
        self,
        requests: Iterable[str | Iterable[int] | Messages | Mapping[str, Any]],
        *,
        choices: Sequence[str] | None = None,
        **options: Any,
    ) -> Generator[Answer | OuzelError, None, None]:
        """Answer many requests together, in their order. Each gets the answer that it gets alone.

        A request is a prompt as for `stream`, or a dict of that method's arguments, with the key
        "prompt" or "messages". One that is at fault gives its error in place of an answer. With
        `choices`, an answer is the likeliest of those labels, and has each one's probability.
        """
        if isinstance(requests, str | bytes | Mapping) or not isinstance(requests, Iterable):
            kind = type(requests).__name__
            raise RequestError(f"a batch is an iterable of requests, not {kind}; put it in a list")
        Request.from_keywords("", options).checked_options()
        labels = None if choices is None else Choices(choices, self.parts.tokenizer)
        now = datetime.now()

        def prepare(item: object) -> PreparedRequest:
            own = {**options, **(item if isinstance(item, Mapping) else {"prompt": item})}
            if ("prompt" in own) == ("messages" in own):
                raise RequestError('a request needs either "prompt" or "messages"')
            prompt = own.pop("prompt") if "prompt" in own else require_messages(own.pop("messages"))
            return self.prepare(Request.from_keywords(prompt, own, now=now, choices=labels))

        return answers_in_order(self, (partial(prepare, item) for item in requests))

    def logits(self, ids: Iterable[int]) -> Floats:
        """The float32 logits after each token: [len(ids), vocabulary]."""
        return self.engine.logits(self.parts.prompts.from_ids(ids))

    def prepare(self, request: Request) -> PreparedRequest:
        """Check a request, and turn it into token ids, a grammar and sampling parameters."""
        return self.parts.prompts.prepare(request)

    def submit(self, request: PreparedRequest) -> Generation:
        """It never waits. Each `step` then adds to the pieces of the output, until it is over."""
        parts, core = self.parts, self.engine.core
        output = TextOutput(request, parts.tokenizer, parts.trie, core.runner.backend.name)
        sampler = Sampler(request.params, request.tokens, request.rules, parts.kernels)
        sequence = EngineSequence(request, request.params.max_tokens, sampler, output)
        core.submit(sequence)
        return Generation(sequence, output)

    def step(self) -> None:
        """Advance all the requests that have been submitted."""
        self.engine.step()

    def abort(self, generation: Generation, error: Exception | None = None) -> None:
        """End a request with an error, unless it is over. Any thread may, and it never waits.

        A step that has become a waste stops within moments, and the next one frees the KV cache.
        """
        self.engine.core.abort(
            generation.sequence, error or AbortedError("the request was aborted")
        )

    def close(self) -> None:
        """Give the memory back and close the files."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pieces(self, request: PreparedRequest) -> Generator[Piece, None, None]:
        generation = self.submit(request)
        pieces = generation.output.pieces
        try:
            while True:
                self.engine.step_until(lambda: pieces)
                if isinstance(piece := pieces.popleft(), Exception):
                    raise piece
                yield piece
                if piece.finish_reason:
                    return
        finally:
            self.abort(generation)
