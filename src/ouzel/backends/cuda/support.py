"""Which programs have kernels."""

from ouzel.backends.cuda.device import NoGpuError
from ouzel.graph import Op, Program, nodes

_MOST_HEAD_SIZE = 512
_MOST_KEY_SIZE = 256
_MISSING = {
    nodes.AttendLatent: "latent attention",
    nodes.CacheLatent: "latent attention",
    nodes.IndexerTopK: "sparse attention",
    nodes.CompressKv: "compressed attention",
    nodes.HeadMatmul: "a matrix for each head",
    nodes.Join: "heads in two parts",
    nodes.HyperConnection: "several residual streams",
    nodes.Sinkhorn: "several residual streams",
}


def require_supported(program: Program) -> None:
    if program.all(nodes.TokenShift):
        raise NoGpuError("the GPU back end cannot run a multi-token head")
    if lacking := dict.fromkeys(filter(None, map(_lacking, program.ops))):
        raise NoGpuError(f"the GPU back end lacks what this model has: {', '.join(lacking)}")


def _lacking(op: Op) -> str | None:
    match op:
        case nodes.Attend() if op.head_size > _MOST_HEAD_SIZE:
            return f"attention heads of over {_MOST_HEAD_SIZE} values"
        case nodes.LinearAttention() if op.key_size > _MOST_KEY_SIZE:
            return f"recurrent keys of over {_MOST_KEY_SIZE} values"
        case nodes.Route() if op.routing.table is not None:
            return "routing by token"
    return _MISSING.get(type(op))
