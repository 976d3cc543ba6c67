"""Many requests at once, so that each read of an expert serves as many rows as it can."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from ouzel.engine.kv_cache import shared_length
from ouzel.errors import BudgetError, OuzelError, RequestError
from ouzel.graph import Floats
from ouzel.llm.classifying import Stem
from ouzel.llm.prompts import PreparedRequest
from ouzel.llm.results import Answer, Piece, join_pieces
from ouzel.memory import PAGE_POSITIONS, PageKind, page_count
from ouzel.memory.costs import best_count

if TYPE_CHECKING:
    from ouzel.llm.model import Generation, Model

Key = TypeVar("Key")

FIRST_ANSWER_TOKENS = 256  # expected, until some answers have ended
_MEMORY = 32  # requests, over which a typical one is averaged
_MOST_EARLY = 1024  # answers that wait for an earlier one


class Outcome(NamedTuple):
    pieces: list[Piece]
    probabilities: dict[str, float]  # of the choices, if there were any

    def answer(self) -> Answer:
        return replace(join_pieces(self.pieces), probabilities=self.probabilities)


Prepare = Callable[[], PreparedRequest]
Result = Outcome | OuzelError  # a fault of one request; any other ends the batch


@dataclass
class _Typical:
    """Running averages of a request's prompt and answer lengths."""

    prompt_tokens: float = 0
    shared_tokens: float = 0  # of those, with the one before
    grammar_bytes: float = 0
    answer_tokens: float = FIRST_ANSWER_TOKENS
    _counts: dict[str, int] = field(default_factory=dict)

    def add(self, **values: float) -> None:
        for name, value in values.items():
            count = self._counts[name] = min(self._counts.get(name, 0) + 1, _MEMORY)
            setattr(self, name, getattr(self, name) + (value - getattr(self, name)) / count)


@dataclass(eq=False)
class _Entry(Generic[Key]):
    """It is one sequence, or one for each fork of its choices."""

    key: Key
    prepared: PreparedRequest
    unfinished: int = 1  # its sequences, and the submitting of them
    pieces: list[Piece] = field(default_factory=list)  # of the first
    logprobs: dict[Stem, Floats] = field(default_factory=dict)
    error: OuzelError | None = None

    def result(self) -> Result:
        if self.error or not self.prepared.choices:
            return self.error or Outcome(self.pieces, {})
        shares = self.prepared.choices.probabilities(self.prepared, self.logprobs)
        label, stats = max(shares, key=shares.__getitem__), self.pieces[0].stats
        return Outcome([Piece(text=label, token=None, finish_reason="stop", stats=stats)], shares)


class Batcher(Generic[Key]):
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._running: dict[Generation, tuple[_Entry[Key], Stem]] = {}
        self._typical = _Typical()
        self._last: Generation | None = None
        self._best_count = lru_cache(16)(partial(best_count, model.plan))

    @property
    def unfinished_tokens(self) -> int:
        """That have been processed for requests which are still running. Any thread may ask."""
        running = [*self._running.items()]
        return sum({own: one.sequence.done_tokens for one, (own, _) in running}.values())

    def run(
        self, requests: Iterable[tuple[Key, Prepare]], may_add: Callable[[], bool] = lambda: True
    ) -> Generator[tuple[Key, Result], None, None]:
        """Gives results as they finish. Requests are taken only as they fit."""
        try:
            for key, prepare in requests:
                yield from self._start(key, prepare)
                while self._running and not (self._has_room() and may_add()):
                    yield from self._step()
            while self._running:
                yield from self._step()
        finally:
            for generation in self._running:
                self._model.abort(generation)
            self._running = {}

    def _start(self, key: Key, prepare: Prepare) -> Iterator[tuple[Key, Result]]:
        while isinstance(prepared := _attempt(prepare), BudgetError) and self._running:
            count = len(self._running)  # they hold memory that it might have had alone
            while len(self._running) > count // 2:
                yield from self._step()
        if isinstance(prepared, OuzelError):
            yield key, prepared
            return

        request = _Entry(key, prepared)
        try:
            prompts = prepared.choices.probes(prepared) if prepared.choices else [((), prepared)]
            for index, (stem, prompt) in enumerate(prompts):
                while index and self._running and not self._has_room():
                    yield from self._step()
                self._running[self._submit(prompt)] = (request, stem)
                request.unfinished += 1
        except RequestError as error:
            request.error = error.with_traceback(None)
        yield from _count_off(request)

    def _step(self) -> Iterator[tuple[Key, Result]]:
        self._model.step()
        for generation in [one for one in self._running if one.sequence.is_over]:
            request, stem = self._running.pop(generation)
            pieces = generation.output.pieces
            self._typical.add(answer_tokens=len(pieces))
            request.logprobs[stem] = generation.output.probed_logprobs
            if isinstance(last := pieces[-1], RequestError | BudgetError):
                request.error = last
            elif isinstance(last, Exception):
                raise last
            elif not request.pieces:
                request.pieces = [piece for piece in pieces if isinstance(piece, Piece)]
            pieces.clear()
            yield from _count_off(request)

    def _submit(self, prompt: PreparedRequest) -> "Generation":
        expected = 2 * round(self._typical.answer_tokens)
        batched = replace(prompt, checkpoints=(), is_batched=True, expected_tokens=expected)
        generation = self._model.submit(batched)
        if self._last:
            shared_tokens = shared_length(self._last.sequence.prompt.tokens, prompt.tokens)
            self._typical.add(shared_tokens=shared_tokens)
        grammar_bytes = generation.output.grammar_bytes
        self._typical.add(prompt_tokens=len(prompt.tokens), grammar_bytes=grammar_bytes)
        self._last = generation
        return generation

    def _has_room(self) -> bool:
        typical, needs, last = self._typical, self._model.plan.needs, self._last
        assert last is not None
        most_tokens = last.sequence.longest - last.sequence.prompt_length
        answer = max(1, round(min(typical.answer_tokens, most_tokens)))
        shared = min(typical.shared_tokens, typical.prompt_tokens - 1)
        length = page_count(round(typical.prompt_tokens) + answer) * PAGE_POSITIONS
        shared_bytes = int(shared // PAGE_POSITIONS) * needs.inventory.page_bytes[PageKind.FULL]
        count = self._best_count(
            needs.kv_bytes(length) - shared_bytes,
            _rounded(typical.grammar_bytes + last.output.held_bytes(answer)),
            1 + _rounded(8 * (typical.prompt_tokens - shared - 1) / answer) / 8,
        )
        # One that has to wait still shows the running one where they part.
        return len(self._running) < max(2, count)


def _attempt(prepare: Prepare) -> PreparedRequest | OuzelError:
    try:
        return prepare()
    except (RequestError, BudgetError) as error:
        return error.with_traceback(None)


def _count_off(request: _Entry[Key]) -> Iterator[tuple[Key, Result]]:
    request.unfinished -= 1
    if not request.unfinished:
        yield request.key, request.result()


def answers_in_order(
    model: "Model", requests: Iterable[Prepare]
) -> Generator[Answer | OuzelError, None, None]:
    early: dict[int, Answer | OuzelError] = {}
    results = Batcher[int](model).run(enumerate(requests), lambda: len(early) < _MOST_EARLY)
    with closing(results):
        due = 0
        for index, result in results:
            early[index] = result.answer() if isinstance(result, Outcome) else result
            while due in early:
                yield early.pop(due)
                due += 1


def _rounded(value: float) -> int:
    """To its first three bits, so that a mean which drifts asks few new questions."""
    unit = 1 << max(0, int(value).bit_length() - 3)
    return int(value) // unit * unit
