"""Running estimates of how often drafts are accepted, and of what they cost on this machine."""

import math
from collections.abc import Sequence

_PRIOR_TRIALS = 4  # a prior weighs as much as so many trials
_MEMORY_TRIALS = 48

_LEVEL_RATE = 0.2
_SCALE_RATE = 0.3
_RETRY_RATE = 0.002  # at which a high scale decays, so that drafts are tried again
_MOST_ERROR = 0.7  # a step that the system held up tells little
_MOST_DRAFTED_STEPS = 24  # in a row, before a plain one is timed again
_FIRST_MTP_SHARE = 0.1


class AcceptanceRates:
    def __init__(self, priors: Sequence[float]) -> None:
        self.chances = list(priors)
        self._priors = priors
        self._trials = [_PRIOR_TRIALS] * len(priors)

    def record(self, kind: int, is_right: bool) -> None:
        self._trials[kind] = min(self._trials[kind] + 1, _MEMORY_TRIALS)
        self.chances[kind] += (is_right - self.chances[kind]) / self._trials[kind]

    def forget(self, share: float) -> None:
        """Move back toward the first estimates, so that what has failed is tried again in time."""
        pairs = zip(self.chances, self._priors, strict=True)
        self.chances = [chance + share * (prior - chance) for chance, prior in pairs]


class DraftCostModel:
    """How much slower a step becomes with drafts.

    The plan predicts the ratio of a step's cost with drafts to its cost without. This raises that
    ratio to a power, the scale, which it fits to the times of real steps.
    """

    def __init__(self) -> None:
        self._level: float | None = None  # log(seconds / cost) of a step without drafts
        self._scale = 1.0
        self._drafted_steps = 0
        self.mtp_share = _FIRST_MTP_SHARE  # the time of an MTP pass, as a share of that step's

    @property
    def is_known(self) -> bool:
        return self._level is not None and self._drafted_steps < _MOST_DRAFTED_STEPS

    def ratio(self, plain_cost: float, cost: float) -> float:
        """A step's time with drafts over its time without, from the plan's cost of each."""
        return math.pow(cost / plain_cost, self._scale)

    def record(self, plain_cost: float, cost: float, seconds: float) -> None:
        level, added = math.log(max(seconds, 1e-9) / plain_cost), math.log(cost / plain_cost)
        if self._level is None:
            self._level = level
        error = min(max(level - self._level - self._scale * added, -_MOST_ERROR), _MOST_ERROR)
        if added:
            self._scale = max(0, self._scale + _SCALE_RATE * error / max(added, _MOST_ERROR))
            self._drafted_steps += 1
        else:
            self._scale -= _RETRY_RATE * max(0, self._scale - 1)
            self._level += (_LEVEL_RATE if self.is_known else 2 * _LEVEL_RATE) * error
            self._drafted_steps = 0

    def record_mtp(self, plain_cost: float, seconds: float) -> None:
        share = seconds / (plain_cost * math.exp(self._level or 0))
        self.mtp_share += _LEVEL_RATE * (min(share, 1) - self.mtp_share)

    def forget_mtp(self, share: float) -> None:
        """So that a few slow passes, such as a GPU's first, do not rule the head out for good."""
        self.mtp_share -= share * max(0, self.mtp_share - _FIRST_MTP_SHARE)
