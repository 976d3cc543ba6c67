"""The models, their configs, and the few layers that stand for all of them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks import granite
from tests.families import FAMILIES, Family
from tests.families.family import text_config_of
from tests.families.published import RELEASES, read_release

Config = dict[str, Any]

_GRANITE, _GLM_FLASH = "granite-3.1-1b-a400m", "GLM-4.7-Flash"
_FAMILY_OF = RELEASES | {_GRANITE: "granitemoe", _GLM_FLASH: "glm4_moe_lite"}
_BY_LAYER = (
    "layer_types", "mlp_layer_types", "indexer_types", "compress_ratios", "hybrid_override_pattern",
    "expert_swiglu_limit_list", "share_expert_swiglu_limit_list", "attn_type_list",
)  # fmt: skip
_LEADING_LAYERS = ("first_k_dense_replace", "num_hash_layers", "num_dense_layers")
_LAYER_LISTS = ("kv_source_layer_ids", "index_source_layer_ids", "engram_layer_ids")


@dataclass(frozen=True)
class Model:
    name: str
    layers: Sequence[int]  # one of each kind, and a whole period where the config gives only that

    @property
    def family(self) -> Family:
        return FAMILIES[_FAMILY_OF[self.name]]

    def config(self, published: Path) -> Config:
        if self.name == _GRANITE:
            from huggingface_hub import hf_hub_download

            return json.loads(Path(hf_hub_download(granite.HUB_ID, "config.json")).read_text())
        if self.name == _GLM_FLASH:  # transformers' defaults are this model's
            from transformers import Glm4MoeLiteConfig

            return Glm4MoeLiteConfig(num_nextn_predict_layers=1).to_dict()
        return read_release(published, self.name)

    def cut(self, config: Config) -> Config:
        """The config of a model with only `layers`."""
        text = text_config_of(config) | {"num_hidden_layers": len(self.layers)}
        for key in text.keys() & _BY_LAYER:
            kept = [text[key][layer] for layer in self.layers]
            text[key] = "".join(kept) if isinstance(text[key], str) else kept
        for key in text.keys() & _LEADING_LAYERS:
            text[key] = sum(layer < text[key] for layer in self.layers)
        for key in text.keys() & _LAYER_LISTS:
            text[key] = [self.layers.index(layer) for layer in text[key] if layer in self.layers]
        if "engram_layer_ids" in text:
            text["engram_num_embeddings"] = text["engram_num_embeddings"][:1]
            text["candidate_source_layer_id"] = self.layers.index(text["candidate_source_layer_id"])
        if linear := text.get("linear_attn_config"):  # whose lists count layers from 1
            text["linear_attn_config"] = linear | {
                key: [at + 1 for at, layer in enumerate(self.layers) if layer + 1 in linear[key]]
                for key in ("full_attn_layers", "kda_layers")
            }
        if "num_nextn_predict_layers" in text:
            text["num_nextn_predict_layers"] = 0
        return config | {"text_config": text} if "text_config" in config else text


MODELS = (
    Model(_GRANITE, range(24)),
    Model("gemma-4-26B-A4B-it", range(6)),
    Model("Qwen3.5-35B-A3B", range(4)),
    Model("Qwen3.5-397B-A17B", range(4)),
    Model("Qwen3-30B-A3B", range(4)),
    Model("Qwen3-Next-80B-A3B-Thinking", range(4)),
    Model("gpt-oss-20b", range(4)),
    Model("gpt-oss-120b", range(4)),
    Model("GLM-4.5-Air", range(3)),
    Model(_GLM_FLASH, range(3)),
    Model("DeepSeek-V3", (0, 3, 4)),
    Model("Kimi-K2-Instruct", range(3)),
    Model("NVIDIA-Nemotron-3-Nano-30B-A3B-BF16", range(7)),
    Model("GLM-5.2", (0, 3, 6)),
    Model("GLM-5.3-Flash", (0, 3, 4)),
    Model("DeepSeek-V4-Flash", (0, 2, 3, 4)),
    Model("DeepSeek-V4.1-Flash", (1, 2, 3, 20, 24)),
    Model("Ling-3.0-flash", (0, 1, 2, 35, 40, 41)),
    Model("Qwen3-8B", range(2)),
    Model("LFM2.5-8B-A1B", (0, 2, 3)),
    Model("MiniMax-M2.7", range(2)),
    Model("Inkling-2-Mini", range(24)),
    Model("Kimi-K3", (2, 3)),
)
