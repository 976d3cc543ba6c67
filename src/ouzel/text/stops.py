"""The tokens that end an answer. A model's files tend to list too few, and some list too many."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class _Rule:
    """It holds for a tokenizer that has all of its markers."""

    stops: tuple[str, ...]
    continues: tuple[str, ...] = ()  # these never end an answer, whatever the files list


_RULES = (
    # gpt-oss. An answer is several messages, and <|end|> closes each but the last.
    _Rule(("<|return|>", "<|call|>"), continues=("<|end|>",)),
    _Rule(("<|user|>", "<|observation|>")),  # GLM, which begins the next turn
    _Rule(("<｜end▁of▁sentence｜>",)),  # DeepSeek
    _Rule(("<|im_end|>", "[EOS]")),  # Kimi
    _Rule(("<|im_end|>", "</s>")),  # Nemotron
    _Rule(("<|role_end|>",)),  # Ling
)
_END_OF_TEXT = "<|endoftext|>"  # it stops any of these that has it


def find_stop_ids(listed: Iterable[int], added_ids: Mapping[str, int]) -> frozenset[int]:
    """Correct the `listed` ids, for the family whose added tokens these are."""
    for rule in _RULES:
        if all(marker in added_ids for marker in (*rule.stops, *rule.continues)):
            stops = [added_ids[stop] for stop in (*rule.stops, _END_OF_TEXT) if stop in added_ids]
            return frozenset([*listed, *stops]) - {added_ids[marker] for marker in rule.continues}
    return frozenset(listed)
