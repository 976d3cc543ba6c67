"""Many requests at once, so that each read of an expert serves as many rows as it can."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Generic, NamedTuple, TypeVar

from ouzel.engine.classifying import Choices, Stem
from ouzel.engine.engine import Engine
from ouzel.engine.options import Options
from ouzel.engine.prompts import Prompt
from ouzel.engine.results import Answer, Piece, join_pieces
from ouzel.engine.sequence import Sequence
from ouzel.engine.state import shared_length
from ouzel.errors import BudgetError, OuzelError, RequestError
from ouzel.graph import Floats
from ouzel.memory import PAGE_POSITIONS, PageKind, page_count
from ouzel.memory.costs import best_count

Key = TypeVar("Key")

FIRST_ANSWER_TOKENS = 256  # expected, until some answers have ended
_MEMORY = 32  # requests, over which a typical one is averaged
_MOST_EARLY = 1024  # answers that wait for an earlier one
_PROBING = Options(max_tokens=1, temperature=0)


class Work(NamedTuple):
    prompt: Prompt
    options: Options
    choices: Choices | None = None


class Outcome(NamedTuple):
    pieces: list[Piece]
    probabilities: dict[str, float]  # of the choices, if there were any

    def answer(self) -> Answer:
        return replace(join_pieces(self.pieces), probabilities=self.probabilities)


Prepare = Callable[[], Work]
Result = Outcome | OuzelError  # a fault of one request; any other ends the batch


@dataclass
class _Typical:
    """Of a sequence, as moving means."""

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
class _Request(Generic[Key]):
    """It is one sequence, or one for each fork of its choices."""

    key: Key
    work: Work
    unfinished: int = 1  # its sequences, and the submitting of them
    pieces: list[Piece] = field(default_factory=list)  # of the first
    logprobs: dict[Stem, Floats] = field(default_factory=dict)
    error: OuzelError | None = None

    def result(self) -> Result:
        if self.error or not self.work.choices:
            return self.error or Outcome(self.pieces, {})
        shares = self.work.choices.probabilities(self.work.prompt, self.logprobs)
        label, stats = max(shares, key=shares.__getitem__), self.pieces[0].stats
        return Outcome([Piece(text=label, token=None, finish_reason="stop", stats=stats)], shares)


class Batcher(Generic[Key]):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._running: dict[Sequence, tuple[_Request[Key], Stem]] = {}
        self._typical = _Typical()
        self._last: Sequence | None = None
        self._best_count = lru_cache(16)(partial(best_count, engine.plan))

    @property
    def unfinished_tokens(self) -> int:
        """That have been processed for requests which are still running. Any thread may ask."""
        return sum({own: s.done_tokens for s, (own, _) in [*self._running.items()]}.values())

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
            for sequence in self._running:
                sequence.is_over = True
            self._running = {}

    def _start(self, key: Key, prepare: Prepare) -> Iterator[tuple[Key, Result]]:
        while isinstance(work := _prepared(prepare), BudgetError) and self._running:
            count = len(self._running)  # they hold memory that it might have had alone
            while len(self._running) > count // 2:
                yield from self._step()
        if isinstance(work, OuzelError):
            yield key, work
            return

        request, options = _Request(key, work), _PROBING if work.choices else work.options
        try:
            prompts = work.choices.probes(work.prompt) if work.choices else [((), work.prompt)]
            for index, (stem, prompt) in enumerate(prompts):
                while index and self._running and not self._has_room():
                    yield from self._step()
                self._running[self._submit(prompt, options)] = (request, stem)
                request.unfinished += 1
        except RequestError as error:
            request.error = error.with_traceback(None)
        yield from _count_off(request)

    def _step(self) -> Iterator[tuple[Key, Result]]:
        self._engine.advance()
        for sequence in [sequence for sequence in self._running if sequence.is_over]:
            request, stem = self._running.pop(sequence)
            self._typical.add(answer_tokens=len(sequence.pieces))
            request.logprobs[stem] = sequence.probed_logprobs
            if isinstance(last := sequence.pieces[-1], RequestError | BudgetError):
                request.error = last
            elif isinstance(last, Exception):
                raise last
            elif not request.pieces:
                request.pieces = [piece for piece in sequence.pieces if isinstance(piece, Piece)]
            sequence.pieces.clear()
            yield from _count_off(request)

    def _submit(self, prompt: Prompt, options: Options) -> Sequence:
        expected = 2 * round(self._typical.answer_tokens)
        batched = replace(prompt, bookmarks=(), is_batched=True, answer_tokens=expected)
        sequence = self._engine.submit(batched, options)
        if self._last:
            self._typical.add(shared_tokens=shared_length(self._last.prompt.tokens, prompt.tokens))
        grammar_bytes = prompt.grammar.nbytes if prompt.grammar else 0
        self._typical.add(prompt_tokens=len(prompt.tokens), grammar_bytes=grammar_bytes)
        self._last = sequence
        return sequence

    def _has_room(self) -> bool:
        typical, needs, last = self._typical, self._engine.plan.needs, self._last
        assert last is not None
        answer = max(1, round(min(typical.answer_tokens, last.longest - last.prompt_length)))
        shared = min(typical.shared_tokens, typical.prompt_tokens - 1)
        length = page_count(round(typical.prompt_tokens) + answer) * PAGE_POSITIONS
        shared_bytes = int(shared // PAGE_POSITIONS) * needs.inventory.page_bytes[PageKind.FULL]
        count = self._best_count(
            needs.state_bytes(length) - shared_bytes,
            _rounded(typical.grammar_bytes + last.heap_bytes(answer)),
            1 + _rounded(8 * (typical.prompt_tokens - shared - 1) / answer) / 8,
        )
        # One that has to wait still shows the running one where they part.
        return len(self._running) < max(2, count)


def _prepared(prepare: Prepare) -> Work | OuzelError:
    try:
        return prepare()
    except (RequestError, BudgetError) as error:
        return error.with_traceback(None)


def _count_off(request: _Request[Key]) -> Iterator[tuple[Key, Result]]:
    request.unfinished -= 1
    if not request.unfinished:
        yield request.key, request.result()


def answers_in_order(
    engine: Engine, requests: Iterable[Prepare]
) -> Generator[Answer | OuzelError, None, None]:
    early: dict[int, Answer | OuzelError] = {}
    results = Batcher[int](engine).run(enumerate(requests), lambda: len(early) < _MOST_EARLY)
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
