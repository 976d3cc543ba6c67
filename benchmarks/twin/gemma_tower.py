"""The twin of Gemma 4 26B-A4B's vision tower: an mmproj file in BF16."""

from gguf import GGMLQuantizationType as Quant

from benchmarks.twin import gemma
from benchmarks.twin.weights import Design, Dice, Keys, Tensors, full, linear

LAYERS, HIDDEN, MLP, HEADS, PATCH, POSITIONS = 27, 1152, 4304, 16, 16, 10240


def design(dice: Dice, layers: int | None = None, quant: Quant = Quant.BF16) -> Design:
    layers = layers or LAYERS
    keys: Keys = {
        "vision.projector_type": "gemma4v", "vision.projection_dim": gemma.HIDDEN,
        "vision.block_count": layers, "vision.embedding_length": HIDDEN,
        "vision.feed_forward_length": MLP, "vision.attention.head_count": HEADS,
        "vision.attention.layer_norm_epsilon": 1e-6, "vision.patch_size": PATCH,
    }  # fmt: skip
    tensors: Tensors = {
        "v.patch_embd.weight": dice.normal(HIDDEN, 3, PATCH, PATCH, rms=(3 * PATCH**2) ** -0.5),
        "v.position_embd.weight": dice.normal(2, POSITIONS, HIDDEN, rms=0.1),
        "v.std_bias": full(HIDDEN, 0),
        "v.std_scale": full(HIDDEN, 1),
        "mm.input_projection.weight": linear(gemma.HIDDEN, HIDDEN, quant=Quant.BF16),
    }
    for index in range(layers):
        tensors |= {f"v.blk.{index}.{name}.weight": one for name, one in _layer(quant).items()}
    return Design("clip", keys, tensors)


def _layer(quant: Quant) -> Tensors:
    head_size = HIDDEN // HEADS
    return {
        **{f"attn_{role}": linear(HIDDEN, HIDDEN, quant=quant) for role in ("q", "k", "v", "out")},
        "attn_q_norm": full(head_size, 2 * head_size**-0.5),
        "attn_k_norm": full(head_size, 1),
        "ffn_gate": linear(MLP, HIDDEN, quant=quant),
        "ffn_up": linear(MLP, HIDDEN, quant=quant),
        "ffn_down": linear(HIDDEN, MLP, quant=Quant.BF16),  # no whole number of blocks
        "ln1": full(HIDDEN, 1),
        "ln2": full(HIDDEN, 1),
        "attn_post_norm": full(HIDDEN, 0.1),
        "ffn_post_norm": full(HIDDEN, 0.4),
    }
