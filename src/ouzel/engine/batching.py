"""Many requests at once, so that each read of an expert serves as many rows as it can."""

from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Generic, NamedTuple, TypeVar

from ouzel.engine.choices import Choices, Path
from ouzel.engine.engine import Engine
from ouzel.engine.options import Options
from ouzel.engine.prompts import Prompt
from ouzel.engine.results import Answer, Piece, join_pieces
from ouzel.engine.sequence import Sequence
from ouzel.engine.state import shared_length
from ouzel.errors import BudgetError, OuzelError, RequestError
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


class Batcher(Generic[Key]):
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._active: dict[Key, tuple[Work, dict[Path, Sequence]]] = {}
        self._typical = _Typical()
        self._last: Sequence | None = None
        self._best_count = lru_cache(16)(partial(best_count, engine.plan))

    @property
    def unfinished_tokens(self) -> int:
        """That have been processed for requests which are still running. Any thread may ask."""
        return sum(next(iter(parts.values())).done_tokens for _, parts in [*self._active.values()])

    def run(
        self, requests: Iterable[tuple[Key, Prepare]], may_add: Callable[[], bool] = lambda: True
    ) -> Generator[tuple[Key, Result], None, None]:
        """Gives results as they finish. Requests are taken only as they fit."""
        waiting, is_exhausted = iter(requests), False
        try:
            while self._active or not is_exhausted:
                while not is_exhausted and (not self._active or (self._has_room() and may_add())):
                    if (request := next(waiting, None)) is None:
                        is_exhausted = True
                    elif error := self._start(*request):
                        yield request[0], error
                if self._active:
                    self._engine.advance()
                    yield from self._collect()
        finally:
            for _, parts in self._active.values():
                for sequence in parts.values():
                    sequence.is_over = True
            self._active = {}

    def _start(self, key: Key, prepare: Prepare) -> OuzelError | None:
        try:
            work = prepare()
            prompts = work.choices.probes(work.prompt) if work.choices else {(): work.prompt}
            options = _PROBING if work.choices else work.options
            self._active[key] = work, {p: self._submit(one, options) for p, one in prompts.items()}
        except (RequestError, BudgetError) as error:
            return error.with_traceback(None)
        return None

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
        return sum(len(parts) for _, parts in self._active.values()) < max(2, count)

    def _collect(self) -> Iterator[tuple[Key, Result]]:
        active = self._active.items()
        over = [key for key, (_, parts) in active if all(s.is_over for s in parts.values())]
        return ((key, self._result(*self._active.pop(key))) for key in over)

    def _result(self, work: Work, parts: dict[Path, Sequence]) -> Result:
        pieces = []
        for sequence in parts.values():
            self._typical.add(answer_tokens=len(sequence.pieces))
            for piece in sequence.pieces:
                if isinstance(piece, RequestError | BudgetError):
                    return piece
                if isinstance(piece, Exception):
                    raise piece
                pieces.append(piece)
        if not work.choices:
            return Outcome(pieces, {})
        logprobs = {path: sequence.probed_logprobs for path, sequence in parts.items()}
        shares = work.choices.probabilities(work.prompt, logprobs)
        label = max(shares, key=shares.__getitem__)
        piece = Piece(text=label, token=None, finish_reason="stop", stats=pieces[0].stats)
        return Outcome([piece], shares)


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
