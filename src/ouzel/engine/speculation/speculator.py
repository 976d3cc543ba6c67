"""Which sequences get a draft in the next step, and how long a one."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping
from functools import partial
from itertools import accumulate
from operator import mul
from typing import Literal, NamedTuple

from ouzel.backends import Span
from ouzel.engine.sequence import Sequence
from ouzel.engine.speculation.estimates import AcceptanceRates, DraftCostModel
from ouzel.engine.speculation.ngrams import Ngrams
from ouzel.memory import Layout, Plan
from ouzel.memory.costs import step_cost

DraftSource = Literal["off", "ngrams", "head"]  # the MTP head, where it beats n-grams

_LONGEST_DRAFT = 12  # each token of a draft picks its own experts, and copies any recurrent state
_MTP_PRIORS = (0.75, 0.65, 0.55, 0.5)  # by the place in a draft
_MTP_RETRY_RATE = 0.01
_LONGEST_REST = 512  # steps for which a head that keeps missing is not tried
_LEAST_CHANCE = 0.15  # a draft token with a lower chance is not considered
_LEAST_GAIN = 1.08  # the predicted speed-up must be this, as the estimates are noisy


class Draft(NamedTuple):
    tokens: list[int]
    needs_mtp: bool = False  # to write the tokens, which are placeholders until then


class _Candidate(NamedTuple):
    """A draft token that could be added to the step, as one more row."""

    chance: float  # that it is accepted
    depth: int
    sequence: Sequence
    needs_mtp: bool


class Speculator:
    def __init__(self, plan: Plan, source: DraftSource) -> None:
        self._plan = plan
        self._cost = partial(step_cost, plan)  # from a layout and a number of rows
        self.source = source
        self._ngrams: dict[Sequence, Ngrams] = {}
        self._mtp_rates = AcceptanceRates(_MTP_PRIORS)
        self._mtp_misses = self._mtp_rest = 0  # drafts in a row that were all wrong; steps to wait
        self._cost_model = DraftCostModel()
        self.drafts: dict[Sequence, Draft] = {}  # of the step under way
        self._costs: tuple[float, float] | None = None  # of that step, without and with drafts

    def propose(
        self,
        sequences: Collection[Sequence],
        layout: Layout,
        fits: Callable[[Counter[Sequence]], bool],
    ) -> None:
        """Choose the `drafts` of a step that has one row for each sequence, and this layout."""
        self._ngrams = {s: self._ngrams.get(s) or Ngrams(s.tokens) for s in sequences}
        uses_mtp = self.source == "head" and not self._mtp_rest and self._plan.holds_trunk(layout)
        rows = [row for sequence in sequences for row in self._candidates(sequence, uses_mtp)]
        rows.sort(key=lambda row: -row.chance)
        rows = rows[: self._best_count(rows, len(sequences), layout)]
        while rows and not fits(Counter(row.sequence for row in rows)):
            rows = rows[: len(rows) // 2]

        self.drafts = {
            row.sequence: Draft([0] * row.depth, True)
            if row.needs_mtp
            else Draft(self._ngrams[row.sequence].draft(row.depth))
            for row in rows  # the deepest of each comes last
        }
        count = len(sequences)
        self._costs = (self._cost(layout, count), self._cost(layout, count + len(rows)))

    def clear(self, running: Collection[Sequence]) -> None:
        """Forget the last step's drafts, and the sequences that have stopped."""
        self.drafts, self._costs = {}, None
        self._ngrams = {s: own for s, own in self._ngrams.items() if s in running}

    def unwritten(self, spans: Mapping[Sequence, Span]) -> dict[Sequence, Span]:
        """The spans whose drafts the MTP head has yet to write."""
        return {s: spans[s] for s, draft in self.drafts.items() if draft.needs_mtp}

    def record_accepted(self, sequence: Sequence, accepted: int) -> None:
        if (draft := self.drafts.get(sequence)) and draft.needs_mtp and not sequence.is_over:
            for depth in range(min(accepted + 1, len(draft.tokens))):
                self._mtp_rates.record(depth, depth < accepted)
            self._mtp_misses = 0 if accepted else self._mtp_misses + 1

    def record_times(self, step_seconds: float, mtp_seconds: float) -> None:
        if self._costs:
            self._cost_model.record(*self._costs, step_seconds)
            if lengths := [len(draft.tokens) for draft in self.drafts.values() if draft.needs_mtp]:
                self._cost_model.record_mtp(self._costs[0], mtp_seconds / max(lengths))
                # From its third miss in a row, each one doubles the head's rest.
                self._mtp_rest = min(_LONGEST_REST, (1 << self._mtp_misses) // 8)
            elif self._mtp_rest:
                self._mtp_rest -= 1
            elif self.source == "head":
                self._mtp_rates.forget(_MTP_RETRY_RATE)
                self._cost_model.forget_mtp(_MTP_RETRY_RATE)

    def _candidates(self, sequence: Sequence, uses_mtp: bool) -> list[_Candidate]:
        ngrams = self._ngrams[sequence]
        ngrams.catch_up()
        most = min(_LONGEST_DRAFT, sequence.longest - len(sequence.tokens) - 1)
        chances, by_mtp = ngrams.chances(most), self._mtp_rates.chances[:most]
        worth = [chance - self._cost_model.mtp_share for chance in by_mtp[:1]]  # n-grams are free
        if needs_mtp := uses_mtp and worth > chances[:1]:
            chances = by_mtp
        kept = enumerate(accumulate(chances, mul), 1)
        return [
            _Candidate(p, depth, sequence, needs_mtp) for depth, p in kept if p >= _LEAST_CHANCE
        ]

    def _best_count(self, rows: list[_Candidate], sequences: int, layout: Layout) -> int:
        """How many of the rows, taken likeliest first, give the most tokens a second."""
        if not (rows and self._cost_model.is_known):
            return 0
        plain_cost, tokens, passes = self._cost(layout, sequences), float(sequences), 0
        gains = [_LEAST_GAIN]
        for count, row in enumerate(rows, sequences + 1):
            tokens, passes = tokens + row.chance, max(passes, row.depth * row.needs_mtp)
            time = self._cost_model.ratio(plain_cost, self._cost(layout, count))
            gains.append(tokens / sequences / (time + passes * self._cost_model.mtp_share))
        return gains.index(max(gains))
