"""Qwen3.8, which writes as Qwen3.5 does, and is told how hard to reason."""

from dataclasses import replace

from ouzel.chat.formats.qwen import QWEN3_5

_THINKING = {"temperature": 1, "top_p": 0.95, "top_k": 20}

QWEN3_8 = replace(
    QWEN3_5,
    name="qwen3.8",
    knows_template=lambda template: "reasoning_effort" in template and "xhigh" in template,
    priority=0,
    efforts=("low", "medium", "xhigh"),  # its template refuses "high"
    true_families={"qwen3_5": "qwen4_exp"},  # Qwen3.8 27B is sampled alike
    sampling={"qwen4_exp": QWEN3_5.sampling["qwen3_5"]._replace(usual=_THINKING)},
)

FORMATS = (QWEN3_8,)
