"""Real activations have outliers that random ones lack."""

import numpy as np
import pytest

import ouzel

pytestmark = pytest.mark.slow


def test_granite_gives_on_a_gpu_what_it_gives_on_the_cpu(gpu, peer):
    logits = {}
    for device in ("cpu", "cuda"):
        with ouzel.load(peer / "granite-Q4_0.gguf", device=device, context=64) as model:
            logits[device] = model.logits(model.tokenizer.encode("The capital of Norway is"))
            assert model.tokenizer.decode([logits[device][-1].argmax()]).startswith(" O")
    # Both round activations to 8 bits, and a last bit that differs can tip that, or a route.
    assert np.abs(logits["cuda"] - logits["cpu"]).mean() < 0.01 * np.ptp(logits["cpu"])
