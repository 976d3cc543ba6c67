"""What a model's files ask of generation that no request can change."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Rules:
    stop_ids: tuple[int, ...] = ()
