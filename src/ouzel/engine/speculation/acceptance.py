"""How often guesses of each kind have proved right lately."""

from collections.abc import Sequence

_PRIOR_TRIALS = 4  # that a first estimate is worth
_MEMORY_TRIALS = 48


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
