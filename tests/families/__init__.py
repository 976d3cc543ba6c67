"""Tiny seeded models of each architecture, written by the tools that write the real ones.

To put another architecture through every suite, describe it as a `Family` and list it here.
"""

import pytest

from tests import tiny
from tests.families import (
    bailing_hybrid,
    deepseek_v3,
    deepseek_v4,
    deepseek_v41,
    gemma4,
    glm,
    glm5_next,
    gpt_oss,
    granite,
    inkling,
    kimi_k3,
    lfm2,
    llama,
    minimax,
    nemotron_h,
    qwen3,
    qwen3_5,
    qwen4_exp,
)
from tests.families.family import Family

FAMILIES: dict[str, Family] = {
    "granitemoe": granite.MOE,
    "gemma4-moe": gemma4.MOE,
    "gemma4-dense": gemma4.DENSE,
    "qwen3_5-moe": qwen3_5.MOE,
    "qwen3_5-dense": qwen3_5.DENSE,
    "qwen4_exp": qwen4_exp.FLASH_NEXT,
    "qwen3_moe": qwen3.MOE,
    "qwen3_next": qwen3.NEXT,
    "gpt_oss": gpt_oss.MOE,
    "glm4_moe": glm.AIR,
    "glm4_moe-qk_norm": glm.QK_NORM,
    "deepseek_v3": deepseek_v3.V3,
    "kimi_k2": deepseek_v3.KIMI_K2,
    "kimi_k25": deepseek_v3.KIMI_K2_5,
    "glm4_moe_lite": glm.LITE,
    "nemotron_h": nemotron_h.MOE,
    "glm_moe_dsa": glm.DSA,
    "glm5_next": glm5_next.FLASH,
    "deepseek_v4": deepseek_v4.FLASH,
    "deepseek_v41": deepseek_v41.FLASH,
    "bailing_hybrid": bailing_hybrid.LING_3,
    "llama": llama.DENSE,
    "qwen3-dense": qwen3.DENSE,
    "lfm2_moe": lfm2.MOE,
    "minimax_m2": minimax.M2,
    "inkling2_loop": inkling.MINI,
    "kimi_k3": kimi_k3.K3,
}
# For suites that are quick on few: a window, a recurrent state, and compressed positions.
ONE_OF_EACH_KIND = ("gemma4-moe", "qwen3_5-moe", "deepseek_v4")
TOKENS = tiny.random_tokens(150)  # several sliding windows, and several pages of state


def case(value, name, is_quick=False):
    """A parameter of a test or a fixture."""
    return pytest.param(value, id=name, marks=() if is_quick else pytest.mark.slow)
