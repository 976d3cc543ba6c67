"""One engine at work: rows in, and lines of OpenAI's Batch output out, as they finish."""

import json
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ouzel.batch.arithmetic import Arithmetic
from ouzel.batch.job import Job, id_of, read_fields
from ouzel.batch.result_lines import Id, answer_line, error_line
from ouzel.batch.rows import LONGEST_CHARACTERS, Row
from ouzel.errors import BudgetError, ContextError, RequestError
from ouzel.llm.batching import Batcher, Outcome, Result
from ouzel.llm.classifying import Choices
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import open_model
from ouzel.llm.prompts import PreparedRequest
from ouzel.protocols import Reply
from ouzel.protocols.documents import BYTES_PER_BYTE, structure_bytes
from ouzel.protocols.encoding import Json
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
    line: int  # of the input
    characters: int  # of the row
    unused_keys: Sequence[str]
    backend: str | None = None  # that answered, unless the row has failed
    prompt_tokens: int = 0
    output_tokens: int = 0


@dataclass(eq=False)
class _PendingRequest:
    """What is kept of a row while it runs."""

    place: int
    line: int
    characters: int
    id: Id | None = None
    reply: Reply | None = None
    most_tokens: int | None = None  # for which there is room, if it may want more
    unused_keys: Sequence[str] = ()
    has_schema: bool = False
    must_call: bool = False


class Worker:
    def __init__(
        self, path: Path, name: str, config: EngineConfig, job: Job, arithmetic: Arithmetic
    ) -> None:
        self._name, self._job = name, job
        config = replace(config, device=arithmetic.device, kernels=arithmetic.kernels)
        config = replace(config, caller_bytes=_JOB_BYTES, caller_share=_ANSWER_SHARE)
        self.model = open_model(path, config)
        self._choices = Choices(job.choices, self.model.chat_tokenizer) if job.choices else None
        self._batcher = Batcher[_PendingRequest](self.model)

    @property
    def unfinished_tokens(self) -> int:
        return self._batcher.unfinished_tokens

    def run(
        self, rows: Iterable[tuple[int, Row]], may_add: Callable[[], bool] = lambda: True
    ) -> Generator[Finished, None, None]:
        """Each row comes with its place."""
        started = ((_PendingRequest(place, row.line, row.characters), row) for place, row in rows)
        requests = ((pending, partial(self._prepare, pending, row)) for pending, row in started)
        with closing(self._batcher.run(requests, may_add)) as results:
            for pending, result in results:
                yield _finished(pending, result)

    def _prepare(self, pending: _PendingRequest, row: Row) -> PreparedRequest:
        try:
            with self.model.engine.lend(_parsing_bytes(row)):
                pending.id = id_of(fields := read_fields(row))
                if row.problem:
                    raise RequestError(row.problem)
                body, request, pending.unused_keys = self._job.translate(fields, self._name)
        except HttpError as error:
            raise RequestError(error.message) from None
        pending.reply = body.reply(replace(request, messages=None, prompt=""))
        prompt = self.model.prepare(replace(request, choices=self._choices))
        params = prompt.params
        pending.has_schema, pending.must_call = (
            prompt.tool_config.has_schema,
            prompt.tool_config.is_required,
        )
        room = max(1, prompt.context - len(prompt.tokens))
        if min(room, params.max_tokens or room) <= row.cut_tokens:
            raise RequestError("its answer would be cut as early as before")  # which then stays
        room_bytes = _ANSWER_BYTES + int(_ANSWER_SHARE * self.model.budget_bytes)
        most = room_bytes // token_bytes(params.logprobs)
        if most < (params.max_tokens or self.model.context):
            pending.most_tokens, params = most, replace(params, max_tokens=most + 1)
        return replace(prompt, params=params)


def _parsing_bytes(row: Row) -> int:
    nbytes = BYTES_PER_BYTE * row.characters
    if isinstance(row.content, str) and row.characters > _SHORT_CHARACTERS and not row.problem:
        nbytes += structure_bytes(row.content.encode())
    return nbytes


def _finished(pending: _PendingRequest, result: Result) -> Finished:
    id, most = f"line-{pending.line}" if pending.id is None else pending.id, pending.most_tokens
    about_row = (pending.line, pending.characters, pending.unused_keys)
    if isinstance(result, Outcome) and most and len(result.pieces) > most:
        remedy = "give it a max_tokens, or raise --memory"
        result = BudgetError(f"the budget holds no such answer of over {most} tokens; {remedy}")
    if not isinstance(result, Outcome):
        code = CONTEXT_CODE if isinstance(result, ContextError) else "invalid_request"
        line = error_line(pending.place, id, pending.line, code, str(result))
        return Finished(pending.place, line, *about_row)

    stats, more = result.pieces[-1].stats, Json()
    assert pending.reply is not None
    assert stats is not None
    for piece in result.pieces:
        pending.reply.add(piece)
    if result.probabilities:
        more["probabilities"] = result.probabilities
    if _has_broken_json(pending, result):
        more["broken_json"] = True
    line = answer_line(pending.place, id, pending.reply.whole(), more)
    tokens = (stats.prompt_tokens, len(result.pieces))
    return Finished(pending.place, line, *about_row, stats.backend, *tokens)


def _has_broken_json(pending: _PendingRequest, outcome: Outcome) -> bool:
    """A limit or a stop string can end an enforced answer too early."""
    reason = outcome.pieces[-1].finish_reason
    if reason != "stop" or not pending.has_schema:
        return reason != "tool_calls" and (pending.has_schema or pending.must_call)
    try:
        json.loads("".join(piece.text for piece in outcome.pieces))
    except (ValueError, RecursionError):
        return True
    return False
