"""The definition of the weight types whose scales lie apart from their codes."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from ouzel.formats.checkpoint import StoredTensor


def decode(
    tensor: StoredTensor, data: bytes, read_floats: Callable[[StoredTensor], NDArray[np.float32]]
) -> NDArray[np.float32]:
    """Its values, in any shape."""
    codes = np.frombuffer(data, np.uint8)
    if tensor.type.name == "AFFINE4":  # each byte's low nibble, then its high one
        codes = np.stack([codes & 15, codes >> 4], -1)
    scales, offsets = (read_floats(plane).reshape(-1, 1) for plane in tensor.planes)
    return codes.reshape(len(scales), -1).astype(np.float32) * scales + offsets
