"""Traces of version 1, written by NumPy alone."""

import numpy as np

EXPERT_BYTES, OTHER_BYTES = 1 << 20, 100 << 20


def write(path, picks, experts, /, **changes):
    """`picks` is [token, layer, top], and each token is a step."""
    tokens, layers, top = np.shape(picks)
    position, layer = np.divmod(np.arange(tokens * layers), layers)
    arrays = {
        "version": 1, "step": position, "sequence": 0 * position, "position": position,
        "token": position, "prompt": position < 0, "layer": layer,
        "experts": np.reshape(picks, (-1, top)), "weights": np.ones((len(layer), top)) / top,
        "hit": np.zeros((len(layer), top), bool), "expert_counts": [experts] * layers,
        "expert_bytes": [EXPERT_BYTES] * layers, "other_bytes": OTHER_BYTES,
        "budget_bytes": 1 << 30,
    } | changes  # fmt: skip
    with path.open("wb") as file:
        np.savez(file, **{name: array for name, array in arrays.items() if array is not None})
    return path
