"""The choice between the CPU and a GPU, and the GPU's budget."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ouzel.backends.core import GpuError
from ouzel.backends.cuda import CudaBackend, Gpu, NoGpuError, find_gpu, require_driver
from ouzel.errors import BudgetError, OuzelError
from ouzel.llm.config import EngineConfig
from ouzel.memory import SMALLEST_CONTEXT, GpuPlan, Plan, make_gpu_plan, needs_on_gpu
from ouzel.sizes import format_size

__all__ = [
    "Gpu", "NoGpuError", "find_gpu", "on_best_device", "plan_with_gpu",
    "without_absent_gpu",
]  # fmt: skip

_SAFE_SHARE = 0.9  # of the GPU's free memory, when no budget is given

_Result = TypeVar("_Result")

_log = logging.getLogger("ouzel")


def on_best_device(config: EngineConfig, work: Callable[[bool], _Result]) -> _Result:
    """`work` is told whether to use the GPU. With `auto` it may be tried once on each device."""
    if config.device == "cpu":
        return work(False)
    try:
        return work(True)
    except NoGpuError as error:
        if config.device == "cuda":
            joint = ", or" if "; " in str(error) else ";"
            raise OuzelError(f"{error}{joint} use --device cpu") from None
        reason = str(error)
    except GpuError as error:
        if config.device == "cuda":
            raise
        reason = str(error).removesuffix("; use --device cpu")
    except BudgetError as error:
        if config.device == "cuda" or config.gpu_memory:
            raise
        reason = f"with the GPU {error}"
    result = work(False)
    _log.info("computing on the CPU, as %s", reason)  # only now, so that a refusal is one line
    return result


def without_absent_gpu(config: EngineConfig) -> EngineConfig:
    """For several models, so that a reason which holds for all of them is told once."""
    has_gpu = on_best_device(config, lambda uses_gpu: uses_gpu and bool(require_driver()))
    return config if has_gpu else replace(config, device="cpu")


def plan_with_gpu(ram: Plan, backend: CudaBackend, config: EngineConfig, longest: int) -> GpuPlan:
    gpu = backend.gpu
    held_bytes, free_bytes = gpu.held_bytes(), gpu.free_bytes
    most_bytes = held_bytes + free_bytes
    budget_bytes = config.gpu_memory or held_bytes + int(free_bytes * _SAFE_SHARE)
    scarcity = f"the {gpu.name} has only {format_size(most_bytes)} free"
    fixed_bytes = backend.gpu_bytes(ram.budget_bytes)
    needs = needs_on_gpu(ram.needs.inventory, backend.activation_bytes, fixed_bytes)
    try:
        plan = make_gpu_plan(ram, needs, budget_bytes, config.context, longest)
    except BudgetError as error:
        if (nbytes := error.smallest_bytes) > most_bytes:
            remedy = "lower --context, " if config.context else ""
            raise BudgetError(
                f"{scarcity}, and this model needs {format_size(nbytes)} there; "
                f"{remedy}close other programs that use it, or use --device cpu",
                nbytes,
            ) from None
        if config.gpu_memory:
            raise
        raise BudgetError(f"{scarcity}, so {error}", nbytes) from None
    if budget_bytes > most_bytes:
        raise BudgetError(
            f"{scarcity}, and --gpu-memory is {format_size(budget_bytes)}; lower it",
            needs.smallest_budget(config.context or min(SMALLEST_CONTEXT, longest)),
        )
    return replace(plan, most_gpu_bytes=most_bytes)
