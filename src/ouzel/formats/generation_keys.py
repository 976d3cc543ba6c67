"""The generation settings in a model's files, under transformers' names."""

from typing import Any

import numpy as np

from ouzel.formats.checkpoint import Checkpoint
from ouzel.formats.documents import read_json

# The keys that can change an answer, each with the value at which it has no effect.
NEUTRAL_VALUES: dict[str, Any] = {
    "do_sample": None, "temperature": None, "top_k": None, "top_p": None, "min_p": None,
    "repetition_penalty": None, "presence_penalty": None, "frequency_penalty": None,
    "max_new_tokens": None, "min_new_tokens": None, "min_length": 0, "stop_strings": [],
    "max_length": 20,  # transformers' own default, which it used to write into every file
    "bad_words_ids": [], "sequence_bias": [], "suppress_tokens": [], "begin_suppress_tokens": [],
    "no_repeat_ngram_size": 0, "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
    "exponential_decay_length_penalty": None, "top_h": None, "typical_p": 1, "epsilon_cutoff": 0,
    "eta_cutoff": 0, "forced_bos_token_id": None, "forced_eos_token_id": None, "max_time": None,
    "num_beams": 1, "num_beam_groups": 1, "num_return_sequences": 1, "penalty_alpha": 0,
    "dola_layers": None, "constraints": [], "force_words_ids": [], "guidance_scale": 1,
    "token_healing": False, "watermarking_config": None,
    "penalty_last_n": -1, "mirostat": 0, "xtc_probability": 0,  # llama.cpp's
}  # fmt: skip
# The keys that concern speed, what is returned, or a method that another key turns on.
_INERT = """_commit_hash _from_model_config transformers_version trust_remote_code
    attn_implementation bos_token_id eos_token_id pad_token_id decoder_start_token_id use_cache
    cache_implementation cache_config max_cache_len return_legacy_cache compile_config
    disable_compile low_memory continuous_batching_config prefill_chunk_size output_attentions
    output_hidden_states output_scores output_logits return_dict_in_generate renormalize_logits
    remove_invalid_values early_stopping length_penalty diversity_penalty use_mtp is_assistant
    num_assistant_tokens num_assistant_tokens_schedule assistant_confidence_threshold
    prompt_lookup_num_tokens max_matching_ngram_size assistant_early_exit assistant_lookbehind
    target_lookbehind assistant_ensemble_weight speculation_type mirostat_tau mirostat_eta
    xtc_threshold"""
INERT_KEYS = frozenset(_INERT.split())
# What transformers used to write into config.json where the publisher said nothing.
_FILLERS = {"do_sample": False, "temperature": 1, "top_k": 50, "top_p": 1, "repetition_penalty": 1}
_GGUF_PREFIX = "general.sampling."
_LLAMA_CPP_NAMES = {"temp": "temperature", "penalty_repeat": "repetition_penalty"}


def generation_settings(checkpoint: Checkpoint) -> dict[str, Any]:
    """Every generation setting that the files ask for, unchecked, unknown keys included."""
    metadata = checkpoint.metadata
    if checkpoint.format == "gguf":
        keys = (key for key in metadata if key.startswith(_GGUF_PREFIX))
        found = {key.removeprefix(_GGUF_PREFIX): metadata[key] for key in keys}
        found["suppress_tokens"] = metadata.get("tokenizer.ggml.suppress_tokens")
        found = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in found.items()}
    elif source := checkpoint.companions.get("generation_config.json"):
        found = read_json(source)
    else:  # transformers then looks in config.json
        found = {
            key: value
            for config in (metadata.get("text_config"), metadata)
            if isinstance(config, dict)
            for key, value in config.items()
            if key in NEUTRAL_VALUES and value not in (None, _FILLERS.get(key))
        }
    return {
        _LLAMA_CPP_NAMES.get(key, key): value
        for key, value in found.items()
        if key not in INERT_KEYS and value not in (None, NEUTRAL_VALUES.get(key))
    }
