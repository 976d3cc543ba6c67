"""What a forward pass calls. Each function checks its weights' shapes and records one op."""

from ouzel.errors import ModelError
from ouzel.formats import Floats, StoredTensor, read_floats
from ouzel.graph import nodes
from ouzel.graph.tensor import Tensor
from ouzel.graph.weights import Stack, require_shape


def embed(tokens: Tensor, table: StoredTensor) -> Tensor:
    require_shape(table, None, None)
    return tokens.emit(nodes.Embed((), (tokens.like(table.shape[1]),), table))


def output_rows(x: Tensor) -> Tensor:
    return x.emit(nodes.OutputRows((x,), (Tensor(x.width, x.tape, is_output=True),)))


def rms_norm(x: Tensor, weight: StoredTensor, epsilon: float) -> Tensor:
    require_shape(weight, x.width)
    return x.emit(nodes.RmsNorm((x,), (x.like(),), read_floats(weight), epsilon))


def matmul(x: Tensor, matrix: StoredTensor, width: int | None = None) -> Tensor:
    """`width` is that of the result, where the config fixes it."""
    require_shape(matrix, width, x.width)
    return x.emit(nodes.Matmul((x,), (x.like(matrix.shape[0]),), (matrix,)))


def rotation(tokens: Tensor, frequencies: Floats) -> Tensor:
    return tokens.emit(nodes.Rotation((), (tokens.like(2 * len(frequencies)),), frequencies))


def rope(x: Tensor, rotation: Tensor, *, pairs_neighbours: bool) -> Tensor:
    assert x.width % rotation.width == 0
    return x.emit(nodes.Rope((x, rotation), (x.like(),), rotation.width, pairs_neighbours))


def attend(queries: Tensor, keys: Tensor, values: Tensor, head_size: int, scale: float) -> Tensor:
    """Consecutive query heads share a key head."""
    assert keys.width == values.width
    assert queries.width % keys.width == keys.width % head_size == 0
    assert head_size <= nodes.MAX_HEAD_SIZE
    op = nodes.Attend((queries, keys, values), (queries.like(),), head_size, scale)
    return queries.emit(op)


def route(scores: Tensor, top_k: int) -> tuple[Tensor, Tensor]:
    if top_k > scores.width:
        raise ModelError(f"the config picks {top_k} experts of {scores.width}; restore the config")
    ids, weights = scores.like(top_k), scores.like(top_k)
    scores.emit(nodes.Route((scores,), (ids, weights)))
    return ids, weights


def experts(
    x: Tensor, routes: tuple[Tensor, Tensor], count: int, gate: Stack, up: Stack, down: Stack
) -> Tensor:
    hidden = gate.shape[1]
    require_shape(gate, count, hidden, x.width)
    require_shape(up, count, hidden, x.width)
    require_shape(down, count, x.width, hidden)
    return x.emit(nodes.Experts((x, *routes), (x.like(),), gate, up, down))
