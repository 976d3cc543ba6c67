"""The short names, each with its id on the hub and the figures that are known without a network."""

from typing import NamedTuple


class Release(NamedTuple):
    """The size is that of the published files. The rest is estimated from the model's config."""

    id: str  # ORG/NAME[:QUANT]
    gigabytes: float
    trunk_gigabytes: float
    budget_mebibytes: int  # the smallest that works


# tests/models/test_catalog.py makes the estimates, and prints those that differ from these.
RELEASES = {
    "granite3.1-1b": Release("ibm-granite/granite-3.1-1b-a400m-instruct", 2.7, 0.25, 150),
    "gemma4-26b": Release("google/gemma-4-26B-A4B-it-qat-q4_0-gguf:Q4_0", 14, 2.0, 300),
    "gemma4-31b": Release("google/gemma-4-31B-it-qat-q4_0-gguf:Q4_0", 18, 18, 610),
    "qwen3.5-27b": Release("unsloth/Qwen3.5-27B-GGUF:Q4_K_M", 17, 16, 490),
    "qwen3.5-35b": Release("unsloth/Qwen3.5-35B-A3B-GGUF:Q4_K_M", 22, 2.1, 320),
    "qwen3.5-122b": Release("unsloth/Qwen3.5-122B-A10B-GGUF:Q4_K_M", 77, 5.8, 530),
    "qwen3.5-397b": Release("unsloth/Qwen3.5-397B-A17B-GGUF:Q4_K_M", 244, 9.7, 660),
    "qwen3.6-35b": Release("unsloth/Qwen3.6-35B-A3B-GGUF:UD-Q4_K_M", 22, 2.1, 320),
    "qwen3.8-27b": Release("unsloth/Qwen3.8-27B-GGUF:UD-Q4_K_XL", 18, 17, 490),
    "qwen3.8-flash-next": Release("ISTA-DASLab/Qwen3.8-Flash-Next-GSQ-RCO-GGUF:Q2_0", 66, 3.4, 480),
    "qwen3-4b": Release("Qwen/Qwen3-4B-GGUF:Q4_K_M", 2.5, 2.5, 210),
    "qwen3-8b": Release("Qwen/Qwen3-8B-GGUF:Q4_K_M", 5.0, 4.6, 210),
    "qwen3-30b": Release("Qwen/Qwen3-30B-A3B-GGUF:Q4_K_M", 19, 1.0, 220),
    "qwen3-coder-30b": Release("unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:Q4_K_M", 19, 1.3, 220),
    "qwen3-next-80b": Release("Qwen/Qwen3-Next-80B-A3B-Instruct-GGUF:Q4_K_M", 48, 1.8, 360),
    "gpt-oss-20b": Release("ggml-org/gpt-oss-20b-GGUF:MXFP4", 12, 1.3, 190),
    "gpt-oss-120b": Release("ggml-org/gpt-oss-120b-GGUF:MXFP4", 63, 1.7, 210),
    "glm-4.5-air": Release("unsloth/GLM-4.5-Air-GGUF:Q4_K_M", 73, 7.1, 320),
    "glm-4.7-flash": Release("unsloth/GLM-4.7-Flash-GGUF:Q4_K_M", 18, 2.0, 210),
    "glm-5.3": Release("unsloth/GLM-5.3-GGUF:UD-Q4_K_XL", 467, 19, 400),
    "glm-5.3-flash": Release("unsloth/GLM-5.3-Flash-GGUF:UD-IQ4_XS", 157, 8.9, 550),
    "deepseek-v4.1-flash": Release(
        "ISTA-DASLab/DeepSeek-V4.1-Flash-1017-GSQ-RCO-GGUF:IQ2_XXS", 249, 6.5, 240
    ),
    "kimi-k2.5": Release("unsloth/Kimi-K2.5-GGUF:UD-Q2_K_XL", 375, 12, 340),
    "kimi-k3": Release("unsloth/Kimi-K3-GGUF:UD-IQ1_S", 594, 61, 1290),
    "inkling2-mini": Release("unsloth/Inkling-2-Mini-GGUF:UD-Q4_K_XL", 18, 1.2, 280),
    "nemotron-3-nano-30b": Release("unsloth/Nemotron-3-Nano-30B-A3B-GGUF:Q4_K_M", 25, 2.0, 280),
    "lfm2.5-8b": Release("LiquidAI/LFM2.5-8B-A1B-GGUF:Q4_K_M", 5.2, 0.59, 190),
    "minimax-m2.7": Release("unsloth/MiniMax-M2.7-GGUF:UD-Q4_K_S", 131, 3.7, 330),
    "llama3.2-1b": Release("bartowski/Llama-3.2-1B-Instruct-GGUF:Q4_K_M", 0.81, 0.81, 150),
    "llama3.2-3b": Release("bartowski/Llama-3.2-3B-Instruct-GGUF:Q4_K_M", 2.0, 2.0, 190),
    "llama3.1-8b": Release("bartowski/Meta-Llama-3.1-8B-Instruct-GGUF:Q4_K_M", 4.9, 4.6, 200),
    "llama3.3-70b": Release("bartowski/Llama-3.3-70B-Instruct-GGUF:Q4_K_M", 43, 42, 310),
    "smollm2-135m": Release("HuggingFaceTB/SmolLM2-135M-Instruct", 0.27, 0.27, 130),
}


class Head(NamedTuple):
    """A draft head that is published apart from its model."""

    family: str
    repository: str
    file: str = ""  # if it is not the whole repository


HEADS = {
    "gemma4-26b": Head("gemma4", "google/gemma-4-26B-A4B-it-assistant"),
    "gemma4-31b": Head("gemma4", "google/gemma-4-31B-it-assistant"),
    "qwen3.8-flash-next": Head(
        "qwen4_exp",
        "unsloth/Qwen3.8-Flash-Next-GGUF",
        "MTP/mtp-Qwen3.8-Flash-Next-shared-Q4_K_M.gguf",
    ),
}
