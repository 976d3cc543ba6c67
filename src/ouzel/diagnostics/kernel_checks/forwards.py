"""A small forward pass for each op, at awkward sizes."""

from collections.abc import Callable

import numpy as np

from ouzel.diagnostics.kernel_checks.samples import Samples
from ouzel.formats import StoredTensor
from ouzel.graph import Activation, Gating, Routing, Stack, Tensor, ops

ROWS = 70  # more than two pages of the KV cache
_WIDTH = 256  # whole blocks of every type

Weights = Callable[..., StoredTensor]  # makes a random tensor of the given shape


def _input(samples: Samples, tokens: Tensor, width: int) -> Tensor:
    return ops.embed(tokens, samples.floats(samples.normal(ROWS, width)))


def _whole_input(samples: Samples, tokens: Tensor, width: int) -> Tensor:
    """An input of small integers, whose sums are exact, so that rounding cannot break a tie."""
    return ops.embed(tokens, samples.floats(np.round(3 * samples.normal(ROWS, width))))


def embedding(samples: Samples, tokens: Tensor, weights: Weights) -> Tensor:
    return ops.embed(tokens, weights(ROWS, _WIDTH))


def product(samples: Samples, tokens: Tensor, weights: Weights) -> Tensor:
    x = ops.embed(tokens, samples.exact_in_8_bits(ROWS, 3 * _WIDTH))
    return ops.matmul(x, weights(33, x.width))


def experts(samples: Samples, tokens: Tensor, weights: Weights) -> Tensor:
    x = ops.embed(tokens, samples.exact_in_8_bits(ROWS, _WIDTH))
    routes = ops.route(_input(samples, tokens, 3), Routing(2), samples.normal(3))
    stack = Stack(weights(3, _WIDTH, _WIDTH), range(_WIDTH))
    return ops.experts(x, routes, stack, stack, stack, "silu")


def gate(samples: Samples, tokens: Tensor, activation: Activation) -> Tensor:
    clamped = Gating(activation, gate_limit=0.5, limit=0.75, offset=1, sharpness=1.5)
    x, gate = ops.split(_input(samples, tokens, 66), 11, 11)
    return ops.soft_cap(ops.gate(x, gate * 3, activation), 2.5) + ops.gate(x, gate, clamped)


def norm(samples: Samples, tokens: Tensor) -> Tensor:
    x = _input(samples, tokens, 99)
    centred = ops.rms_norm(x, 11, 0.01, is_centred=True)
    return ops.rms_norm(x, samples.normal(33), 0.01) + ops.multiply_add(
        centred, *samples.normal(2, 99)
    )


def rope(samples: Samples, tokens: Tensor, pairs_neighbours: bool) -> Tensor:
    rotation = ops.rotation(tokens, np.tanh(samples.normal(13)), amplitude=1.5, stride=3)
    return ops.rope(
        _input(samples, tokens, 68), rotation, 34, pairs_neighbours=pairs_neighbours, start=5
    )


def attention(samples: Samples, tokens: Tensor, window: int | None) -> Tensor:
    queries, keys, values = (_input(samples, tokens, 34 * heads) for heads in (6, 2, 2))
    return ops.attend(queries, keys, values, 34, 0.5, window, samples.normal(6) if window else None)


def latent_attention(samples: Samples, tokens: Tensor, stride: int) -> Tensor:
    queries, recent, earlier = (_input(samples, tokens, 35 * heads) for heads in (17, 1, 1))
    index_q, weights, keys = (_whole_input(samples, tokens, n) for n in (18 * 5, 18, 5))
    return ops.attend_latent(
        queries,
        ops.cache_latent(recent, window=9),
        ops.cache_latent(earlier, stride=stride),
        value_size=3,
        scale=0.5,
        selection=ops.indexer_top_k(index_q, weights, ops.cache_latent(keys, stride=stride), 19),
        sinks=samples.normal(17),
    )


def compressor(samples: Samples, tokens: Tensor) -> Tensor:
    values, scores = (_input(samples, tokens, 34) for _ in range(2))
    return ops.join(*(ops.compress_kv(values, scores, samples.normal(3, 34), n) for n in (34, 17)))


def hyper_connections(samples: Samples, tokens: Tensor) -> Tensor:
    weights = ops.sinkhorn(_input(samples, tokens, 3 * 3), iterations=4, epsilon=0.01)
    return ops.hyper_connection(_input(samples, tokens, 3 * 19), weights, streams=3)


def products_by_head(samples: Samples, tokens: Tensor, weights: Weights) -> Tensor:
    x = ops.embed(tokens, samples.exact_in_8_bits(ROWS, 3 * 32))
    plain = ops.head_matmul(x, [weights(11, 32) for _ in range(3)])
    return ops.head_matmul(plain, [weights(11, 32) for _ in range(3)], is_transposed=True)


def causal_conv1d(samples: Samples, tokens: Tensor) -> Tensor:
    return ops.causal_conv1d(_input(samples, tokens, 33), samples.normal(33, 4), samples.normal(33))


def token_shift(samples: Samples, tokens: Tensor) -> Tensor:
    return ops.token_shift(_input(samples, tokens, 33))


def gated_delta_rule(samples: Samples, tokens: Tensor) -> Tensor:
    queries, keys, values, dt, beta = (_input(samples, tokens, n) for n in (14, 14, 132, 4, 4))
    return ops.linear_attention(
        queries,
        ops.rms_norm(keys, np.full(7, 7**-0.5, np.float32), 1e-6),  # longer keys would diverge
        values,
        dt_scores=dt,
        beta_scores=beta,
        key_heads=[0, 1, 0, 1],
        log_decays=-np.abs(samples.normal(4)),
        dt_biases=samples.normal(4),
    )


def kimi_delta_attention(samples: Samples, tokens: Tensor) -> Tensor:
    queries, keys, decays, values, beta = (_input(samples, tokens, n) for n in (38, 38, 38, 66, 2))
    keys, decays = ops.rms_norm(keys, 19, 1e-6) * 19**-0.5, ops.sigmoid(decays) * -2
    return ops.kimi_delta_attention(queries, keys, values, log_decays=decays, beta_scores=beta)


def selective_scan(samples: Samples, tokens: Tensor) -> Tensor:
    queries, keys, values, dt = (_input(samples, tokens, n) for n in (14, 14, 132, 4))
    return ops.linear_attention(
        queries,
        keys,
        values,
        dt_scores=dt,
        key_heads=[0, 0, 1, 1],
        log_decays=-np.abs(samples.normal(4)),
        dt_biases=samples.normal(4),
    )


def experts_with_biases(samples: Samples, tokens: Tensor) -> Tensor:
    """Transposed experts with interleaved gate and up rows, which are routed by groups."""

    def stack(inputs: int, outputs: int) -> Stack:
        matrices, biases = samples.normal(6, inputs, outputs) / 6, samples.normal(6, outputs)
        return Stack(samples.floats(matrices), range(inputs), samples.floats(biases), True)

    biases = samples.normal(6) * 0.125
    routing = Routing(3, "sigmoid", choice_biases=biases, groups=3, kept_groups=2)
    routes = ops.route(_input(samples, tokens, 6), routing, 2.5)
    return ops.experts(
        _input(samples, tokens, 31), routes, None, stack(31, 70), stack(35, 31), "silu"
    )


def routed_layers(samples: Samples, tokens: Tensor) -> Tensor:
    """Two layers, so that one prefetches for the other. Picking all experts rules out near ties."""
    x = _input(samples, tokens, 31)
    for _ in range(2):
        normed = ops.rms_norm(x, samples.normal(31), 1e-6)
        routes = ops.route(
            ops.matmul(normed, samples.floats(samples.normal(5, 31) / 6)), Routing(5)
        )
        gate, up, down = (samples.floats(samples.normal(5, 31, 31) / 6) for _ in range(3))
        stacks = (Stack(gate, range(31)), Stack(up, range(31)), Stack(down, range(31)))
        x = x + ops.experts(normed, routes, *stacks, "gelu")
    return x
