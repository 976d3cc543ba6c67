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

FIRST_ANSWER_TOKENS = 256  # the expected length of an answer, until some have ended
_MEAN_REQUESTS = 32  # a running mean covers about so many
_MOST_EARLY = 1024  # finished answers that may wait for an earlier one


class Outcome(NamedTuple):
    """The answer to one request of a batch."""

    pieces: list[Piece]
    probabilities: dict[str, float]  # of the choices, if there were any

    def answer(self, schema: object = None) -> Answer:
        return replace(join_pieces(self.pieces, schema), probabilities=self.probabilities)


Prepare = Callable[[], PreparedRequest]
Result = Outcome | OuzelError  # a fault of one request; any other ends the batch


@dataclass
class _RunningMean:
    value: float = 0
    count: int = 0

    def add(self, value: float) -> None:
        self.count = min(self.count + 1, _MEAN_REQUESTS)
        self.value += (value - self.value) / self.count


@dataclass(eq=False)
class _BatchedRequest(Generic[Key]):
    """It runs as one generation, or with choices as one for each fork of their labels."""

    key: Key
    prepared: PreparedRequest
    unfinished: int = 1  # its generations, plus one until all of them are submitted
    pieces: list[Piece] = field(default_factory=list)  # of its first generation to end
    logprobs: dict[Stem, Floats] = field(default_factory=dict)
    error: OuzelError | None = None

    def count_off(self) -> Iterator[tuple[Key, Result]]:
        """Count one part as finished. After the last, yield the request's key and result."""
        self.unfinished -= 1
        if not self.unfinished:
            yield self.key, self.error or self._outcome()

    def _outcome(self) -> Outcome:
        if not self.prepared.choices:
            return Outcome(self.pieces, {})
        shares = self.prepared.choices.probabilities(self.prepared, self.logprobs)
        label, stats = max(shares, key=shares.__getitem__), self.pieces[0].stats
        return Outcome([Piece(text=label, token=None, finish_reason="stop", stats=stats)], shares)


class Batcher(Generic[Key]):
    def __init__(self, model: "Model") -> None:
        self._model = model
        self._running: dict[Generation, tuple[_BatchedRequest[Key], Stem]] = {}
        self._prompt_tokens, self._grammar_bytes = _RunningMean(), _RunningMean()
        self._shared_tokens = _RunningMean()  # that a prompt shares with the one before
        self._answer_tokens = _RunningMean(FIRST_ANSWER_TOKENS)
        self._last: Generation | None = None
        self._best_count = lru_cache(16)(partial(best_count, model.plan))

    @property
    def unfinished_tokens(self) -> int:
        """The tokens processed so far for the requests that are running. Any thread may ask."""
        running = [*self._running.items()]
        return sum({own: one.done_tokens for one, (own, _) in running}.values())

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

        request = _BatchedRequest(key, prepared)
        try:
            prompts = prepared.choices.probes(prepared) if prepared.choices else [((), prepared)]
            for index, (stem, prompt) in enumerate(prompts):
                while index and self._running and not self._has_room():
                    yield from self._step()
                self._running[self._submit(prompt)] = (request, stem)
                request.unfinished += 1
        except RequestError as error:
            request.error = error.with_traceback(None)
        yield from request.count_off()

    def _step(self) -> Iterator[tuple[Key, Result]]:
        self._model.step()
        for generation in [one for one in self._running if one.is_over]:
            request, stem = self._running.pop(generation)
            pieces = generation.output.pieces
            self._answer_tokens.add(len(pieces))
            request.logprobs[stem] = generation.output.probed_logprobs
            if isinstance(last := pieces[-1], RequestError | BudgetError):
                request.error = last
            elif isinstance(last, Exception):
                raise last
            elif not request.pieces:
                request.pieces = [piece for piece in pieces if isinstance(piece, Piece)]
            pieces.clear()
            yield from request.count_off()

    def _submit(self, prompt: PreparedRequest) -> "Generation":
        expected = 2 * round(self._answer_tokens.value)
        batched = replace(prompt, checkpoints=(), is_batched=True, expected_tokens=expected)
        generation = self._model.submit(batched)
        if self._last:
            self._shared_tokens.add(shared_length(self._last.prompt.tokens, prompt.tokens))
        self._prompt_tokens.add(len(prompt.tokens))
        self._grammar_bytes.add(generation.output.grammar_bytes)
        self._last = generation
        return generation

    def _has_room(self) -> bool:
        """Whether fewer requests are running than is fastest for those of a typical size."""
        prompt, needs, last = self._prompt_tokens.value, self._model.plan.needs, self._last
        assert last is not None
        answer = max(1, round(min(self._answer_tokens.value, last.longest - last.prompt_length)))
        shared = min(self._shared_tokens.value, prompt - 1)
        length = page_count(round(prompt) + answer) * PAGE_POSITIONS
        shared_bytes = int(shared // PAGE_POSITIONS) * needs.inventory.page_bytes[PageKind.FULL]
        count = self._best_count(
            needs.kv_bytes(length) - shared_bytes,
            _rounded(self._grammar_bytes.value + last.output.held_bytes(answer)),
            1 + _rounded(8 * (prompt - shared - 1) / answer) / 8,
        )
        # Even a second request that has to wait shows where their shared prefix ends.
        return len(self._running) < max(2, count)


def _attempt(prepare: Prepare) -> PreparedRequest | OuzelError:
    try:
        return prepare()
    except (RequestError, BudgetError) as error:
        return error.with_traceback(None)


def answers_in_order(
    model: "Model", requests: Iterable[tuple[object, Prepare]]
) -> Generator[Answer | OuzelError, None, None]:
    """Each request comes with the schema by which its answer is parsed, or None."""
    early: dict[int, Answer | OuzelError] = {}
    keyed = (((index, schema), prepare) for index, (schema, prepare) in enumerate(requests))
    results = Batcher[tuple[int, object]](model).run(keyed, lambda: len(early) < _MOST_EARLY)
    with closing(results):
        due = 0
        for (index, schema), result in results:
            early[index] = result.answer(schema) if isinstance(result, Outcome) else result
            while due in early:
                yield early.pop(due)
                due += 1


def _rounded(value: float) -> int:
    """Round down to three significant bits, so that a drifting mean still hits the cache."""
    unit = 1 << max(0, int(value).bit_length() - 3)
    return int(value) // unit * unit
