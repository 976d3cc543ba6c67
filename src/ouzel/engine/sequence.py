"""One request on its way: its tokens, its text, and what it has cost."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ouzel.backends import Counters, Span
from ouzel.chat.calls.parser import make_parser
from ouzel.chat.grammar.answers import banned_ids
from ouzel.chat.grammar.constraint import Constraint
from ouzel.chat.grammar.names import hold_name
from ouzel.chat.reasoning import Parts
from ouzel.engine.logprobs import describe, log_softmax
from ouzel.engine.options import Options
from ouzel.engine.prompts import Prompt
from ouzel.engine.results import FinishReason, Logprob, Piece, Stats
from ouzel.engine.sampler import Sampler
from ouzel.errors import OuzelError
from ouzel.graph import Floats
from ouzel.memory.process import peak_resident_bytes
from ouzel.tokenizer import StopFilter, Tokenizer

# That a sequence holds while its pieces are not taken.
_SEQUENCE_BYTES = 16 << 10
_PIECE_BYTES = 256
_LOGPROB_BYTES = 192


@dataclass
class Cost:
    """Of the steps that a sequence took part in, whoever shared them."""

    seconds: float = 0
    spent: Counters = field(default_factory=Counters)

    @property
    def link_bytes(self) -> int:
        return self.spent.to_gpu_bytes + self.spent.from_gpu_bytes

    def add(self, seconds: float, spent: Counters) -> None:
        self.seconds += seconds
        self.spent = self.spent.plus(spent)


class Sequence:
    def __init__(
        self, prompt: Prompt, options: Options, tokenizer: Tokenizer, backend: str
    ) -> None:
        self.prompt = prompt
        self.tokens = list(prompt.tokens)
        self.prompt_length = len(self.tokens)
        self.cached_tokens: int | None = None  # known once it has started
        # The last token is drawn but never run, so even a prompt that fills the context gets one.
        room = max(1, prompt.context - self.prompt_length)
        self.longest = self.prompt_length + min(room, options.max_tokens or room)
        self._is_limited_by_context = options.max_tokens is None or room < options.max_tokens
        self.pieces: deque[Piece | Exception] = deque()  # for the caller to take
        self.probed_logprobs: Floats = np.empty(0, np.float32)
        self.done_tokens = 0  # processed or drawn, up to a moment ago
        self.drafted_tokens = self.accepted_tokens = 0
        self.is_running = False  # it holds state
        self.is_paused = False  # its reader has fallen behind. Any thread may set this
        self.is_over = False  # finished, failed or abandoned
        self._options = options
        self._tokenizer = tokenizer
        self._backend = backend
        ignores_eos = options.ignore_eos and not prompt.grammar
        self._stop_ids = frozenset() if ignores_eos else tokenizer.stop_ids
        self._banned_ids = banned_ids(tokenizer, prompt.toolbox)
        self._constraint: Constraint | None = None
        self._quoted: set[int] = set()  # the positions of tokens that the constraint was not given
        self.sampler = Sampler(options, prompt.tokens)
        self._parser = make_parser(
            tokenizer, prompt.chat_tokens, prompt.toolbox, has_schema=prompt.has_schema
        )
        self._stop_filter = StopFilter(options.stops)
        self._has_called = False
        self._prompt_cost, self._decode_cost = Cost(), Cost()

    @property
    def is_decoding(self) -> bool:
        return len(self.tokens) > self.prompt_length

    @property
    def _cost(self) -> Cost:
        return self._decode_cost if self.is_decoding else self._prompt_cost

    def heap_bytes(self, ahead: int) -> int:
        """Of an answer that is kept until it ends, when it has so many tokens more."""
        if not self.prompt.is_batched:
            return 0
        rivals = self._options.logprobs
        each = _PIECE_BYTES + (0 if rivals is None else (1 + rivals) * _LOGPROB_BYTES)
        return _SEQUENCE_BYTES + each * (len(self.pieces) + ahead)

    def begin(self, cached_tokens: int) -> None:
        """It begins again if it has had to give its room up."""
        self.is_running = True
        if self.cached_tokens is None:
            self.cached_tokens = cached_tokens

    def constrain(self, constraint: Constraint | None) -> None:
        if constraint:
            for at in range(self.prompt_length, len(self.tokens)):
                if at not in self._quoted:
                    constraint.accept(self.tokens[at])
        self._constraint = constraint

    def report_progress(self, done_tokens: int) -> None:
        self.done_tokens = done_tokens
        if self._options.progress and not self.is_decoding and not self.is_over:
            try:
                self._options.progress(done_tokens, self.prompt_length)
            except Exception as error:  # it belongs to this request, whichever thread runs the step
                self.fail(error)

    def take(self, span: Span, logits: Floats, clock: Callable[[], float], spent: Counters) -> int:
        """Draw from a step's logits for as long as its draft proves right. Gives the rows to keep.

        `clock` is the time since that step began. A span short of its prompt's end has no logits.
        """
        kept, counted_seconds = len(span.tokens) - span.outputs, 0.0
        self.drafted_tokens += max(0, span.outputs - 1)
        if not span.outputs:
            self._cost.add(clock(), spent)
        for row in logits:
            kept, drawn, seconds = kept + 1, self._draw(row), clock()
            self._cost.add(seconds - counted_seconds, spent)
            counted_seconds, spent = seconds, Counters()
            if drawn:
                self._append(*drawn)
            if self.is_over or self.tokens[-1:] != list(span.tokens[kept : kept + 1]):
                break
            self.accepted_tokens += 1
        return kept

    def _draw(self, logits: Floats) -> tuple[int, Parts, Logprob | None] | None:
        """The next token, parsed, unless the sequence is over or fails. Overwrites the logits."""
        if self.is_over:
            return None
        if self.prompt.probed:
            self.probed_logprobs = log_softmax(logits)[list(self.prompt.probed)]
        rivals = self._options.logprobs
        logprobs = None if rivals is None else log_softmax(logits)
        try:
            if self._banned_ids:
                logits[self._banned_ids] = -np.inf
            if self._constraint:
                self._constraint.restrict(logits)
            elif check := self._parser.name_check():
                hold_name(logits, check, self._tokenizer, self._parser.marks)
            token = self.sampler.draw(logits, len(self.tokens))
            if token in self._stop_ids:
                return token, Parts(), None
            new = self._parser.push(token)
            if self._constraint:
                self._follow(self._constraint, token)
        except OuzelError as error:
            self.fail(error)
            return None
        if logprobs is None:
            return token, new, None
        return token, new, describe(logprobs, token, rivals or 0, self._tokenizer)

    def _follow(self, constraint: Constraint, token: int) -> None:
        """A grammar knows no Markdown, so it is not shown the < of an opener that is in code."""
        text = self._tokenizer.token_bytes(token)
        if b"<" in text and text.isascii() and self._parser.is_quoting:
            self._quoted.add(len(self.tokens))
        else:
            constraint.accept(token)

    def _append(self, token: int, new: Parts, logprob: Logprob | None) -> None:
        self.tokens.append(token)
        is_stop_token = token in self._stop_ids
        is_whole = is_stop_token or bool(self._constraint and self._constraint.is_complete)
        is_cut = not is_whole and len(self.tokens) == self.longest
        rest = self._parser.flush(is_cut) if is_whole or is_cut else Parts()
        text = self._stop_filter.push(new.answer + rest.answer)
        calls = () if self._stop_filter.stop else new.calls + rest.calls
        is_whole |= bool(calls) and not self.prompt.toolbox.is_parallel
        self._has_called |= bool(calls)

        reason: FinishReason | None = "length" if is_cut else None
        if is_whole or self._stop_filter.stop:
            reason = "tool_calls" if self._has_called else "stop"
        if reason or calls:
            text += self._stop_filter.flush()
        fills_context = reason == "length" and self._is_limited_by_context
        self.pieces.append(
            Piece(
                text=text,
                reasoning=new.reasoning + rest.reasoning,
                token=None if is_stop_token else token,
                tool_calls=calls,
                logprob=logprob,
                finish_reason=reason,
                stop=self._stop_filter.stop,
                notice=self.prompt.context_notice if fills_context else None,
                stats=self._stats() if reason else None,
            )
        )
        if reason:
            self.is_over = True

    def fail(self, error: Exception) -> None:
        if not self.is_over:
            self.is_over = True
            self.pieces.append(error)

    def _stats(self) -> Stats:
        prompt, decode = self._prompt_cost, self._decode_cost
        cache = decode.spent if decode.spent.expert_lookups else prompt.spent
        return Stats(
            prompt_tokens=self.prompt_length,
            cached_tokens=self.cached_tokens or 0,
            prompt_seconds=prompt.seconds,
            prompt_disk_bytes=prompt.spent.disk_bytes,
            decode_tokens=len(self.tokens) - self.prompt_length - 1,
            decode_seconds=decode.seconds,
            decode_disk_bytes=decode.spent.disk_bytes,
            hit_rate=cache.expert_hits / cache.expert_lookups if cache.expert_lookups else 1,
            peak_memory_bytes=peak_resident_bytes(),
            backend=self._backend,
            prompt_link_bytes=prompt.link_bytes,
            decode_link_bytes=decode.link_bytes,
            drafted_tokens=self.drafted_tokens,
            accepted_tokens=self.accepted_tokens,
        )
