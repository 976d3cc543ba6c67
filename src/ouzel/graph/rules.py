"""The ways in which gates and routers differ between models."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from ouzel.formats import Floats

Activation = Literal["silu", "gelu", "sigmoid", "relu"]  # GELU in its tanh form
Scoring = Literal["softmax", "sigmoid", "sqrtsoftplus"]


@dataclass(frozen=True)
class Gating:
    """activation(min(gate, gate_limit)) * (x within the limit, plus the offset)"""

    activation: Activation
    gate_limit: float = math.inf
    limit: float = math.inf
    offset: float = 0
    sharpness: float = 1  # SiLU is gate * sigmoid(sharpness * gate)


@dataclass(frozen=True, eq=False)
class Routing:
    """From scores to each expert's weight, and from weights to the best few."""

    top_k: int
    scoring: Scoring = "softmax"
    normalizes: bool = True  # the chosen weights then sum to 1
    score_biases: Floats | None = None
    choice_biases: Floats | None = None  # added to the weights, but only to choose
    groups: int = 1  # a group is worth its best two, and only the best groups' experts are chosen
    kept_groups: int = 1
    table: NDArray[np.uint16] | None = None  # [token, top], which makes the choice instead
