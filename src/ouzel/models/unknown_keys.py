"""The keys of a config that may change what a model computes, and that Ouzel does not know."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from ouzel.formats import Checkpoint
from ouzel.formats.generation_keys import INERT_KEYS, NEUTRAL_VALUES
from ouzel.models.settings import Settings

_BOOKKEEPING = """model_type architectures dtype torch_dtype name_or_path model_name return_dict
    id2label label2id problem_type finetuning_task task_specific_params tokenizer_class prefix
    is_decoder is_encoder_decoder add_cross_attention tie_encoder_decoder torchscript use_bfloat16
    tf_legacy_loss pruned_heads unsloth_fixed text_config quantization quantization_config
    expert_dtype per_layer_config transformers.js_config"""
_TRAINING = """initializer_range aux_loss_alpha seq_aux router_aux_loss_coef router_jitter_noise
    output_router_logits mtp_loss_scaling_factor rescale_prenorm_residual gradient_checkpointing
    time_step_floor time_step_max time_step_min ignore_index rope.scaling.finetuned
    neftune_noise_alpha"""
_SPEED_AND_PRECISION = """chunk_size chunk_size_feed_forward pretraining_tp ep_size router_dtype
    moe_router_dtype mamba_ssm_dtype mamba_ssm_cache_dtype residual_in_fp32 use_mamba_kernels
    moe_shared_expert_overlap num_logits_to_keep experts_implementation"""
_TOWERS_AND_HEADS = """language_model_only video_placeholder image_placeholder
    use_unified_vision_chunk
    mrope_section mrope_interleaved rope.dimension_sections index_share_for_mtp_iteration
    attention.indexer.index_share_mtp num_nextn_predict_layers num_mtp_layers nextn_predict_layers
    projection_hidden_size projection_layer_norm_eps
    scale_factor pixel_shuffle_factor perceiver_config use_resampler"""
# The tensors' shapes say these, or another key does.
_REDUNDANT = """vocab_size hidden_size intermediate_size moe_intermediate_size head_dim qk_head_dim
    shared_expert_intermediate_size moe_shared_expert_intermediate_size num_experts o_lora_rank
    num_local_experts experts_per_token expand linear_num_heads linear_conv_kernel_dim norm_eps
    attention_k_eq_v use_double_wide_mlp vocab_size_per_layer_input max_window_layers
    initial_context_length full_attention_interval layer_group_size first_k_dense_replace
    mlp_only_layers index_topk_freq index_skip_topk_offset compress_rates partial_rotary_factor
    rope_theta sliding_window embedding_length feed_forward_length expert_feed_forward_length
    expert_shared_feed_forward_length expert_count attention.key_length attention.value_length
    attention.value_length_swa rope.dimension_count rope.dimension_count_swa rope.freq_base
    attention.head_count_kv attention.output_lora_rank embedding_length_out"""
_GROUPS = (_BOOKKEEPING, _TRAINING, _SPEED_AND_PRECISION, _TOWERS_AND_HEADS, _REDUNDANT)
_HARMLESS = {*" ".join(_GROUPS).split(), *INERT_KEYS, *NEUTRAL_VALUES}
_HARMLESS_KINDS = re.compile(r"(_|vision_|audio_|mtp_).*|.*_(token_id|token_index|dropout|version)")

# The Python modules that come with a release, for which Ouzel's own architecture stands in.
_RELEASED_CODE = {
    "bailing_hybrid": "bailing_moe_v3",
    "deepseek_v3": "deepseek",
    "kimi_k2": "deepseek|kimi_k25",
    "kimi_linear": "kimi_k3|kimi_linear",
    "minimax": "minimax_m2",
    "minimax_m2": "minimax_m2",
    "nemotron_h": "nemotron_h",
}


def unknown_keys(checkpoint: Checkpoint, settings: Settings) -> list[str]:
    """The keys that nothing has read from `settings`, but for those known to be harmless."""
    config, prefix = dict(checkpoint.metadata), f"{settings.model_type}."
    if settings.is_gguf:
        config = {k.removeprefix(prefix): v for k, v in config.items() if k.startswith(prefix)}
    if _is_released_code(config.get("auto_map"), settings.model_type):
        del config["auto_map"]
    return list(_unread(config, settings.read_keys))


def _unread(config: Mapping[str, Any], read: Collection[str], place: str = "") -> Iterator[str]:
    for key, value in config.items():
        name = place + key
        if isinstance(value, Mapping) and any(other.startswith(f"{name}.") for other in read):
            yield from _unread(value, read, f"{name}.")
        elif not (
            value is None or name in read or key in _HARMLESS or _HARMLESS_KINDS.fullmatch(key)
        ):
            yield name


def _is_released_code(auto_map: object, model_type: str) -> bool:
    """Whether `auto_map` names only the release's own classes, as [REPOSITORY--]MODULE.CLASS."""
    own = rf"(.*--)?(configuration|modeling)_({_RELEASED_CODE.get(model_type, '')})\.\w+"
    return isinstance(auto_map, dict) and all(re.fullmatch(own, str(c)) for c in auto_map.values())
