import numpy as np
import pytest
import torch

from benchmarks.logits import divergence, top_agreement


def test_divergence_is_torchs():
    expected, actual = np.random.default_rng(0).normal(1000, 3, (2, 7, 33)).astype(np.float32)
    p, q = (torch.tensor(x, dtype=torch.float64).log_softmax(-1) for x in (expected, actual))
    answer = torch.nn.functional.kl_div(q, p, reduction="batchmean", log_target=True)
    assert divergence(expected, actual) == pytest.approx(float(answer))


def test_top_agreement_is_a_share_of_rows():
    assert top_agreement(np.eye(4), np.eye(4)[[0, 1, 3, 2]]) == 0.5
