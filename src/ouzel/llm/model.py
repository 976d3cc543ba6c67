"""The `Model`. Python, the commands, the server and batches all send their requests through it."""

import logging
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Self
from weakref import ref

from ouzel._native import Kernels
from ouzel.backends.device import Device
from ouzel.engine.sampler import Sampler
from ouzel.engine.sequence import Sequence as EngineSequence
from ouzel.errors import AbortedError, OuzelError, RequestError
from ouzel.formats import Floats
from ouzel.llm.batching import answers_in_order
from ouzel.llm.classifying import Choices
from ouzel.llm.images import Vision
from ouzel.llm.keywords import make_request
from ouzel.llm.output import TextOutput
from ouzel.llm.prompts import InputProcessor, PreparedRequest
from ouzel.llm.request import Request, require_messages
from ouzel.llm.results import Answer, Parsed, Piece, join_pieces
from ouzel.llm.shared_engine import SharedEngine
from ouzel.llm.thinking import is_effort_unused
from ouzel.tokenizer import Tokenizer

if TYPE_CHECKING:
    from ouzel.llm.async_streams import AsyncStreams

Messages = Sequence[Mapping[str, Any]]
Schema = type[Parsed] | Mapping[str, Any] | None  # a type, such as a pydantic model, or JSON Schema

_ANY_CHAT = [{"role": "user", "content": ""}]  # with which to check options before any prompt


class Generation(EngineSequence):
    """A request that has been submitted. Its pieces appear in `output.pieces`."""

    output: TextOutput


class BudgetedTokenizer:
    """A model's tokenizer, which keeps to the model's budget."""

    def __init__(self, tokenizer: Tokenizer, engine: SharedEngine) -> None:
        self._tokenizer = tokenizer
        self._engine = ref(engine)  # a tokenizer that is kept must not keep the weights

    def encode(self, text: str) -> list[int]:
        """The ids of a raw prompt."""
        return self._tokenizer.encode(text, self._lend)

    def decode(self, ids: Iterable[int]) -> str:
        return self._tokenizer.decode(ids)

    def _lend(self, nbytes: int) -> AbstractContextManager[None]:
        return engine.lend(nbytes) if (engine := self._engine()) else nullcontext()


@dataclass(eq=False, repr=False)
class Model:
    """What `load` returns. Threads may share it: their requests then share steps and reads."""

    engine: SharedEngine
    device: Device
    has_optional_bytes: bool  # the budget could spare the config's `optional_bytes`
    _inputs: InputProcessor
    _kernels: Kernels  # the CPU samples, whatever the device

    def __post_init__(self) -> None:
        self.plan = plan = self.engine.core.plan
        self.budget_bytes = plan.budget_bytes
        self.context = plan.context  # how many tokens a prompt and its answer can have together
        self.chat_tokenizer, self.template = self._inputs.tokenizer, self._inputs.template
        self.tokenizer = BudgetedTokenizer(self.chat_tokenizer, self.engine)
        self._has_warned_of_effort = False

    @property
    def gpu_budget_bytes(self) -> int | None:
        """None unless the model uses a GPU that has memory of its own."""
        return self.engine.gpu_budget_bytes

    @property
    def vision(self) -> Vision | None:
        """None if the model's family reads only text. Its tower may yet be missing."""
        return self._inputs.vision

    @property
    def reads_images(self) -> bool:
        """Whether the model has a vision tower that it can run. Asking reads no large weights."""
        return bool(self._inputs.vision and self._inputs.vision.is_ready)

    def chat(
        self, messages: Messages, *, schema: Schema[Parsed] = None, **options: Any
    ) -> Answer[Parsed]:
        """Answer a conversation. The options are those of `stream`."""
        return join_pieces(
            self.stream(require_messages(messages), schema=schema, **options), schema
        )

    def generate(
        self, prompt: str | Iterable[int], *, schema: Schema[Parsed] = None, **options: Any
    ) -> Answer[Parsed]:
        """Continue raw text or token ids. The options are those of `stream`."""
        return join_pieces(self.stream(prompt, schema=schema, **options), schema)

    def stream(
        self, prompt: str | Iterable[int] | Messages, **options: Any
    ) -> Generator[Piece, None, None]:
        """Like `generate`, or `chat` when given messages, but a token at a time.

        The options are the fields of `SamplingParams`, and `think`, `reasoning_effort`, `tools`,
        `tool_choice`, `parallel_tool_calls`, `schema`, `progress`, `chat_template_kwargs`,
        `add_generation_prompt` and `continue_final_message`.
        """
        return self._pieces(self.prepare(make_request(prompt, options)))

    async def achat(
        self, messages: Messages, *, schema: Schema[Parsed] = None, **options: Any
    ) -> Answer[Parsed]:
        """`chat` for asyncio. Cancelling it ends the request."""
        stream = self.astream(require_messages(messages), schema=schema, **options)
        return join_pieces([piece async for piece in stream], schema)

    async def agenerate(
        self, prompt: str | Iterable[int], *, schema: Schema[Parsed] = None, **options: Any
    ) -> Answer[Parsed]:
        """`generate` for asyncio. Cancelling it ends the request."""
        stream = self.astream(prompt, schema=schema, **options)
        return join_pieces([piece async for piece in stream], schema)

    def astream(
        self, prompt: str | Iterable[int] | Messages, **options: Any
    ) -> AsyncGenerator[Piece, None]:
        """`stream` for asyncio. Cancelling or closing it ends the request."""
        return self._async_streams.pieces(self, lambda: self.prepare(make_request(prompt, options)))

    def batch(
        self,
        requests: Iterable[str | Iterable[int] | Messages | Mapping[str, Any]],
        *,
        choices: Sequence[str] | None = None,
        schema: Schema[Parsed] = None,
        **options: Any,
    ) -> Generator[Answer[Parsed] | OuzelError, None, None]:
        """Answer many requests together, in their order. Each gets the answer that it gets alone.

        A request is a prompt as for `stream`, or a dict of that method's arguments, with the key
        "prompt" or "messages". One that is at fault gives its error in place of an answer. With
        `choices`, an answer is the likeliest of those labels, and has each one's probability.
        """
        if isinstance(requests, str | bytes | Mapping) or not isinstance(requests, Iterable):
            kind = type(requests).__name__
            raise RequestError(f"a batch is an iterable of requests, not {kind}; put it in a list")
        options["schema"] = schema
        make_request(_ANY_CHAT, options).checked_options()
        labels = None if choices is None else Choices(choices, self.chat_tokenizer)
        now = datetime.now()

        def prepare(given: dict[str, Any]) -> PreparedRequest:
            own = dict(given)  # it may be prepared again, once there is memory
            if ("prompt" in own) == ("messages" in own):
                raise RequestError('a request needs either "prompt" or "messages"')
            prompt = own.pop("prompt") if "prompt" in own else require_messages(own.pop("messages"))
            return self.prepare(make_request(prompt, own, now=now, choices=labels))

        items = (item if isinstance(item, Mapping) else {"prompt": item} for item in requests)
        merged = ({**options, **item} for item in items)
        return answers_in_order(self, ((own["schema"], partial(prepare, own)) for own in merged))

    def logits(self, ids: Iterable[int]) -> Floats:
        """The float32 logits after each token: [len(ids), vocabulary]."""
        return self.engine.logits(self._inputs.from_ids(ids))

    def prepare(self, request: Request) -> PreparedRequest:
        """Check a request, and turn it into token ids, a grammar and sampling parameters."""
        prepared = self._inputs.prepare(request)
        if not self._has_warned_of_effort and is_effort_unused(request, self._inputs.template):
            self._has_warned_of_effort = True
            logging.getLogger("ouzel").warning(
                "this model has no levels of reasoning effort, so it reasons as much as it likes"
            )
        return prepared

    def submit(self, request: PreparedRequest) -> Generation:
        """Queue a request, without waiting. Each `step` then adds pieces, until it is over."""
        core, params = self.engine.core, request.params
        trie, backend = self._inputs.trie, core.runner.backend
        has_experts = self.plan.needs.inventory.expert_bytes > 0
        output = TextOutput(request, self.chat_tokenizer, trie, backend, has_experts)
        sampler = Sampler(params, request.tokens, request.rules, self._kernels)
        core.submit(generation := Generation(request, params.max_tokens, sampler, output))
        return generation

    def step(self) -> None:
        """Advance all the requests that have been submitted."""
        self.engine.step()

    def abort(self, generation: Generation, error: Exception | None = None) -> None:
        """End a request with an error, unless it is over. Any thread may, and it never waits.

        A long step stops early if it was mostly for this request. The next one frees the KV cache.
        """
        self.engine.core.abort(generation, error or AbortedError("the request was aborted"))

    def close(self) -> None:
        """Give the memory back and close the files."""
        self.engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @cached_property
    def _async_streams(self) -> "AsyncStreams":
        from ouzel.llm.async_streams import AsyncStreams  # other programs are spared asyncio

        return AsyncStreams(self.engine)

    def _pieces(self, request: PreparedRequest) -> Generator[Piece, None, None]:
        generation = self.submit(request)
        pieces = generation.output.pieces
        try:
            while True:
                self.engine.step_until(lambda: pieces)
                yield (piece := generation.output.take_piece())
                if piece.finish_reason:
                    return
        finally:
            self.abort(generation)
