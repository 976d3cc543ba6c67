"""The choice of a device."""

import logging
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from ouzel.backends.core import GpuError
from ouzel.backends.device import Device, NoGpuError, device_named
from ouzel.errors import BudgetError, OuzelError
from ouzel.llm.config import GPUS, EngineConfig
from ouzel.options import spell

_Result = TypeVar("_Result")


def on_best_device(config: EngineConfig, work: Callable[[Device], _Result]) -> _Result:
    """Do the work on the device that was asked for. `auto` tries each GPU, and then the CPU."""
    is_auto, remedy = config.device == "auto", f"use {spell('device', 'cpu')}"
    reasons = []
    for name in (name for name in GPUS if is_auto or name == config.device):
        try:
            return work(device_named(name))
        except NoGpuError as error:
            if not is_auto:
                joint = ", or" if "; " in str(error) else ";"
                raise OuzelError(f"{error}{joint} {remedy}") from None
            reasons.append(str(error))
        except GpuError as error:
            if not is_auto:
                raise
            reasons.append(str(error).removesuffix(f"; {remedy}"))
        except BudgetError as error:
            if not is_auto or config.gpu_memory:
                raise
            reasons.append(f"with the GPU {error}")
    result = work(device_named("cpu"))
    if reasons:  # only now, so that a refusal is one line
        logging.getLogger("ouzel").info("computing on the CPU, as %s", ", and ".join(reasons))
    return result


def without_absent_gpu(config: EngineConfig) -> EngineConfig:
    """For several models, so that a reason which holds for all of them is told once."""

    def find(device: Device) -> str:
        device.require_present()
        return device.name

    return replace(config, device="cpu") if on_best_device(config, find) == "cpu" else config
