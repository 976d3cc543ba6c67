"""The real configs, from a folder that holds each release's config.json as NAME.config.json."""

import json

SUFFIX = ".config.json"

RELEASES = {
    "gemma-4-26B-A4B-it": "gemma4-moe",
    "Gemma-4-26B-A4B-NVFP4": "gemma4-moe",
    "gemma-4-31B-it": "gemma4-dense",
    "Qwen3.5-27B": "qwen3_5-dense",
    "Qwen3.5-35B-A3B": "qwen3_5-moe",
    "Qwen3.5-122B-A10B": "qwen3_5-moe",
    "Qwen3.5-397B-A17B": "qwen3_5-moe",
    "Qwen3.6-35B-A3B": "qwen3_5-moe",
    "Qwen3.8-27B": "qwen3_5-dense",
    "Qwen3-30B-A3B": "qwen3_moe",
    "Qwen3-30B-A3B-FP8": "qwen3_moe",
    "Qwen3-Next-80B-A3B-Thinking": "qwen3_next",
    "Qwen3.8-Flash-Next": "qwen4_exp",
    "gpt-oss-20b": "gpt_oss",
    "gpt-oss-120b": "gpt_oss",
    "GLM-4.5-Air": "glm4_moe",
    "DeepSeek-V3": "deepseek_v3",
    "Kimi-K2-Instruct": "kimi_k2",
    "Kimi-K2.5": "kimi_k25",
    "Kimi-K3": "kimi_k3",
    "Inkling-2-Mini": "inkling2_loop",
    "NVIDIA-Nemotron-3-Nano-30B-A3B-BF16": "nemotron_h",
    "GLM-5": "glm_moe_dsa",
    "GLM-5.2": "glm_moe_dsa",
    "GLM-5.3-Flash": "glm5_next",
    "DeepSeek-V4-Flash": "deepseek_v4",
    "DeepSeek-V4.1-Flash": "deepseek_v41",
    "Ling-3.0-flash": "bailing_hybrid",
    "Llama-3.2-1B": "llama",
    "Llama-3.2-3B": "llama",
    "Meta-Llama-3.1-8B": "llama",
    "Meta-Llama-3.1-70B": "llama",
    "Qwen3-4B": "qwen3-dense",
    "Qwen3-8B": "qwen3-dense",
    "LFM2.5-8B-A1B": "lfm2_moe",
    "MiniMax-M2": "minimax_m2",
    "MiniMax-M2.7": "minimax_m2",
}


def read_release(folder, release):
    return json.loads((folder / f"{release}{SUFFIX}").read_text())
