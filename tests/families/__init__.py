"""Tiny seeded models of each architecture, written by the tools that write the real ones.

To put another architecture through every suite, describe it as a `Family` and list it here.
"""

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
