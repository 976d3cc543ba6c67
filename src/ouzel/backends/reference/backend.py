"""Runs a program op by op, and keeps each sequence's KV cache and recurrent state."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np

from ouzel.backends.base import NO_PAGE, Counters, ExpertMap, Picks, Progress, Span
from ouzel.backends.reference import attention, experts, recurrence, rows, vision
from ouzel.backends.reference.rows import Array
from ouzel.formats import read_floats
from ouzel.graph import Floats, Op, Program, Tensor, nodes
from ouzel.graph import vision as vision_nodes
from ouzel.memory import PAGE_POSITIONS, Inventory, Layout, PageKind
from ouzel.memory.inventory import stored_layers

_Page = dict[tuple[int, int], Array]  # keyed by (an op's offset in the page, position)


class ReferenceBackend:
    name = "reference"
    helper = None

    def __init__(self, program: Program, inventory: Inventory) -> None:
        self._program = program
        self._offsets = inventory.page_offsets
        self._kv_type = np.float32 if inventory.float32_kv else np.float16
        self._pages: dict[tuple[PageKind, int], _Page] = {}

    def run(
        self, spans: Sequence[Span], logits: Floats, progress: Progress, picks: Picks | None = None
    ) -> None:
        results, end = [], 0
        for span in spans:
            values, end = self._run_span(self._program, span), end + len(span.tokens)
            results.append(values[self._program.logits])
            if picks is not None:
                layers = [op for op in self._program.ops if isinstance(op, nodes.Experts)]
                for layer, op in enumerate(layers):
                    ids, weights = (values[tensor] for tensor in op.inputs[1:])
                    seen = picks[end - len(ids) : end, layer, : ids.shape[1]]
                    seen["expert"], seen["weight"], seen["is_hit"] = ids, weights, True
        logits[:] = np.concatenate(results)

    def draft(self, spans: Sequence[Span], logits: Floats, progress: Progress) -> None:
        head = self._program.draft
        assert head is not None
        logits[:] = np.concatenate([self._run_span(head, span)[head.logits] for span in spans])

    def _run_span(self, program: Program, span: Span) -> dict[Tensor, Array]:
        values: dict[Tensor, Array] = {}
        for op in program.ops:
            if isinstance(op, nodes.Prefetch):
                continue
            results = self._compute(op, span, *(values[tensor] for tensor in op.inputs))
            values.update(zip(op.outputs, results, strict=True))
        return values

    def _compute(self, op: Op, span: Span, *inputs: Array) -> Sequence[Array]:
        match op, inputs:
            case nodes.Embed(), ():
                x = np.stack([read_floats(op.table.at(token)) for token in span.tokens])
                return [vision.with_image_rows(x, span)]
            case vision_nodes.ImageRows(), ():
                x = np.zeros((len(span.tokens), op.outputs[0].width), np.float32)
                return [vision.with_image_rows(x, span)]
            case vision_nodes.AttendPatches(), _:
                return [vision.attend(op, *inputs)]
            case vision_nodes.MergePatches(), (x,):
                return [vision.merge(op, x, span.images[0])]
            case vision_nodes.ExactGelu(), (x,):
                return [vision.exact_gelu(x)]
            case nodes.EmbedNgrams(), (ids,):
                return [rows.embed_ngrams(op, ids)]
            case nodes.OutputRows(), (x,):
                return [x[len(x) - span.outputs :]]
            case nodes.Scale(), (x,):
                return [x * op.factor]
            case nodes.Add(), (a, b):
                return [a + b]
            case nodes.MultiplyAdd(), (x,):
                x = x if op.factors is None else x * op.factors
                return [x if op.offsets is None else x + op.offsets]
            case nodes.Gate(), (x, gate):
                return [rows.gate(x, gate, op.gating)]
            case nodes.SoftCap(), (x,):
                return [rows.soft_cap(x, op.cap)]
            case nodes.Split(), (x,):
                return rows.split(op, x)
            case nodes.Join(), _:
                return [rows.flat(np.dstack([rows.by_heads(x, op.heads) for x in inputs]))]
            case nodes.HyperConnection(), (x, weights):
                return [rows.hyper_connection(op, x, weights)]
            case nodes.MixStreams(), (x, gates):
                return [rows.mix_streams(op, x, gates)]
            case nodes.AddToStreams(), (x, added, weights):
                return [x + rows.flat(weights[..., None] * added[:, None])]
            case nodes.MatchStreams(), (x, keys):
                return [rows.match_streams(op, x, keys)]
            case nodes.Sinkhorn(), (x,):
                return [rows.sinkhorn(op, x)]
            case nodes.RmsNorm(), (x,):
                return [rows.rms_norm(op, x)]
            case nodes.ClipNorm(), (x,):
                return [rows.clip_norm(op, x, span.position)]
            case nodes.AttendResiduals(), _:
                return [rows.attend_residuals(op, np.stack(inputs))]
            case nodes.HeadMatmul(), (x,):
                return [rows.head_matmul(op, x)]
            case nodes.Matmul(), (x,):
                return [x @ read_floats(matrix).T for matrix in op.matrices]
            case nodes.Rotation(), ():
                along = vision.coordinates(span.images, span.position + len(span.tokens))
                return [rows.rotation(op, np.arange(span.position, len(along)), along)]
            case nodes.Rope(), (x, rotation):
                return [rows.rope(op, x, rotation)]
            case nodes.Route(), (scores,):
                return experts.route(op, scores, span.tokens)
            case nodes.Experts(), (x, ids, weights):
                return [experts.experts(op, x, ids, weights)]
        return [self._compute_with_state(op, span, *inputs)]

    def _compute_with_state(self, op: Op, span: Span, *inputs: Array) -> Array:
        match op, inputs:
            case nodes.CausalConv1d(), _:
                return self._recur(op, span, recurrence.causal_conv1d, *inputs)
            case nodes.HashNgrams(), ():
                return self._recur(op, span, recurrence.hash_ngrams, np.array(span.tokens))
            case nodes.TokenShift(), _:
                return self._recur(op, span, recurrence.token_shift, *inputs)
            case nodes.CompressKv(), _:
                return self._recur(op, span, recurrence.compress_kv, *inputs)
            case nodes.LinearAttention(), _:
                return self._recur(op, span, recurrence.linear_attention, *inputs)
            case nodes.AttendRelative() as op, (queries, keys, values, weights, sinks):
                visible = self._visible(op, span, self._cache(op, span, np.hstack([keys, values])))
                return attention.attend_relative(op, queries, visible, weights, sinks)
            case nodes.AttendShared() as op, (queries,):
                own = self._page(op, span, span.position)[self._offsets[op], span.position]
                return attention.attend(op, queries, self._visible(op, span, own[None]))
            case nodes.Attend() as op, (queries, keys, values, *selection):
                visible = self._visible(op, span, self._cache(op, span, np.hstack([keys, values])))
                if isinstance(op, nodes.AttendBlocks):
                    visible = attention.within_blocks(op, visible, *selection)
                return attention.attend(op, queries, visible)
            case nodes.CacheLatent() as op, (x,):
                return self._cache(op, span, x)
            case nodes.IndexerTopK(), (queries, *given, keys):
                visible = self._visible(op.keys, span, keys)
                weights, *blocks = given or [np.ones_like(queries[:, :: keys.shape[1]])]
                return attention.indexer_top_k(op, queries, weights, visible, *blocks)
            case nodes.AttendLatent(), (queries, *rest):
                sources = [self._visible(source, span, rest.pop(0)) for source in op.sources]
                return attention.attend_latent(op, queries, sources, *rest)
        raise AssertionError(f"{op} has no definition")

    def _page(self, op: nodes.Paged, span: Span, position: int) -> _Page:
        page = (span.window_pages if op.window else span.pages)[position // PAGE_POSITIONS]
        kind = PageKind.WINDOW if op.window else PageKind.FULL
        return {} if page == NO_PAGE else self._pages[kind, page]

    def _cache(self, op: nodes.Paged, span: Span, x: Array) -> Array:
        """Write rows to the KV cache, and return them rounded as it holds them."""
        x = x.astype(self._kv_type).astype(np.float32)
        for position, entry in enumerate(x, span.position):
            self._page(op, span, position)[self._offsets[op], position] = entry
        return x

    def _visible(self, op: nodes.Paged, span: Span, new: Array) -> attention.Visible:
        end = span.position + len(new)
        window, stride = op.window or end, op.stride if isinstance(op, nodes.CacheLatent) else 1
        positions = np.arange(max(0, span.position + 1 - window), end)
        offset = self._offsets[op]
        old = [self._page(op, span, p)[offset, p] for p in positions[: -len(new)].tolist()]
        is_kept = (positions + 1) % stride == 0
        ages = np.arange(span.position, end)[:, None] - positions[is_kept]
        is_seen = (ages >= 0) | (bool(op.window) & vision.sees_ahead(span, positions[is_kept]))
        return attention.Visible(np.vstack([*old, new])[is_kept], is_seen & (ages < window))

    def _recur(
        self, op: Op, span: Span, advance: Callable[..., tuple[Array, Array]], *inputs: Array
    ) -> Array:
        """Run a recurrent op from one saved state to the next. `advance` is its definition."""
        results, key = [], (self._offsets[op], 0)
        for (start, before), (end, after) in pairwise(span.recurrent_pages):
            state = self._pages[PageKind.RECURRENT, before][key] if start else None
            run = [x[start - span.position : end - span.position] for x in inputs]
            result, state = advance(op, state, *run)
            self._pages[PageKind.RECURRENT, after][key] = state
            results.append(result)
        return np.concatenate(results)

    def commit_page(self, kind: PageKind, page: int) -> None:
        self._pages[kind, page] = {}

    def decommit_page(self, kind: PageKind, page: int) -> None:
        del self._pages[kind, page]

    # Weights are read whenever an op needs them, so there are no pools to manage or count.

    def activation_bytes(self, rows: int, output_rows: int) -> int:
        return 0

    def counters(self) -> Counters:
        return Counters()

    def open(self, limit_bytes: int) -> None: ...
    def arrange(self, layout: Layout) -> None: ...
    def preload(self, *, experts: bool, progress: Progress) -> None: ...

    def preload_in_background(self, progress: Progress) -> None: ...
    def expert_map(self) -> ExpertMap:
        counts = [op.count for op in stored_layers(self._program)]
        none = np.zeros(sum(counts), np.uint32)
        return ExpertMap(counts, none > 0, none, none)

    def close(self) -> None: ...
    def disown(self) -> None: ...
