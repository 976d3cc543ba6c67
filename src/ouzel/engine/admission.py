"""Admission and preemption: which sequences are running, and so hold a KV cache."""

import math
from collections import Counter

from ouzel.engine.grammar_memory import GrammarMemory
from ouzel.engine.images import ImageMemory, has_images_ahead
from ouzel.engine.kv_cache import KvCache
from ouzel.engine.prefix_cache.in_memory import PrefixCache, notable_tokens
from ouzel.engine.prefix_cache.prefix import Prefix, page_start
from ouzel.engine.sequence import Sequence
from ouzel.errors import OuzelError
from ouzel.memory import PAGE_POSITIONS, Ledger, PageKind, page_count


class Admission:
    """The oldest sequence can always finish. When memory runs out, the newest is preempted."""

    def __init__(self, ledger: Ledger, cache: PrefixCache, grammars: GrammarMemory) -> None:
        self._ledger = ledger
        self._plan = ledger.plan
        self._cache = cache
        self._grammars = grammars
        self.images = ImageMemory(ledger)
        self._arrived: dict[Sequence, None] = {}  # since the last step, in order
        self._waiting: list[Sequence] = []
        self.running: dict[Sequence, KvCache] = {}  # the oldest first
        self.sets_checkpoints = True
        self._charged_bytes = 0  # what the ledger counts for the answers that a batch keeps

    def submit(self, sequence: Sequence) -> None:
        """Any thread may call this at any time."""
        self._arrived[sequence] = None

    def withdraw(self, sequence: Sequence) -> None:
        """Forget an aborted sequence at once, as many may come and go during one step."""
        self._arrived.pop(sequence, None)

    def has_room(self, positions: int) -> bool:
        """Whether one more KV cache of this length fits beside the running sequences."""
        return self._spare_bytes([], more_bytes=self._plan.needs.kv_bytes(positions)) >= 0

    def retire(self) -> None:
        """Let go of the sequences that are over. Those that are paused go back to wait."""
        for sequence in [s for s in self.running if s.is_over or s.is_paused]:
            self._stop(sequence)
            if not sequence.is_over:
                self._waiting.insert(0, sequence)
        self._charge()

    def close(self) -> None:
        """Stop every sequence, so that the prefix cache on disk still saves its work."""
        for sequence in list(self.running):
            self._stop(sequence)

    def preempt(self) -> None:
        """Send the newest sequences back to wait, until the others' next step fits."""
        while len(self.running) > 1 and self._spare_bytes([]) < 0:
            newest = next(reversed(self.running))
            self._stop(newest)
            self._waiting.insert(0, newest)
        self._charge()

    def admit(self) -> None:
        """Start waiting sequences in their order, for as long as they fit."""
        for sequence in list(self._arrived):
            self.withdraw(sequence)
            self._waiting.append(sequence)
        for sequence in list(self._waiting):
            if not sequence.is_over:
                if sequence.is_paused or self._follows_another(sequence):
                    continue
                if self.running and self._spare_bytes([sequence], with_answers=True) < 0:
                    break
                self._start(sequence)
            self._waiting.remove(sequence)
        self._cache.drop_batched()
        self._charge()

    def _start(self, sequence: Sequence) -> None:
        try:
            self._grammars.start(sequence)
        except OuzelError as error:
            sequence.fail(error)
            return
        if 0 < self._grammars.idle_bytes > self._spare_bytes([sequence]):
            self._grammars.release()
        prompt, prefix = sequence.prompt, _prefix_of(sequence)
        checkpoints = set(prompt.checkpoints if self.sets_checkpoints else ())
        if sequence.cached_tokens is None and not (prompt.is_batched or prompt.is_scored):
            sequence.parting = self._cache.parting(prefix)
        if prompt.is_batched:
            kv = self._cache.resume_batched(prefix)
        elif prompt.is_chat:
            kv = self._cache.resume(prefix, checkpoints)
        else:  # no message ends at a raw prompt's checkpoint
            kv = self._cache.resume(prefix, set(map(page_start, checkpoints)) - {0})
        self.running[sequence] = kv
        sequence.is_running = True
        if sequence.cached_tokens is None:  # or else it resumes after a preemption
            sequence.cached_tokens = len(kv.tokens)

    def _stop(self, sequence: Sequence) -> None:
        kv, is_over = self.running.pop(sequence), sequence.is_over
        sequence.is_running = False
        self._grammars.stop(sequence)
        self.images.release(sequence, math.inf)
        # An answer's last token never ran, and a next turn may spell it in another way.
        self._cache.add_end(kv, len(sequence.tokens) - (is_over and sequence.is_decoding))
        if is_over or not sequence.is_paused:  # a slow client must not make others wait on disk
            prompt, length = sequence.prompt, sequence.prompt_length
            retry = [] if prompt.is_chat or prompt.is_batched else [length - 1]
            self._cache.save(kv, [*retry, length, len(kv.tokens)])
        self._cache.keep(kv, is_one_off=sequence.prompt.is_one_off, is_over=is_over)

    def _follows_another(self, sequence: Sequence) -> bool:
        """Whether to wait for a running prompt with the same prefix, which gets a checkpoint."""
        prefix, notable = _prefix_of(sequence), notable_tokens(sequence.prompt.is_batched)
        least = self._cache.cached_length(prefix) + notable  # the prefix that is worth a wait
        for other, kv in self.running.items() if least < len(prefix.tokens) else ():
            if other.is_decoding or other.tokens[:least] != prefix.tokens[:least]:
                continue
            shared = self._cache.shared_length(kv, prefix)
            if shared >= least and shared > len(kv.tokens):
                nearby = range(max(shared - notable, len(kv.tokens)) + 1, shared + 1)
                if kv.checkpoints.isdisjoint(nearby):
                    kv.checkpoints.add(shared)
                return True
        return False

    def _spare_bytes(
        self, newcomers: list[Sequence], *, with_answers: bool = False, more_bytes: int = 0
    ) -> int:
        """The memory left by the running sequences and these, now or with their likely answers."""
        needs, sequences = self._plan.needs, [*self.running, *newcomers]
        lengths = {s: len(s.tokens) + with_answers * s.prompt.expected_tokens for s in sequences}
        counts = Counter(page_count(min(n, s.most_positions)) for s, n in lengths.items())
        kv_bytes = sum(needs.kv_bytes(n * PAGE_POSITIONS) * counts[n] for n in counts)
        # They cannot hold more distinct pages than are in use, so the rest are shared.
        held = sum(page_count(len(kv.tokens)) for kv in self.running.values())
        shared = max(0, held - self._ledger.pages[PageKind.FULL])
        kv_bytes -= shared * needs.inventory.page_bytes[PageKind.FULL]
        heap_bytes = self._grammars.nbytes(sequences) + _answers_bytes(sequences)
        prompts = [s.prompt for s in sequences if has_images_ahead(s, self.running.get(s))]
        heap_bytes += sum(prompt.image_bytes for prompt in prompts)
        gpu_bytes = max((prompt.image_gpu_bytes for prompt in prompts), default=0)
        return self._plan.spare_bytes(kv_bytes + more_bytes, heap_bytes, gpu_bytes)

    def _charge(self) -> None:
        nbytes = _answers_bytes([*self.running])
        self._ledger.heap_bytes += nbytes - self._charged_bytes
        self._charged_bytes = nbytes


def _prefix_of(sequence: Sequence) -> Prefix:
    """The prefix holds the sequence's own list of tokens, and so grows with the answer."""
    prompt = sequence.prompt
    ends = frozenset([*(prompt.checkpoints if prompt.is_chat else ()), sequence.prompt_length])
    kind = prompt.cache_scope, prompt.is_chat, prompt.is_batched
    return Prefix(sequence.tokens, ends, *kind, sequence.first_output)


def _answers_bytes(sequences: list[Sequence]) -> int:
    """The memory of kept answers. The oldest one's is the caller's, as with a lone request."""
    return sum(sequence.output.held_bytes(0) for sequence in sequences[1:])
