"""Reads all of a model but its weights, in the order that keeps the peak of memory low."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ouzel.backends.base import DeviceBackend
from ouzel.backends.device import Device, HostResources
from ouzel.chat.format import ChatTokenizer
from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.chat.template import ChatTemplate
from ouzel.errors import OuzelError
from ouzel.formats import Checkpoint, LocalFile, Mirror, Source
from ouzel.graph import Program
from ouzel.llm.config import EngineConfig
from ouzel.llm.defaults import SamplingDefaults
from ouzel.memory import Inventory, Needs, Plan, take_inventory
from ouzel.memory.headroom import headroom_bytes
from ouzel.memory.limits import choose_threads
from ouzel.memory.process import (
    peak_resident_bytes,
    release_free_memory,
    resident_bytes,
    share_one_heap,
)
from ouzel.models import record_model
from ouzel.tracing import RECORDER_BYTES, Recorder

HEAP_BYTES = 10 << 20  # that the plan sets aside for work on text; more has to be borrowed

# What the process comes to hold after it has been measured.
_RUNNING_BYTES = 14 << 20  # code that has not run yet, and buffered reads in the page cache
_THREAD_BYTES = 256 << 10  # of stack
_EXPERT_BYTES = 512  # of bookkeeping
_MIRROR_BYTES = 22 << 20  # its readers: their stacks, their buffers and any page cache
_STORE_BYTES = 8 << 20  # the names of a prompt's pages, and the page cache that they pass through
_FILE_BYTES_A_BYTE = 8 * 4096  # a bit records that a block of a mirror has been compared


@dataclass(frozen=True, kw_only=True)
class WeightlessModel:
    """A model that is ready for a budget, with what it asks of memory in this process."""

    program: Program
    longest_context: int
    device: Device
    backend: DeviceBackend
    tokenizer: ChatTokenizer
    template: ChatTemplate
    defaults: SamplingDefaults
    files: set[Source]  # that hold tensors
    companions: list[LocalFile]
    metadata: Mapping[str, Any]  # config.json, which is in none of the `files`
    needs: Needs

    def on_its_device(self, ram: Plan, config: EngineConfig) -> Plan:
        """The plan for RAM, and with it that for the device's own memory."""
        longest = self.longest_context
        return self.device.plan(ram, self.backend, config.gpu_memory, config.context, longest)


def host_resources(config: EngineConfig) -> HostResources:
    mirrors = list(map(Mirror, config.mirror))
    return HostResources(choose_threads(config.threads), config.kernels, mirrors)


def read_model(
    open_headers: Callable[[], Checkpoint],
    config: EngineConfig,
    device: Device,
    callers_peak: int,
    recorder: Recorder | None = None,
) -> WeightlessModel:
    """`callers_peak` is the process's peak before any device was tried, which is not ours."""
    share_one_heap()
    device.require_present()
    checkpoint = open_headers()
    companions = _companions(checkpoint)
    recorded = record_model(checkpoint, uses_mtp=config.speculate == "head")
    program = recorded.program
    device.require_supported(program)
    row_bytes = recorder.follow(program) if recorder else 0
    inventory = take_inventory(program, float32_kv=config.kv_type == "float32")
    tokenizer = load_tokenizer(checkpoint, config.chat_format, config.chat_template)
    template = load_template(checkpoint, tokenizer, config.chat_template)
    defaults = SamplingDefaults(checkpoint, tokenizer, template.source)
    with suppress(OuzelError):  # compile it now, so that it is measured; raw prompts need none
        tokenizer.encode(template.escape(template.render([{"role": "user", "content": "Hello"}])))

    files = {
        part.source for whole in checkpoint.tensors.values() for part in (whole, *whole.planes)
    }
    metadata = {} if checkpoint.format == "gguf" else checkpoint.metadata
    del checkpoint  # its metadata has a score and a type for every token
    release_free_memory()
    # Only now, so that a driver's memory does not add to the tokenizer's peak.
    backend = device.make_backend(program, inventory, host_resources(config))
    later_bytes = _later_bytes(config, inventory, files, backend)
    release_free_memory()
    peak = peak_resident_bytes()
    held_bytes = config.fixed_bytes - later_bytes if config.fixed_bytes else resident_bytes()
    if (headroom := config.headroom_bytes) is None:
        headroom = headroom_bytes(held_bytes, program.vocabulary, inventory)
    needs = Needs(
        inventory,
        backend.activation_bytes,
        program.vocabulary,
        fixed_bytes=held_bytes + later_bytes,
        headroom_bytes=headroom,
        loading_bytes=peak if peak > callers_peak else 0,
        fixed_share=config.heap_share + config.caller_share,
        row_bytes=row_bytes,
    )
    return WeightlessModel(
        program=program,
        longest_context=recorded.longest_context,
        device=device,
        backend=backend,
        tokenizer=tokenizer,
        template=template,
        defaults=defaults,
        files=files,
        companions=companions,
        metadata=metadata,
        needs=device.ram_needs(needs),
    )


def _companions(checkpoint: Checkpoint) -> list[LocalFile]:
    """The local files that may hold no tensor. The first part of a split GGUF is often one."""
    paths = (Path(checkpoint.name), Path(checkpoint.name, "config.json"))
    local = [file for file in checkpoint.companions.values() if isinstance(file, LocalFile)]
    return local + [LocalFile(path) for path in paths if path.is_file()]


def _later_bytes(
    config: EngineConfig, inventory: Inventory, files: set[Source], backend: DeviceBackend
) -> int:
    mirror_bytes = _MIRROR_BYTES + sum(file.size for file in files) // _FILE_BYTES_A_BYTE
    return (
        _RUNNING_BYTES
        + HEAP_BYTES
        + config.caller_bytes
        + backend.ram_bytes
        + choose_threads(config.threads) * _THREAD_BYTES
        + sum(inventory.expert_counts.values()) * _EXPERT_BYTES
        + len(config.mirror) * mirror_bytes
        + (_STORE_BYTES + backend.page_copy_bytes if config.prompt_cache else 0)
        + (RECORDER_BYTES if config.trace else 0)
    )
