"""Changes to a config that change what a model computes, for a family's `Options`."""

from typing import NamedTuple

from tests.families import common


class Options(NamedTuple):
    """Each is a dict of changes to the family's config."""

    honoured: list = []  # noqa: RUF012  # Ouzel gives transformers' logits
    refused: list = []  # noqa: RUF012  # transformers reads them, and Ouzel names them in an error
    # Only a release's own code, or another engine, reads these. Ouzel must not ignore them.
    unknown_to_transformers: list = []  # noqa: RUF012


def scaled(*scalings):
    return [{"rope_scaling": scaling} for scaling in scalings]


YARN = common.YARN | {"rope_type": "yarn"}
YARNS = [
    {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 512},
    YARN | {"attention_factor": 1.3},
    YARN | {"mscale": 1.3, "mscale_all_dim": 0.6},
    YARN | {"mscale": 1.3, "factor": 5.0},
    YARN | {"truncate": False, "factor": 6.0},  # at 5, float32 rounding decides a route in Ling
]
LINEAR = {"rope_type": "linear", "factor": 4.0}
LLAMA_3 = {
    "rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}  # fmt: skip
WITH_YARN, WITH_OTHER_SCALINGS = scaled(*YARNS), scaled(LINEAR, LLAMA_3)

TIED, GELU = {"tie_word_embeddings": True}, {"hidden_act": "gelu"}
BIASED, UNNORMED = {"attention_bias": True}, {"norm_topk_prob": False}
GROUPS = {"n_group": 4, "topk_group": 2, "n_routed_experts": 12}
WINDOW = {"sliding_window": 40}

BIASED_EXPERTS = [TIED, UNNORMED, GROUPS, {"n_shared_experts": 3}]
DENSE_LAYERS = [{"first_k_dense_replace": 0}, {"first_k_dense_replace": 2}]
LATENT = [*WITH_YARN, {"q_lora_rank": None}, {"rope_interleave": False}]
OTHER_ROUTING = [{"scoring_func": "softmax"}, {"topk_method": "greedy"}]
USUALLY_REFUSED = [*WITH_OTHER_SCALINGS, GELU, BIASED]
