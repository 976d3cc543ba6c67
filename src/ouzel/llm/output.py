"""From a sequence's token ids to the pieces of an answer: text, reasoning, calls and stops."""

import weakref
from collections import deque
from typing import cast

import numpy as np

from ouzel.backends import Backend
from ouzel.chat.calls.names import hold_name
from ouzel.chat.calls.parser import make_parser
from ouzel.chat.format import ChatTokenizer, Parts
from ouzel.chat.grammar.answers import banned_ids
from ouzel.chat.grammar.constraint import Constraint, Trie
from ouzel.engine.sequence import Sequence
from ouzel.errors import ModelError
from ouzel.graph import Floats
from ouzel.llm.logprobs import describe, log_softmax
from ouzel.llm.prompts import PreparedRequest
from ouzel.llm.results import FinishReason, Logprob, Piece, Stats
from ouzel.memory.process import peak_resident_bytes
from ouzel.tokenizer import StopFilter

# The memory of an answer whose pieces have not been taken.
_SEQUENCE_BYTES = 16 << 10
_PIECE_BYTES = 256
_LOGPROB_BYTES = 192


class TextOutput:
    """The `Output` of every sequence. It also masks the tokens that would break the answer."""

    def __init__(
        self,
        request: PreparedRequest,
        tokenizer: ChatTokenizer,
        trie: Trie,
        backend: Backend,
        has_experts: bool,
    ) -> None:
        self.pieces: deque[Piece | Exception] = deque()  # for the caller to take
        self.probed_logprobs: Floats = np.empty(0, np.float32)
        self.echo = request.echo._replace(logprobs=[]) if request.echo else None
        self.grammar_bytes = request.grammar.nbytes if request.grammar else 0
        self._request = request
        self._tokenizer = tokenizer
        self._trie = trie
        self._has_experts = has_experts
        self._backend = weakref.proxy(backend)  # whose name changes if it leaves a GPU out
        params = request.params
        ignores_eos = params.ignore_eos and not request.grammar
        self._stop_ids = frozenset() if ignores_eos else tokenizer.stop_ids | request.stop_ids
        self._banned_ids = banned_ids(tokenizer, request.tool_config)
        self._parser = make_parser(tokenizer, request.chat_tokens, request.tool_config)
        model_stops = () if params.ignore_eos else request.rules.stop_strings
        self._stop_filter = StopFilter(params.stop + model_stops)
        self._constraint: Constraint | None = None
        self._guided_tokens: list[int] = []  # those that the constraint has been given
        self._logprobs: Floats | None = None  # of the token being drawn, if they are wanted
        self._has_called = False

    def take_piece(self) -> Piece:
        """Remove the oldest of `pieces`, which must not be empty. An error is raised."""
        if isinstance(self.pieces[0], Exception):
            # In a variable, it would form a cycle with its traceback that holds the model.
            raise cast(Exception, self.pieces.popleft())
        return cast(Piece, self.pieces.popleft())

    def held_bytes(self, ahead: int) -> int:
        """Only a batch counts, as it keeps its pieces until the answer ends."""
        if not self._request.is_batched:
            return 0
        top = self._request.params.logprobs
        each = _PIECE_BYTES + (0 if top is None else (1 + top) * _LOGPROB_BYTES)
        return _SEQUENCE_BYTES + each * (len(self.pieces) + ahead)

    def start(self) -> None:
        assert self._request.grammar is not None
        self._constraint = self._trie.constrain(self._request.grammar)
        for token in self._guided_tokens:
            self._constraint.accept(token)

    def stop(self) -> None:
        self._constraint = None

    def needs_logits(self) -> bool:
        is_read = self._request.probed or self._request.params.logprobs is not None
        is_in_name = (check := self._parser.name_check()) and check.is_open
        return bool(is_read or self._banned_ids or self._constraint or is_in_name)

    def mask(self, logits: Floats) -> None:
        if self._request.probed:
            self.probed_logprobs = log_softmax(logits)[list(self._request.probed)]
        if self._request.params.logprobs is not None:
            self._logprobs = log_softmax(logits)
        if self._banned_ids:
            logits[self._banned_ids] = -np.inf
        if self._constraint:
            self._constraint.restrict(logits)
        elif check := self._parser.name_check():
            hold_name(logits, check, self._tokenizer, self._parser.marks)

    def score(self, logits: Floats, token: int) -> None:
        assert self.echo is not None
        if not np.isfinite(logits.max()):
            raise ModelError("the model gave logits that are not numbers; download it again")
        self.echo.logprobs.append(self._describe(log_softmax(logits), token))

    def accept(self, sequence: Sequence) -> bool:
        token = sequence.tokens[-1]
        is_stop_token = token in self._stop_ids
        # Programs that score a prompt drop an echo's last entry, so even a stop token needs one.
        is_listed = self._request.is_scored or not is_stop_token
        logprobs, self._logprobs = self._logprobs if is_listed else None, None
        new = Parts() if is_stop_token else self._parse(token)
        is_whole = is_stop_token or bool(self._constraint and self._constraint.is_complete)
        is_cut = not is_whole and len(sequence.tokens) == sequence.longest
        rest = self._parser.flush(is_cut) if is_whole or is_cut else Parts()
        text = self._stop_filter.push(new.answer + rest.answer)
        calls = () if self._stop_filter.stop else new.calls + rest.calls
        is_whole |= bool(calls) and not self._request.tool_config.is_parallel
        self._has_called |= bool(calls)

        reason: FinishReason | None = "length" if is_cut else None
        if is_whole or self._stop_filter.stop:
            reason = "tool_calls" if self._has_called else "stop"
        if reason or calls:
            text += self._stop_filter.flush()
        room = sequence.longest - sequence.prompt_length
        fills_context = reason == "length" and room != self._request.params.max_tokens
        self.pieces.append(
            Piece(
                text=text,
                reasoning=new.reasoning + rest.reasoning,
                token=None if is_stop_token else token,
                tool_calls=calls,
                logprob=None if logprobs is None else self._describe(logprobs, token),
                finish_reason=reason,
                stop=self._stop_filter.stop,
                notice=self._request.context_notice if fills_context else None,
                stats=_stats(sequence, self._backend.name, self._has_experts) if reason else None,
            )
        )
        return reason is not None

    def end_empty(self, sequence: Sequence) -> None:
        stats = _stats(sequence, self._backend.name, self._has_experts)
        self.pieces.append(Piece(text="", token=None, finish_reason="length", stats=stats))

    def fail(self, error: Exception) -> None:
        self.pieces.append(error)

    def _parse(self, token: int) -> Parts:
        parts = self._parser.push(token)
        if self._constraint:
            # A grammar knows no Markdown, so it is not shown the < of an opener that is in code.
            text = self._tokenizer.token_bytes(token)
            if not (b"<" in text and text.isascii() and self._parser.is_quoting):
                self._constraint.accept(token)
                self._guided_tokens.append(token)
        return parts

    def _describe(self, logprobs: Floats, token: int) -> Logprob:
        return describe(logprobs, token, self._request.params.logprobs or 0, self._tokenizer)


def _stats(sequence: Sequence, backend_name: str, has_experts: bool) -> Stats:
    prefill, decode = sequence.prefill_cost, sequence.decode_cost
    cache = decode.work if decode.work.expert_lookups else prefill.work
    return Stats(
        prompt_tokens=sequence.prompt_length,
        cached_tokens=sequence.cached_tokens or 0,
        prompt_seconds=prefill.seconds,
        prompt_disk_bytes=prefill.work.disk_bytes,
        decode_tokens=max(0, len(sequence.tokens) - sequence.prompt_length - 1),
        decode_seconds=decode.seconds,
        decode_disk_bytes=decode.work.disk_bytes,
        hit_rate=cache.expert_hits / cache.expert_lookups if cache.expert_lookups else 1,
        peak_memory_bytes=peak_resident_bytes(),
        backend=backend_name,
        prompt_link_bytes=prefill.work.to_gpu_bytes + prefill.work.from_gpu_bytes,
        decode_link_bytes=decode.work.to_gpu_bytes + decode.work.from_gpu_bytes,
        drafted_tokens=sequence.drafted_tokens,
        accepted_tokens=sequence.accepted_tokens,
        has_experts=has_experts,
    )
