"""Nemotron 3, which calls tools as Qwen3.5 does."""

from ouzel.chat.format import THINK, ChatFormat, Sampling
from ouzel.chat.formats.qwen import QWEN3_5

NEMOTRON = ChatFormat(
    name="nemotron",
    stops=("<|im_end|>",),
    signs=("<tool_call>",),
    reasoning=THINK,
    priority=-2,  # Qwen's vocabulary has all of these tokens
    spare_stops=("</s>",),
    calls=QWEN3_5.calls,
    sampling={"nemotron_h": Sampling({"temperature": 1})},
)

FORMATS = (NEMOTRON,)
