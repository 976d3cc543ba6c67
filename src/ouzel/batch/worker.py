"""One engine at work: rows in, and lines of OpenAI's Batch output out, as they finish."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ouzel.batch.job import Id, Job, id_of, read_fields
from ouzel.batch.results import result_id
from ouzel.batch.rows import LONGEST_CHARACTERS, Row
from ouzel.engine import Settings, open_model
from ouzel.engine.batching import Batcher, Outcome, Result, Work
from ouzel.engine.classifying import Choices
from ouzel.engine.opening import tell_default_budgets
from ouzel.errors import BudgetError, ContextError, RequestError
from ouzel.protocols import Reply
from ouzel.protocols.documents import BYTES_PER_BYTE, structure_bytes
from ouzel.protocols.encoding import Json, encode
from ouzel.protocols.failures import CONTEXT_CODE, HttpError
from ouzel.protocols.reply import token_bytes

# The longest row while it is read, the places of early results, and the files' page cache.
_JOB_BYTES = 8 * LONGEST_CHARACTERS + (6 << 20)
_ANSWER_BYTES = 12 << 20  # of those, which the longest answer takes while it is worded
_ANSWER_SHARE = 1 / 96  # of the budget, besides
_SHORT_CHARACTERS = 2000  # of a line, which then cannot take much memory to parse


class Finished(NamedTuple):
    place: int  # among the input's rows
    result: bytes  # one line
    characters: int  # of the row
    has_failed: bool
    prompt_tokens: int
    output_tokens: int


@dataclass(eq=False)
class _Ticket:
    """What is kept of a row while it runs."""

    place: int
    line: int
    characters: int
    id: Id | None = None
    reply: Reply | None = None
    most_tokens: int | None = None  # for which there is room, if it may want more


class Worker:
    def __init__(self, path: Path, name: str, settings: Settings, job: Job) -> None:
        self._name, self._job = name, job
        self._opened = open_model(
            path, replace(settings, caller_bytes=_JOB_BYTES, caller_share=_ANSWER_SHARE)
        )
        tell_default_budgets(self._opened.engine.plan, settings)
        self._choices = Choices(job.choices, self._opened.tokenizer) if job.choices else None
        self._batcher = Batcher[_Ticket](self._opened.engine)
        self.engine = self._opened.engine

    @property
    def unfinished_tokens(self) -> int:
        return self._batcher.unfinished_tokens

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool] = lambda: True
    ) -> Generator[Finished, None, None]:
        """Each row comes with its place."""
        tickets = ((_Ticket(place, row.line, row.characters), row) for place, row in rows)
        requests = ((ticket, partial(self._prepare, ticket, row)) for ticket, row in tickets)
        with closing(self._batcher.run(requests, may_add)) as results:
            for ticket, result in results:
                yield _finished(ticket, result)

    def _prepare(self, ticket: _Ticket, row: Row) -> Work:
        opened = self._opened
        try:
            with opened.tokenizer.make_room(_parsing_bytes(row)):
                ticket.id = id_of(fields := read_fields(row))
                if row.problem:
                    raise RequestError(row.problem)
                body, request = self._job.translate(fields, self._name)
        except HttpError as error:
            raise RequestError(error.message) from None
        if self._choices and request.messages is not None:
            request = replace(request, think=opened.prompts.without_thinking(request.think))
        ticket.reply = body.reply(replace(request, messages=None, prompt=""))
        prompt, options = opened.prepare(request)
        room_bytes = _ANSWER_BYTES + int(_ANSWER_SHARE * self.engine.plan.budget_bytes)
        most = room_bytes // token_bytes(options.logprobs)
        if most < (options.max_tokens or self.engine.plan.context):
            ticket.most_tokens, options = most, replace(options, max_tokens=most + 1)
        return Work(prompt, options, self._choices)


def _parsing_bytes(row: Row) -> int:
    nbytes = BYTES_PER_BYTE * row.characters
    if isinstance(row.content, str) and row.characters > _SHORT_CHARACTERS and not row.problem:
        nbytes += structure_bytes(row.content.encode())
    return nbytes


def _finished(ticket: _Ticket, result: Result) -> Finished:
    own_id = result_id(ticket.place)
    custom_id = f"line-{ticket.line}" if ticket.id is None else ticket.id
    line: Json = {"id": own_id, "custom_id": custom_id, "response": None, "error": None}
    tokens, most = (0, 0), ticket.most_tokens
    if isinstance(result, Outcome) and most and len(result.pieces) > most:
        remedy = "give it a max_tokens, or raise --memory"
        result = BudgetError(f"the budget holds no such answer of over {most} tokens; {remedy}")
    if isinstance(result, Outcome):
        assert ticket.reply is not None
        for piece in result.pieces:
            ticket.reply.add(piece)
        line["response"] = {"status_code": 200, "request_id": own_id, "body": ticket.reply.whole()}
        if result.probabilities:
            line["probabilities"] = result.probabilities
        stats = result.pieces[-1].stats
        assert stats is not None
        tokens = (stats.prompt_tokens, len(result.pieces))
    else:
        code = CONTEXT_CODE if isinstance(result, ContextError) else "invalid_request"
        message = f"line {ticket.line}: {result}"
        line["error"] = {"code": code, "message": message, "line": ticket.line}
    has_failed = line["error"] is not None
    return Finished(ticket.place, encode(line) + b"\n", ticket.characters, has_failed, *tokens)
