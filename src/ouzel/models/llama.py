"""Llama, and dense models of its shape such as SmolLM2: attention, then a gated MLP."""

from dataclasses import dataclass
from functools import partial

from ouzel.graph import Names, Tensor, Weights
from ouzel.models import attention, decoder, mlp, rope
from ouzel.models.settings import Settings

KNOWN_AS = ("Llama 3", "SmolLM2")
MODEL_TYPES = ("llama",)
NAMES: Names = {**decoder.NAMES, **attention.NAMES, **rope.NAMES, **mlp.NAMES}


@dataclass(frozen=True)
class Config:
    decoder: decoder.Config
    heads: attention.Heads
    rope: rope.Rope
    pairs_neighbours: bool


def read_config(settings: Settings) -> Config:
    settings.forbid("num_local_experts", "expert_count")  # GGUF calls Mixtral a llama too
    settings.forbid("rope_interleaved")
    settings.forbid("qk_layer_norms")  # SmolVLM's config has it
    settings.get("is_llama_config")  # SmolLM2's trainer leaves this mark
    heads = attention.read_heads(settings)
    rope.require_whole(settings, heads.size)
    return Config(
        decoder=decoder.read_config(settings),
        heads=heads,
        rope=rope.read_llama3(settings, heads.size, theta=10_000),
        pairs_neighbours=settings.is_gguf,  # the converter reorders the rows of Q and K
    )


def forward(config: Config, weights: Weights, tokens: Tensor) -> Tensor:
    rotation = config.rope.with_stored_divisors(weights).rotation(tokens)
    pairs = config.pairs_neighbours
    attend = partial(attention.mix, heads=config.heads, rotation=rotation, pairs_neighbours=pairs)
    return decoder.forward(config.decoder, weights, tokens, attend, partial(mlp.dense, by="silu"))
