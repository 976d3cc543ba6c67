"""Tiny seeded models of each architecture, written by the tools that write the real ones.

To put another architecture through every suite, describe it as a `Family` and list it here.
"""

import pytest

from tests import tiny
from tests.families import gemma4, qwen3_5
from tests.families.family import Family

FAMILIES: dict[str, Family] = {
    "gemma4-moe": gemma4.MOE,
    "gemma4-dense": gemma4.DENSE,
    "qwen3_5-moe": qwen3_5.MOE,
    "qwen3_5-dense": qwen3_5.DENSE,
}
TOKENS = tiny.random_tokens(150)  # several sliding windows, and several pages of state


def cases(variants, quick):
    """Each family in each variant. Those that `quick(family, variant)` rejects are marked slow."""
    return [
        pytest.param(
            (family, variant),
            id=f"{family}-{variant}",
            marks=() if quick(family, variant) else pytest.mark.slow,
        )
        for family in FAMILIES
        for variant in variants
    ]
