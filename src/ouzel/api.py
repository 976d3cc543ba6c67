"""The Python API."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import partial
from typing import Any, Literal, Self, TypedDict, Unpack, cast

from ouzel.chat.messages import checked_messages
from ouzel.chat.tools import ToolCall
from ouzel.engine import Answer, Counters, Logprob, Opened, Options, Piece, Stats, open_model
from ouzel.engine.batching import Work, answers_in_order
from ouzel.engine.classifying import Choices
from ouzel.engine.devices import gpu_budget_of
from ouzel.engine.opening import tell_default_budgets
from ouzel.engine.prompts import Schema
from ouzel.engine.request import Request
from ouzel.engine.results import join_pieces
from ouzel.engine.settings import make_settings
from ouzel.errors import OuzelError, RequestError
from ouzel.graph import Floats
from ouzel.hub import locate
from ouzel.models import check_config

__all__ = ["Answer", "Logprob", "Model", "Piece", "Stats", "ToolCall", "load"]

PathName = str | os.PathLike[str]
Messages = Sequence[Mapping[str, Any]]
Tools = Sequence[Mapping[str, Any]]
ToolChoice = Literal["auto", "none", "required"] | Mapping[str, Any]

_REQUEST_ARGUMENTS = (
    "think", "tools", "tool_choice", "parallel_tool_calls", "schema",
    "chat_template_kwargs", "add_generation_prompt", "continue_final_message",
)  # fmt: skip


class GenerationOptions(TypedDict, total=False):
    max_tokens: int | None
    min_tokens: int | None
    temperature: float | None
    top_k: int | None
    top_p: float | None
    min_p: float | None
    repetition_penalty: float | None
    presence_penalty: float | None
    frequency_penalty: float | None
    logit_bias: Mapping[int, float] | None
    logprobs: int | None
    seed: int | None
    stop: str | Sequence[str] | None
    ignore_eos: bool
    progress: Callable[[int, int], None] | None


class ChatOptions(GenerationOptions, total=False):
    chat_template_kwargs: Mapping[str, Any] | None
    add_generation_prompt: bool | None
    continue_final_message: bool | None


def load(
    model: PathName,
    *,
    memory: str | float | None = None,
    context: int | None = None,
    threads: int | None = None,
    device: Literal["auto", "cpu", "cuda"] = "auto",
    gpu_memory: str | float | None = None,
    kv_type: Literal["float16", "float32"] = "float16",
    mirror: PathName | Sequence[PathName] | None = None,
    prompt_cache: PathName | None = None,
    prompt_cache_size: str | float | None = None,
    trace: PathName | None = None,
    speculate: Literal["auto", "off", "ngrams", "head"] = "auto",
) -> "Model":
    """Open a GGUF file, a checkpoint folder, a Hugging Face id, or a name from `ouzel list`.

    `memory` bounds the whole process, with whatever it holds already. It defaults to a safe share
    of what is available, and `context` to the longest that it can hold. A `mirror` is a copy of the
    model on another drive, which shares the reads. In the folder `prompt_cache`, the work done on
    prompts outlasts the process. The file `trace` gets every token's routes when the model closes.

    The device `auto` is an NVIDIA GPU where one can be used. `gpu_memory` bounds what the process
    holds there, and defaults to a safe share of what is free.

    `speculate` says where guesses at the next tokens come from. They never change an answer.
    """
    settings = make_settings(
        memory=memory, context=context, threads=threads, device=device, gpu_memory=gpu_memory,
        kv_type=kv_type, mirror=mirror, prompt_cache=prompt_cache,
        prompt_cache_size=prompt_cache_size, trace=trace, speculate=speculate,
    )  # fmt: skip
    opened = open_model(locate(model, check_config), settings)
    tell_default_budgets(opened.engine.plan, settings)
    return Model(opened)


def expect_one_request(model: "Model") -> None:
    """For our own commands: keep no state for the sake of a next request."""
    model._engine.scheduler.expect_one_request()


def keep_one_prompt(model: "Model") -> None:
    """For our own commands: let no earlier request take memory from the one that is timed."""
    model._engine.scheduler.cache.capacity = 1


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
        self._opened = opened

    @property
    def budget_bytes(self) -> int:
        return self._engine.plan.budget_bytes

    @property
    def gpu_budget_bytes(self) -> int | None:
        """None if the model computes on the CPU."""
        return gpu_budget_of(self._engine.plan)

    @property
    def context(self) -> int:
        """How many tokens a prompt and its answer can have together."""
        return self._engine.plan.context

    def chat(
        self,
        messages: Messages,
        *,
        think: bool | None = None,
        tools: Tools | None = None,
        tool_choice: ToolChoice | None = None,
        parallel_tool_calls: bool | None = None,
        schema: Schema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Answer:
        """Answer a conversation. One that extends an earlier request goes on from its state.

        `think` says whether the model reasons first. None leaves that to its chat template. The
        answer may call `tools`. With a `schema`, its text is JSON that follows it.
        """
        pieces = self.stream(
            _as_chat(messages), think=think, tools=tools, tool_choice=tool_choice,
            parallel_tool_calls=parallel_tool_calls, schema=schema, **options,
        )  # fmt: skip
        return join_pieces(pieces)

    def generate(
        self,
        prompt: str | Iterable[int],
        *,
        schema: Schema | None = None,
        **options: Unpack[GenerationOptions],
    ) -> Answer:
        """Continue raw text or token ids."""
        return join_pieces(self.stream(prompt, schema=schema, **options))

    def stream(
        self,
        prompt: str | Iterable[int] | Messages,
        *,
        think: bool | None = None,
        tools: Tools | None = None,
        tool_choice: ToolChoice | None = None,
        parallel_tool_calls: bool | None = None,
        schema: Schema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Generator[Piece, None, None]:
        """Like `generate`, or `chat` when given messages, but a token at a time."""
        arguments = {
            "think": think, "tools": tools, "tool_choice": tool_choice,
            "parallel_tool_calls": parallel_tool_calls, "schema": schema, **options,
        }  # fmt: skip
        return self._engine.stream(*self._opened.prepare(_request(prompt, arguments)))

    def batch(
        self,
        requests: Iterable[str | Iterable[int] | Messages | Mapping[str, Any]],
        *,
        choices: Sequence[str] | None = None,
        think: bool | None = None,
        schema: Schema | None = None,
        **options: Unpack[ChatOptions],
    ) -> Generator[Answer | OuzelError, None, None]:
        """Answer many requests together, in their order. Each gets the answer that it gets alone.

        A request is a prompt as for `stream`, or a dict of that method's arguments, with the key
        "prompt" or "messages". One that is at fault gives its error in place of an answer. With
        `choices`, an answer is the likeliest of those labels, and has each one's probability.
        """
        if isinstance(requests, str | bytes | Mapping) or not isinstance(requests, Iterable):
            kind = type(requests).__name__
            raise RequestError(f"a batch is an iterable of requests, not {kind}; put it in a list")
        Options().updated(_request("", options).options)
        labels = None if choices is None else Choices(choices, self.tokenizer._tokenizer)
        shared = {"think": think, "schema": schema, **options}
        work = partial(self._work, shared=shared, choices=labels, now=datetime.now())
        return answers_in_order(self._engine, (partial(work, request) for request in requests))

    def logits(self, ids: Iterable[int]) -> Floats:
        """The float32 logits after each token: [len(ids), vocabulary]."""
        return self._engine.logits(self._opened.prompts.from_ids(ids))

    def close(self) -> None:
        """Give the memory back and close the files."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _work(
        self, request: object, shared: dict[str, Any], choices: Choices | None, now: datetime
    ) -> Work:
        own = {**shared, **(request if isinstance(request, Mapping) else {"prompt": request})}
        if ("prompt" in own) == ("messages" in own):
            raise RequestError('a request needs either "prompt" or "messages"')
        prompt = own.pop("prompt") if "prompt" in own else _as_chat(own.pop("messages"))
        if choices and _is_chat(prompt):
            own["think"] = self._opened.prompts.without_thinking(own["think"])
        return Work(*self._opened.prepare(replace(_request(prompt, own), now=now)), choices)


def _request(prompt: Any, arguments: Mapping[str, Any]) -> Request:
    """From the arguments of `Model.stream`."""
    own = {name: value for name, value in arguments.items() if name in _REQUEST_ARGUMENTS}
    options = {name: value for name, value in arguments.items() if name not in own}
    if _is_chat(prompt):
        return Request(messages=prompt, options=options, **own)
    return Request(prompt=prompt, options=options, **own)


def _as_chat(messages: Any) -> Messages:
    """So that an empty list or a string is refused as messages, and not taken for a prompt."""
    return cast(Messages, messages if _is_chat(messages) else checked_messages(messages))


def _is_chat(prompt: object) -> bool:
    return isinstance(prompt, Sequence) and bool(prompt) and isinstance(prompt[0], Mapping)
