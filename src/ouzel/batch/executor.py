"""Answers rows with one engine in this process, and writes each result as a line of the output."""

import json
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from ouzel.batch.fingerprint import fingerprint
from ouzel.batch.job import Job, id_of, read_fields
from ouzel.batch.result_lines import Id, answer_line, error_line
from ouzel.batch.rows import LONGEST_CHARACTERS, Row
from ouzel.chat.tools import ToolConfig
from ouzel.errors import BudgetError, ContextError, RequestError
from ouzel.hub.naming import public_name
from ouzel.llm.batching import Batcher, Outcome, Result
from ouzel.llm.classifying import Choices
from ouzel.llm.config import EngineConfig
from ouzel.llm.loading import open_model
from ouzel.llm.model import Model
from ouzel.llm.prompts import PreparedRequest
from ouzel.protocols import Reply
from ouzel.protocols.documents import BYTES_PER_BYTE, structure_bytes
from ouzel.protocols.encoding import Json
from ouzel.protocols.failures import CONTEXT_CODE, HttpError
from ouzel.protocols.reply import token_bytes

# For the longest row while it is read, the index of early results, and the files' page cache.
_JOB_BYTES = 8 * LONGEST_CHARACTERS + (6 << 20)
_ANSWER_BYTES = 12 << 20  # the part of that in which the longest answer is turned into JSON
_ANSWER_SHARE = 1 / 96  # of the budget, which that answer may take too
_SHORT_CHARACTERS = 2000  # a line no longer than this cannot take much memory to parse


@dataclass(eq=False)
class RowRequest:
    """What is kept of a row from its submission until its result has been written."""

    place: int
    line: int  # of the input
    characters: int  # of the row
    id: Id
    unused_keys: Sequence[str] = ()
    # While it runs:
    reply: Reply | None = None
    tool_config: ToolConfig | None = None
    most_tokens: int | None = None  # that the budget holds of its answer, if it may want more
    # Once it has finished:
    result: bytes = b""  # its line of the output
    backend: str | None = None  # None if it has failed
    prompt_tokens: int = 0
    output_tokens: int = 0


class LocalExecutor:
    """The model is loaded only by `start`, since a job may have no rows left."""

    def __init__(self, model: str, path: Path) -> None:
        self._name, self._path = public_name(model, path), path
        self._model: Model | None = None

    def fingerprint(self) -> str:
        return fingerprint(self._path)

    def start(self, job: Job, config: EngineConfig) -> None:
        config = replace(config, caller_bytes=_JOB_BYTES, caller_share=_ANSWER_SHARE)
        self._job, self._model = job, open_model(self._path, config)
        if job.image:  # now, or every row would fail
            if not (vision := self._model.vision):
                raise RequestError(f"{self._name} reads text only; leave --image out")
            vision.encoder()
        self._choices = Choices(job.choices, self._model.chat_tokenizer) if job.choices else None
        self._batcher = Batcher[RowRequest](self._model)

    @property
    def unfinished_tokens(self) -> int:
        return self._batcher.unfinished_tokens

    def run(
        self, rows: Iterable[Row], may_add: Callable[[], bool] = lambda: True
    ) -> Generator[RowRequest, None, None]:
        """Yield the rows as they finish. While `may_add` is false, no more are started."""
        with closing(self._batcher.run(map(self._pending, rows), may_add)) as results:
            for pending, result in results:
                _finish(pending, result)
                yield replace(pending, reply=None, tool_config=None)  # which Ray need not send

    def close(self) -> None:
        if self._model:
            self._model.close()
            self._model = None

    def _pending(self, row: Row) -> tuple[RowRequest, Callable[[], PreparedRequest]]:
        pending = RowRequest(row.place, row.line, row.characters, f"line-{row.line}")
        return pending, partial(self._prepare, pending, row)

    def _prepare(self, pending: RowRequest, row: Row) -> PreparedRequest:
        assert self._model is not None
        try:
            with self._model.engine.lend(_parsing_bytes(row)):
                if (id := id_of(fields := read_fields(row), self._job.id)) is not None:
                    pending.id = id
                if row.problem:
                    raise RequestError(row.problem)
                body, request, pending.unused_keys = self._job.translate(fields, self._name)
        except HttpError as error:
            raise RequestError(error.message) from None
        pending.reply = body.reply(replace(request, messages=None, prompt=""))
        prompt = self._model.prepare(replace(request, choices=self._choices))
        params, pending.tool_config = prompt.params, prompt.tool_config
        room = max(1, prompt.context - len(prompt.tokens))
        if min(room, params.max_tokens or room) <= row.cut_tokens:
            raise RequestError("its answer would be cut as early as before")  # so that one stays
        room_bytes = _ANSWER_BYTES + int(_ANSWER_SHARE * self._model.budget_bytes)
        most = room_bytes // token_bytes(params.logprobs)
        if most < (params.max_tokens or self._model.context):
            pending.most_tokens, params = most, replace(params, max_tokens=most + 1)
        return replace(prompt, params=params)


def _parsing_bytes(row: Row) -> int:
    nbytes = BYTES_PER_BYTE * row.characters
    if isinstance(row.content, str) and row.characters > _SHORT_CHARACTERS and not row.problem:
        nbytes += structure_bytes(row.content.encode())
    return nbytes


def _finish(pending: RowRequest, result: Result) -> None:
    if isinstance(result, Outcome) and (most := pending.most_tokens) and len(result.pieces) > most:
        remedy = "give it a max_tokens, or raise --memory"
        result = BudgetError(f"the budget holds no such answer of over {most} tokens; {remedy}")
    if not isinstance(result, Outcome):
        code = CONTEXT_CODE if isinstance(result, ContextError) else "invalid_request"
        pending.result = error_line(pending.place, pending.id, pending.line, code, str(result))
        return

    stats, more = result.pieces[-1].stats, Json()
    assert pending.reply is not None
    assert stats is not None
    for piece in result.pieces:
        pending.reply.add(piece)
    if result.probabilities:
        more["probabilities"] = result.probabilities
    if pending.tool_config and _has_broken_json(result, pending.tool_config):
        more["broken_json"] = True
    pending.result = answer_line(pending.place, pending.id, pending.reply.whole(), more)
    pending.backend = stats.backend
    pending.prompt_tokens, pending.output_tokens = stats.prompt_tokens, len(result.pieces)


def _has_broken_json(outcome: Outcome, tools: ToolConfig) -> bool:
    """Whether a token limit or a stop string has ended guided decoding too early."""
    reason = outcome.pieces[-1].finish_reason
    if reason != "stop" or not tools.has_schema:
        return reason != "tool_calls" and (tools.has_schema or tools.is_required)
    try:
        json.loads("".join(piece.text for piece in outcome.pieces))
    except (ValueError, RecursionError):
        return True
    return False
