"""The kernel checks: small programs of awkward sizes, with every op and every weight type."""

from collections.abc import Callable, Collection, Iterator
from functools import partial
from typing import Any, NamedTuple, get_args

import numpy as np

from ouzel import elementary
from ouzel.backends.samples import Samples, Weights
from ouzel.formats import WEIGHT_TYPES
from ouzel.formats.weight_types import AFFINE_TYPES
from ouzel.graph import (
    Activation,
    Gating,
    NgramHash,
    Program,
    Routing,
    Stack,
    Tensor,
    add_prefetches,
    ops,
    record,
    vision,
)
from ouzel.models.rope import COLUMN, ROW, Rope

ROWS = 70  # more than two pages of the KV cache
PATCHES = (6, 12)  # the rows and columns of a tower's image: over two chunks of attention
_WIDTH = 256  # whole blocks of every type

# Tolerances, as shares of the largest result: for float32 sums, and for 8-bit activations.
_ROUNDING, _QUANTIZING = 2e-5, 5e-2


class Case(NamedTuple):
    name: str
    program: Program
    tolerance: float = _ROUNDING
    float32_kv: bool = False


class CaseBuilder(Samples):
    """Records a small forward pass for each op, and keeps the random weights that they use."""

    def cases(self, only_types: Collection[str] = ()) -> Iterator[Case]:
        for name, weights in self.weight_forms():
            if only_types and name not in only_types:
                continue
            yield self._case(f"embedding {name}", self._embedding, weights)
            yield self._case(f"matmul {name}", self._product, weights)
            yield self._case(f"experts {name}", self._experts, weights, tolerance=_QUANTIZING)
        for activation in get_args(Activation):
            yield self._case(f"gate {activation}", self._gate, activation)
        yield self._case("norm", self._norm)
        yield self._case("rope by halves", self._rope, False)
        yield self._case("rope by neighbours", self._rope, True)
        yield self._case("attention", self._attention, None)
        yield self._case("attention in a window", self._attention, 33)
        yield self._case("attention in float32", self._attention, None, float32_kv=True)
        yield self._case("latent attention", self._latent_attention, 1)
        yield self._case("compressed attention", self._latent_attention, 3, float32_kv=True)
        yield self._case("compressor", self._compressor)
        yield self._case("hyper-connections", self._hyper_connections)
        yield self._case("causal conv1d", self._causal_conv1d)
        yield self._case("conv1d without SiLU", self._linear_conv1d, 0)
        yield self._case("conv1d with computed taps", self._linear_conv1d, 3)
        yield self._case("clipped heads", self._clipped_heads)
        yield self._case("relative attention", self._relative_attention, None, 37)
        yield self._case("relative attention in a window", self._relative_attention, 33, 33)
        yield self._case("attention over residual blocks", self._residual_attention)
        yield self._case("token shift", self._token_shift)
        yield self._case("gated delta rule", self._linear_attention, True)
        yield self._case("Kimi delta attention", self._kimi_delta_attention)
        yield self._case("selective scan", self._linear_attention, False)
        for name in ("F32", "F16", "BF16", "Q8_0"):
            weights = partial(self.weights, WEIGHT_TYPES[name])
            yield self._case(f"products by head {name}", self._products_by_head, weights)
        yield self._case("experts with biases", self._experts_with_biases)
        yield self._case("routed layers", self._routed_layers)
        yield self._case("gated streams", self._gated_streams)
        yield self._case("attention over blocks", self._block_attention, 4)
        yield self._case("attention over odd blocks", self._block_attention, 3, float32_kv=True)
        yield self._case("n-gram embeddings", self._ngrams)
        yield self._case("n-grams of mapped tokens", self._mapped_ngrams)
        yield self._case("latent attention over blocks", self._latent_block_attention)
        yield self._case("selection among candidates", self._selection_among_candidates)

    def tower_cases(self) -> Iterator[Case]:
        """Programs whose step is an image of PATCHES, and that give a row for each square."""
        for head_size in (12, 72):  # one warp with half a load to mask, and two warps
            yield self._tower(f"attention over patches {head_size}", 3 * head_size, head_size)
        yield self._tower("patches side by side", 35, side=2)
        yield self._tower("sums of patches", 35, side=3, sums=True)

    def _tower(
        self, name: str, width: int, head_size: int = 0, side: int = 2, sums: bool = False
    ) -> Case:
        def forward(patches: Tensor) -> Tensor:
            x, keys, values = ops.split(vision.image_rows(patches, 3 * width), *[width] * 3)
            if head_size:
                frequencies = Rope(100, head_size).frequencies()
                axes = (ROW, COLUMN) * (head_size // 4)
                turned = ops.rope(x, ops.rotation(x, frequencies, axes=axes), head_size)
                x = vision.attend(turned, keys, values, head_size, 0.25)
            x = vision.gelu(vision.merge(x, side, sums=sums), is_exact=True)
            return ops.matmul(x, self.floats(self.normal(33, x.width)))

        return Case(name, record(forward))

    def _case(self, name: str, forward: Callable[..., Tensor], *args: object, **more: Any) -> Case:
        def to_logits(tokens: Tensor) -> Tensor:
            self._tokens = tokens
            x = ops.output_rows(forward(*args))
            return ops.matmul(x, self.floats(np.eye(x.width, dtype=np.float32)))

        return Case(name, add_prefetches(record(to_logits)), **more)

    def _input(self, width: int) -> Tensor:
        return ops.embed(self._tokens, self.floats(self.normal(ROWS, width)))

    def _whole_input(self, width: int) -> Tensor:
        """An input of small integers, whose sums are exact, so that rounding cannot break a tie."""
        return ops.embed(self._tokens, self.floats(np.round(3 * self.normal(ROWS, width))))

    def _embedding(self, weights: Weights) -> Tensor:
        return ops.embed(self._tokens, weights(ROWS, _WIDTH))

    def _product(self, weights: Weights) -> Tensor:
        x = ops.embed(self._tokens, self.exact_in_8_bits(ROWS, 3 * _WIDTH))
        return ops.matmul(x, weights(33, x.width))

    def _experts(self, weights: Weights) -> Tensor:
        x = ops.embed(self._tokens, self.exact_in_8_bits(ROWS, _WIDTH))
        routes = ops.route(self._input(3), Routing(2), self.normal(3))
        stack = Stack(weights(3, _WIDTH, _WIDTH), range(_WIDTH))
        return ops.experts(x, routes, stack, stack, stack, "silu")

    def _gate(self, activation: Activation) -> Tensor:
        clamped = Gating(activation, gate_limit=0.5, limit=0.75, offset=1, sharpness=1.5)
        x, gate = ops.split(self._input(66), 11, 11)
        return ops.soft_cap(ops.gate(x, gate * 3, activation), 2.5) + ops.gate(x, gate, clamped)

    def _norm(self) -> Tensor:
        x = self._input(99)
        centred = ops.rms_norm(x, 11, 0.01, is_centred=True)
        weighted = ops.rms_norm(x, self.normal(33), 0.01)
        return weighted + ops.multiply_add(centred, *self.normal(2, 99))

    def _rope(self, pairs_neighbours: bool) -> Tensor:
        frequencies = Rope(1e4, 26).frequencies() * np.sign(self.normal(13))
        rotation = ops.rotation(self._tokens, frequencies, amplitude=1.5, stride=3)
        return ops.rope(self._input(68), rotation, 34, pairs_neighbours=pairs_neighbours, start=5)

    def _attention(self, window: int | None) -> Tensor:
        queries, keys, values = (self._input(34 * heads) for heads in (6, 2, 2))
        sinks = self.normal(6) if window else None
        return ops.attend(queries, keys, values, 34, 0.5, window, sinks)

    def _block_attention(self, block_size: int) -> Tensor:
        queries, keys, values = (self._input(34 * heads) for heads in (6, 2, 2))
        q, index_keys = (self._whole_input(n) for n in (3 * 5, 5))
        blocks = ops.select_blocks(q, ops.cache_latent(index_keys, stride=block_size), 11)
        return ops.attend(queries, keys, values, 34, 0.5, blocks=blocks)

    def _latent_attention(self, stride: int) -> Tensor:
        queries, recent, earlier = (self._input(35 * heads) for heads in (17, 1, 1))
        q, weights, keys = (self._whole_input(n) for n in (18 * 5, 18, 5))  # the indexer's
        return ops.attend_latent(
            queries,
            ops.cache_latent(recent, window=9),
            ops.cache_latent(earlier, stride=stride),
            value_size=3,
            scale=0.5,
            selection=ops.indexer_top_k(q, weights, ops.cache_latent(keys, stride=stride), 19),
            sinks=self.normal(17),
        )

    def _latent_block_attention(self) -> Tensor:
        queries, entries = self._input(35 * 17), ops.cache_latent(self._input(35))
        q, weights, keys = (self._whole_input(n) for n in (18 * 5, 18, 5))
        blocks = ops.indexer_top_k(q, weights, ops.cache_latent(keys, stride=3), 7)
        return ops.attend_latent(
            queries, entries, value_size=3, scale=0.5, selection=blocks, block_size=3
        )

    def _selection_among_candidates(self) -> Tensor:
        queries, entries = self._input(35 * 17), ops.cache_latent(self._input(35))
        first, second, weights, x = (self._whole_input(n) for n in (18 * 5, 18 * 5, 18, 5))
        keys = ops.cache_latent(x)
        candidates = ops.select_candidates(first, weights, keys, 5, block_size=3)
        selection = ops.indexer_top_k(second, weights, keys, 11, candidates)
        return ops.attend_latent(queries, entries, value_size=3, scale=0.5, selection=selection)

    def _compressor(self) -> Tensor:
        values, scores = (self._input(34) for _ in range(2))
        return ops.join(*(ops.compress_kv(values, scores, self.normal(3, 34), n) for n in (34, 17)))

    def _hyper_connections(self) -> Tensor:
        weights = ops.sinkhorn(self._input(3 * 3), iterations=4, epsilon=0.01)
        return ops.hyper_connection(self._input(3 * 19), weights, streams=3)

    def _gated_streams(self) -> Tensor:
        x, gates = self._input(3 * 19), self._input(3 * 19)
        normed = ops.norm_streams(x, self.normal(3, 19), 0.01)
        matches = ops.match_streams(normed, gates, 3, least=0.1)
        return ops.add_to_streams(x, ops.mix_streams(normed, gates, 3), matches)

    def _ngrams(self) -> Tensor:
        """Products that overflow, and shards of several types, which the heads straddle."""
        table = [self.weights(WEIGHT_TYPES[name], 150, 96) for name in ("IQ4_NL", "BF16")]
        table.append(self.affine(AFFINE_TYPES[4], 9, 96, group=32, scale_type=WEIGHT_TYPES["F16"]))
        multipliers = (2**62 + 5, 20109073645365, 3**39)
        by = NgramHash(multipliers, (0, 101, 204, 298), (101, 103, 97, 11), boundary=ROWS - 5)
        return ops.embed_ngrams(ops.hash_ngrams(self._tokens, table, by))

    def _mapped_ngrams(self) -> Tensor:
        """Two tables whose reads are under way together, and a padding that is a token too."""
        table = [self.weights(WEIGHT_TYPES["IQ4_NL"], 300, 32)]
        heads, token_map = ((0, 101, 204), (101, 103, 89)), np.arange(ROWS, dtype=np.int32) % 11
        hashes = (NgramHash((m, 7**19, 3**33, 5), *heads, 2, False, token_map) for m in (9, 5**23))
        hashed = [ops.hash_ngrams(self._tokens, table, by) for by in hashes]
        return ops.join(*map(ops.embed_ngrams, hashed))

    def _products_by_head(self, weights: Weights) -> Tensor:
        x = ops.embed(self._tokens, self.exact_in_8_bits(ROWS, 3 * 32))
        plain = ops.head_matmul(x, [weights(11, 32) for _ in range(3)])
        return ops.head_matmul(plain, [weights(11, 32) for _ in range(3)], is_transposed=True)

    def _causal_conv1d(self) -> Tensor:
        return ops.causal_conv1d(self._input(33), self.normal(33, 4), self.normal(33))

    def _linear_conv1d(self, heads: int) -> Tensor:
        offsets = self._input(heads * 4) if heads else None
        return ops.linear_conv1d(self._input(33), self.normal(33, 4), offsets)

    def _clipped_heads(self) -> Tensor:
        x = self._input(3 * 19)
        grown = ops.clip_norm(x, 19, 4, self.normal(x.width), growth=0.5, grows_after=9)
        return grown + ops.clip_norm(x, 19, 4)

    def _relative_attention(self, window: int | None, extent: int) -> Tensor:
        queries, keys, values = (self._input(34 * heads) for heads in (6, 2, 2))
        return ops.attend_relative(
            queries,
            keys,
            values,
            0.5,
            window,
            profiles=self.normal(5, extent),
            profile_weights=self._input(6 * 5),
            sinks=self._input(6) * 4,
        )

    def _residual_attention(self) -> Tensor:
        blocks, query = [self._input(35) * (i + 1) for i in range(5)], self.normal(35) * 0.25
        normed = ops.attend_residuals(blocks, query, 0.01, norms_values=True)
        return ops.attend_residuals([*blocks, normed], -query, 0.01, norms_values=False)

    def _token_shift(self) -> Tensor:
        return ops.token_shift(self._input(33))

    def _linear_attention(self, has_delta_rule: bool) -> Tensor:
        queries, keys, values, dt = (self._input(n) for n in (14, 14, 132, 4))
        if has_delta_rule:  # longer keys would make it diverge
            keys = ops.rms_norm(keys, np.full(7, elementary.inverse_root(7), np.float32), 1e-6)
        return ops.linear_attention(
            queries,
            keys,
            values,
            dt_scores=dt,
            beta_scores=self._input(4) if has_delta_rule else None,
            key_heads=[0, 1, 0, 1] if has_delta_rule else [0, 0, 1, 1],
            log_decays=-np.abs(self.normal(4)),
            dt_biases=self.normal(4),
        )

    def _kimi_delta_attention(self) -> Tensor:
        queries, keys, decays, values, beta = (self._input(n) for n in (38, 38, 38, 66, 2))
        keys, decays = (
            ops.rms_norm(keys, 19, 1e-6) * elementary.inverse_root(19),
            ops.sigmoid(decays) * -2,
        )
        return ops.kimi_delta_attention(queries, keys, values, log_decays=decays, beta_scores=beta)

    def _experts_with_biases(self) -> Tensor:
        """Transposed experts with interleaved gate and up rows, which are routed by groups."""

        def stack(inputs: int, outputs: int) -> Stack:
            matrices, biases = self.normal(6, inputs, outputs) / 6, self.normal(6, outputs)
            return Stack(self.floats(matrices), range(inputs), self.floats(biases), True)

        biases = self.normal(6) * 0.125
        routing = Routing(3, "sigmoid", choice_biases=biases, groups=3, kept_groups=2)
        routes = ops.route(self._input(6), routing, 2.5)
        return ops.experts(self._input(31), routes, None, stack(31, 70), stack(35, 31), "silu")

    def _routed_layers(self) -> Tensor:
        """Two layers, so that one prefetches for the other. Picking all experts avoids ties."""
        x = self._input(31)
        for _ in range(2):
            normed = ops.rms_norm(x, self.normal(31), 1e-6)
            routes = ops.route(ops.matmul(normed, self.floats(self.normal(5, 31) / 6)), Routing(5))
            gate, up, down = (self.floats(self.normal(5, 31, 31) / 6) for _ in range(3))
            stacks = (Stack(gate, range(31)), Stack(up, range(31)), Stack(down, range(31)))
            x = x + ops.experts(normed, routes, *stacks, "gelu")
        return x
