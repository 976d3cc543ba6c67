"""One request on its way: its tokens, its text, and what it has cost."""

from collections import deque
from dataclasses import dataclass

from ouzel.backends import Counters
from ouzel.engine.options import Options
from ouzel.engine.results import FinishReason, Piece, Stats
from ouzel.engine.sampler import Sampler
from ouzel.errors import ModelError
from ouzel.graph import Floats
from ouzel.memory.process import peak_resident_bytes
from ouzel.text import Parts, ReasoningParser, StopFilter, Tokenizer


@dataclass
class Cost:
    """Of the steps that a sequence took part in, whoever shared them."""

    seconds: float = 0
    disk_bytes: int = 0
    expert_lookups: int = 0
    expert_hits: int = 0

    def add(self, seconds: float, spent: Counters) -> None:
        self.seconds += seconds
        self.disk_bytes += spent.disk_bytes
        self.expert_lookups += spent.expert_lookups
        self.expert_hits += spent.expert_hits


class Sequence:
    def __init__(
        self,
        prompt: list[int],
        options: Options,
        tokenizer: Tokenizer,
        context: int,
        backend: str,
        *,
        is_chat: bool = False,
    ) -> None:
        """Only the answer to a chat has its reasoning set apart."""
        self.tokens = list(prompt)
        self.prompt_length = len(prompt)
        self.cached_tokens = 0
        # The last token is drawn but never run, so even a prompt that fills the context gets one.
        room = max(1, context - len(prompt))
        self.longest = len(prompt) + min(room, options.max_tokens or room)
        self.pieces: deque[Piece | Exception] = deque()  # for the caller to take
        self.is_over = False  # finished, failed or abandoned
        self._options = options
        self._backend = backend
        self._stop_ids = frozenset() if options.ignore_eos else tokenizer.stop_ids
        self._sampler = Sampler(options, prompt)
        self._parser = ReasoningParser(tokenizer, prompt if is_chat else None)
        self._stop_filter = StopFilter(options.stops)
        self._prompt_cost, self._decode_cost = Cost(), Cost()

    @property
    def is_decoding(self) -> bool:
        return len(self.tokens) > self.prompt_length

    @property
    def cost(self) -> Cost:
        return self._decode_cost if self.is_decoding else self._prompt_cost

    def report_progress(self, done_tokens: int) -> None:
        if self._options.progress and not self.is_decoding and not self.is_over:
            try:
                self._options.progress(done_tokens, self.prompt_length)
            except Exception as error:  # it belongs to this request, whichever thread runs the step
                self.fail(error)

    def draw(self, logits: Floats) -> int | None:
        """The next token, unless the sequence is over or fails here."""
        try:
            return None if self.is_over else self._sampler.draw(logits, len(self.tokens))
        except ModelError as error:
            self.fail(error)
            return None

    def append(self, token: int) -> None:
        self.tokens.append(token)
        is_stop_token = token in self._stop_ids
        is_last = is_stop_token or len(self.tokens) == self.longest
        new = Parts() if is_stop_token else self._parser.push(token)
        rest = self._parser.flush() if is_last else Parts()
        text = self._stop_filter.push(new.answer + rest.answer)

        reason: FinishReason | None = None
        if is_last or self._stop_filter.stopped:
            reason = "stop" if is_stop_token or self._stop_filter.stopped else "length"
            text += self._stop_filter.flush()
            self.is_over = True
        self.pieces.append(
            Piece(
                text=text,
                reasoning=new.reasoning + rest.reasoning,
                token=None if is_stop_token else token,
                finish_reason=reason,
                stats=self._stats() if reason else None,
            )
        )

    def fail(self, error: Exception) -> None:
        if not self.is_over:
            self.is_over = True
            self.pieces.append(error)

    def _stats(self) -> Stats:
        prompt, decode = self._prompt_cost, self._decode_cost
        cache = decode if decode.expert_lookups else prompt
        return Stats(
            prompt_tokens=self.prompt_length,
            cached_tokens=self.cached_tokens,
            prompt_seconds=prompt.seconds,
            prompt_disk_bytes=prompt.disk_bytes,
            decode_tokens=len(self.tokens) - self.prompt_length - 1,
            decode_seconds=decode.seconds,
            decode_disk_bytes=decode.disk_bytes,
            hit_rate=cache.expert_hits / cache.expert_lookups if cache.expert_lookups else 1,
            peak_memory_bytes=peak_resident_bytes(),
            backend=self._backend,
        )
