"""The attributes of gated activations, routers and n-gram hashes, which differ between models."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ouzel.formats import Floats

Activation = Literal["silu", "gelu", "sigmoid", "relu", "tanh", "situ"]  # GELU in its tanh form
Scoring = Literal["softmax", "sigmoid", "sqrtsoftplus"]


@dataclass(frozen=True)
class Gating:
    """A gated activation: activation(min(gate, gate_limit)) * (clamp(x, limit) + offset).

    SiTU is SiLU with soft caps at those limits, and its sigmoid takes the gate as it is.
    """

    activation: Activation
    gate_limit: float = math.inf
    limit: float = math.inf
    offset: float = 0
    sharpness: float = 1  # SiLU is gate * sigmoid(sharpness * gate)


@dataclass(frozen=True, eq=False)
class Routing:
    """How a router turns its scores into the top k experts and their weights."""

    top_k: int
    scoring: Scoring = "softmax"
    normalizes: bool = True  # the chosen weights then sum to 1
    score_biases: Floats | None = None
    choice_biases: Floats | None = None  # added to the weights, but only to choose
    groups: int = 1  # if grouped, a group scores the sum of its best two experts
    kept_groups: int = 1  # experts are chosen only from the best so many groups
    table: NDArray[np.uint16] | None = None  # hash routing: fixed picks, [token, top k]


@dataclass(frozen=True, eq=False)
class NgramHash:
    """How the n-grams that end in a token, from 2 tokens long, each pick a row for some heads.

    An n-gram's hash is the xor of each id times its multiplier, in 64 bits. A head's row is its
    start, plus that hash modulo its count.
    """

    multipliers: tuple[int, ...]  # for the token, and for each that precedes it
    starts: tuple[int, ...]  # for each head; each length has as many, and the shortest comes first
    counts: tuple[int, ...]
    boundary: int  # a token that also stands for all before it, and for those before position 0
    restarts: bool = True  # or else the boundary stands only for those before position 0
    token_map: NDArray[np.int32] | None = None  # the id that is hashed in place of each token
