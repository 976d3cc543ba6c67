"""The frame of most models: an embedding, pre-norm layers of attention and MLP, and an LM head."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ouzel.graph import Names, Tensor, Weights, ops
from ouzel.models.settings import Key, Settings

LAYER = "model.layers.{}"
NAMES: Names = {
    "embedding": ("model.embed_tokens.weight", "token_embd.weight"),
    "output_norm": ("model.norm.weight", "output_norm.weight"),
    "lm_head": ("lm_head.weight", "output.weight"),
    "attention_norm": (f"{LAYER}.input_layernorm.weight", "blk.{}.attn_norm.weight"),
    "mlp_norm": (
        f"{LAYER}.post_attention_layernorm.weight",
        ("blk.{}.ffn_norm.weight", "blk.{}.post_attention_norm.weight"),
    ),
}

_Pairs = Mapping[str, tuple[str, str]]  # like `Names`, with exactly one name in each format
Part = Callable[[Tensor, Weights], Tensor]  # attention or an MLP: (normed x, layer) -> result


@dataclass(frozen=True)
class Config:
    layer_count: int
    norm_epsilon: float
    is_tied: bool
    norm_offset: int = 0  # added to each norm's stored weight, where a model scales by 1 + w

    def norm(self, x: Tensor, weights: Weights, role: str, head_size: int = 0) -> Tensor:
        weight = weights.vector(role, head_size or x.width) + self.norm_offset
        return ops.rms_norm(x, weight, self.norm_epsilon)


def expand(role: str, name: str, gguf_name: str, parts: _Pairs) -> _Pairs:
    """The names of a group of tensors. Each part's role and two names replace the `*` in these."""
    return {
        role.replace("*", part): (name.replace("*", own), gguf_name.replace("*", gguf_own))
        for part, (own, gguf_own) in parts.items()
    }


def read_config(
    settings: Settings,
    epsilon_keys: tuple[Key, Key] = ("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
    *,
    has_windows: bool = False,
    activation: str = "silu",
) -> Config:
    if not has_windows:
        _refuse_windows(settings)
    settings.forbid("attention_chunk_size")
    settings.forbid("attn_logit_softcapping")
    settings.forbid("final_logit_softcapping")
    settings.choice("hidden_act", None, activation)
    settings.choice("mlp_bias", None, False)
    settings.choice("is_causal", "attention.causal", True)
    settings.forbid("per_layer_config")
    return Config(
        layer_count=len(settings.layers()),
        norm_epsilon=settings.number(*epsilon_keys),
        is_tied=settings.flag("tie_word_embeddings", None, settings.is_gguf),
    )


def _refuse_windows(settings: Settings) -> None:
    """transformers' KV cache obeys these keys, whatever the architecture."""
    for layer in settings.layers():
        if layer.get("layer_types") == "sliding_attention":
            layer.refuse("layer_types", None, "a model without windows")
    settings.choice("use_sliding_window", None, False)
    if settings.get("use_sliding_window") is None:  # Qwen's switch overrides the size
        settings.forbid("sliding_window", "attention.sliding_window")


def forward(config: Config, weights: Weights, tokens: Tensor, attend: Part, mlp: Part) -> Tensor:
    """Map tokens [rows] to logits [output rows, vocabulary]."""
    x = ops.embed(tokens, weights["embedding"])  # [rows, width]
    for index in range(config.layer_count):
        x = layer(config, weights.layer(index), x, attend, mlp)
    return logits(config, weights, ops.output_rows(x))


def layer(config: Config, weights: Weights, x: Tensor, attend: Part, mlp: Part) -> Tensor:
    x = x + attend(config.norm(x, weights, "attention_norm"), weights)
    return x + mlp(config.norm(x, weights, "mlp_norm"), weights)


def logits(config: Config, weights: Weights, x: Tensor) -> Tensor:
    return lm_head(config.norm(x, weights, "output_norm"), weights, is_tied=config.is_tied)


def lm_head(x: Tensor, weights: Weights, *, is_tied: bool) -> Tensor:
    """A stored LM head is used even if the config ties it to the embedding, as in transformers."""
    role = "embedding" if is_tied and "lm_head" not in weights else "lm_head"
    return ops.matmul(x, weights[role], weights["embedding"].shape[0])
