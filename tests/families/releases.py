"""How the tensors of a release differ from those of transformers' model in memory."""

import re

_PROJECTIONS = {"gate_up_proj": ("gate_proj", "up_proj")}


def experts_apart(tensors):
    """One tensor for each matrix of each expert."""
    apart = {}
    for name, tensor in tensors.items():
        module, _, stacked = name.rpartition(".")
        if not module.endswith(".experts"):
            apart[name] = tensor
            continue
        projections = _PROJECTIONS.get(stacked, (stacked,))
        for projection, stack in zip(projections, tensor.chunk(len(projections), 1), strict=True):
            apart |= {f"{module}.{i}.{projection}.weight": one for i, one in enumerate(stack)}
    return apart


def experts_numbered(tensors):
    """Apart, with the gate, up and down matrices as w1, w3 and w2."""
    numbers = {"gate": 1, "up": 3, "down": 2}
    return renamed(
        experts_apart(tensors), {rf"\.{p}_proj\.": f".w{n}." for p, n in numbers.items()}
    )


def convolutions_apart(tensors):
    """In Kimi Delta Attention, Q, K and V have a convolution each."""
    apart = {}
    for name, tensor in tensors.items():
        if name.endswith("self_attn.conv1d.weight"):
            names = (name.replace("conv1d", f"{part}_conv1d") for part in "qkv")
            apart |= zip(names, tensor.chunk(3), strict=True)
        else:
            apart[name] = tensor
    return apart


def renamed(tensors, replacements):
    """Each pattern is replaced in turn."""
    names = "\n".join(tensors)
    for pattern, replacement in replacements.items():
        names = re.sub(pattern, replacement, names, flags=re.MULTILINE)
    return dict(zip(names.split("\n"), tensors.values(), strict=True))


def last_layer(shapes, holding):
    """The shapes, by name within it, of the last layer that has a tensor with this in its name."""
    name = next(name for name in reversed(shapes) if holding in name)
    layer = re.match(r".*\.layers\.\d+\.", name)[0]
    return {n.removeprefix(layer): shape for n, shape in shapes.items() if n.startswith(layer)}


def multi_token_layer(holding, *, norm="shared_head.norm", has_vocabulary=False):
    """`extra_shapes` for a release that numbers its multi-token layer after the others."""

    def extra_shapes(shapes, config):
        if not config["num_nextn_predict_layers"]:
            return {}
        width = config["hidden_size"]
        layer = last_layer(shapes, holding) | {"eh_proj.weight": (width, 2 * width)}
        layer |= {f"{name}.weight": (width,) for name in ("enorm", "hnorm", norm)}
        if has_vocabulary:
            tables = ("embed_tokens.weight", "shared_head.head.weight")
            layer |= dict.fromkeys(tables, (config["vocab_size"], width))
        return {f"model.layers.{config['num_hidden_layers']}.{n}": s for n, s in layer.items()}

    return extra_shapes
