"""What the rows of a draft add to a step on this machine, as measured.

The plan gives the shape of that cost. The clock gives its scale: how far the ratio that the plan
foresees must be raised, in logarithms, to meet the ratio that is seen.
"""

import math

_LEVEL_RATE = 0.2
_SCALE_RATE = 0.3
_RETRY_RATE = 0.002  # at which a scale that stops all drafts returns to the plan's
_MOST_ERROR = 0.7  # a step that the system held up tells little
_MOST_DRAFTED_STEPS = 24  # in a row, before a plain one is timed again
_FIRST_MTP_SHARE = 0.1


class DraftCostModel:
    def __init__(self) -> None:
        self._level: float | None = None  # log(seconds / cost) of a step without drafts
        self._scale = 1.0
        self._drafted_steps = 0
        self.mtp_share = _FIRST_MTP_SHARE  # one pass of the multi-token head, against that step

    @property
    def is_known(self) -> bool:
        return self._level is not None and self._drafted_steps < _MOST_DRAFTED_STEPS

    def ratio(self, plain_cost: float, cost: float) -> float:
        """Of the time with drafts to the time without, given what the plan says of both."""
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
