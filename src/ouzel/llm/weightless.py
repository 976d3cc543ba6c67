"""Reads all of a model but its weights, in the order that keeps the peak of memory low."""

import logging
from collections.abc import Callable
from contextlib import suppress
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Self

from ouzel.backends.base import DeviceBackend
from ouzel.backends.device import Device, HostResources
from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.errors import OuzelError
from ouzel.formats import Checkpoint, LocalFile, Mirror, Source
from ouzel.graph import nodes
from ouzel.hub import cached_heads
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
from ouzel.models import Recorded, check_config, family_of, record_model
from ouzel.models.mtp_file import find_assistant, may_have_head, with_mtp_file
from ouzel.models.text_model import is_assistant
from ouzel.models.towers.finding import TowerFinder
from ouzel.tracing import RECORDER_BYTES, Recorder

HEAP_BYTES = 10 << 20  # set aside for templates and tokenizing; more has to be borrowed

_DRIFT_BYTES = 8 << 20  # by which another process may be larger when it looks for a device

# What the process comes to hold after it has been measured.
_RUNNING_BYTES = 14 << 20  # code that has not run yet, and buffered reads in the page cache
_THREAD_BYTES = 256 << 10  # of stack
_EXPERT_BYTES = 512  # of bookkeeping
_MIRROR_BYTES = 22 << 20  # a mirror's reading threads: their stacks, buffers and any page cache
_DISK_CACHE_BYTES = 8 << 20  # the names of a prompt's files, and the page cache that they use
_FILE_BYTES_A_BYTE = 8 * 4096  # a bit records that a block of a mirror has been compared


def host_resources(config: EngineConfig) -> HostResources:
    mirrors = list(map(Mirror, config.mirror))
    threads, is_named = choose_threads(config.threads), config.device != "auto"
    return HostResources(threads, mirrors, config.memory, is_named, config.context)


class WeightlessModel:
    """A model that is ready for a budget. `needs` is what it asks of memory in this process."""

    def __init__(
        self,
        open_headers: Callable[[], Checkpoint],
        config: EngineConfig,
        device: Device,
        callers_peak: int,
        recorder: Recorder | None = None,
    ) -> None:
        """`callers_peak` is the process's peak before any device was tried, which is not ours."""
        share_one_heap()
        device.require_present(host := host_resources(config))
        checkpoint = open_headers()
        self.device, self.companions = device, _companions(checkpoint)
        recorded, self.files = _record(checkpoint, has_head=config.speculate == "head")
        self._open_headers, self._config = open_headers, config
        # A GPU that helps the CPU would be opened twice, and its memory never comes back.
        is_open = config.speculate == "auto" and not config.trace and not device.is_helper
        self._may_add_head = is_open and may_have_head(checkpoint, cached_heads)
        self.program = program = recorded.program
        self.longest_context = recorded.longest_context
        self.wanted_context = config.context or recorded.longest_context
        device.require_supported(program)
        row_bytes = recorder.follow(program) if recorder else 0
        inventory = take_inventory(program, float32_kv=config.kv_type == "float32")
        device.require_worthwhile(inventory, host)
        spare_bytes = device.least_spare_bytes(inventory, host)
        # The smallest budget in which the device is taken, whatever the model needs.
        self.least_device_budget = (
            (resident_bytes() + spare_bytes + _DRIFT_BYTES) >> 20 << 20 if spare_bytes else 0
        )
        self.tokenizer = load_tokenizer(checkpoint, config.chat_format, config.chat_template)
        self.template = template = load_template(checkpoint, self.tokenizer, config.chat_template)
        self.defaults = SamplingDefaults(checkpoint, self.tokenizer, template.source)
        with suppress(OuzelError):  # compile it now, so that it is measured; raw prompts need none
            greeting = [{"role": "user", "content": "Hello"}]
            self.tokenizer.encode(template.escape(template.render(greeting)))

        self.text_width = width = program.all(nodes.Embed)[0].outputs[0].width
        self.towers = TowerFinder(checkpoint, width, self.tokenizer.added_ids)
        # A folder's config.json, which is in none of `files`.
        self.metadata = {} if checkpoint.format == "gguf" else checkpoint.metadata
        del checkpoint  # its metadata has a score and a type for every token
        release_free_memory()
        # Only now, so that a driver's memory does not add to the tokenizer's peak.
        self.backend = device.make_backend(program, inventory, host)
        later_bytes = _later_bytes(config, inventory, self.files, self.backend)
        release_free_memory()
        peak = peak_resident_bytes()
        held_bytes = config.fixed_bytes - later_bytes if config.fixed_bytes else resident_bytes()
        if (headroom := config.headroom_bytes) is None:
            headroom = headroom_bytes(held_bytes, program.vocabulary, inventory)
        needs = Needs(
            inventory,
            self.backend.activation_bytes,
            program.vocabulary,
            fixed_bytes=held_bytes + later_bytes,
            headroom_bytes=headroom,
            loading_bytes=peak if peak > callers_peak else 0,
            fixed_share=config.heap_share + config.caller_share,
            row_bytes=row_bytes,
        )
        self.needs = device.ram_needs(needs)

    @cached_property
    def with_head(self) -> Self | None:
        """The same model with its draft head, if `auto` may take one and it can run."""
        if not self._may_add_head:
            return None
        config, device, other, held_bytes = self._config, self.device, copy(self), resident_bytes()
        try:
            recorded, other.files = _record(self._open_headers(), has_head=True, warns=False)
            other.program = program = recorded.program
            device.require_supported(program)
            inventory = take_inventory(program, float32_kv=config.kv_type == "float32")
            other.backend = device.make_backend(program, inventory, host_resources(config))
        except (OuzelError, OSError) as error:
            log_lost_head(error)
            return None
        activation_bytes = other.backend.activation_bytes
        needs = replace(self.needs, inventory=inventory, activation_bytes=activation_bytes)
        other.needs = device.ram_needs(needs)
        later_bytes, plain_later_bytes = (
            _later_bytes(config, one.needs.inventory, one.files, one.backend)
            for one in (other, self)
        )
        other.count_growth(held_bytes - (later_bytes - plain_later_bytes))
        return other

    def drop_head(self, held_bytes: int) -> bool:
        """Say whether a head was tried, and count what that added to `held_bytes`."""
        was_tried = self._may_add_head and "with_head" in vars(self)
        self.with_head = None
        if was_tried:
            self.count_growth(held_bytes)
        return was_tried

    def count_growth(self, held_bytes: int) -> None:
        """What the process has gained comes out of the headroom, so that its context stays."""
        if self._config.fixed_bytes:  # which an earlier load has counted it in
            return
        release_free_memory()
        needs, more = self.needs, max(0, resident_bytes() - held_bytes)
        headroom = max(0, needs.headroom_bytes - more)
        self.needs = replace(needs, fixed_bytes=needs.fixed_bytes + more, headroom_bytes=headroom)

    def on_its_device(self, ram: Plan, config: EngineConfig) -> Plan:
        """Extend a plan for RAM with that for the device's own memory."""
        longest = self.longest_context
        return self.device.plan(ram, self.backend, config.gpu_memory, config.context, longest)


def log_lost_head(error: Exception) -> None:
    logging.getLogger("ouzel").info("drafts come from n-grams alone, as %s", error)


def _record(
    checkpoint: Checkpoint, *, has_head: bool, warns: bool = True
) -> tuple[Recorded, set[Source]]:
    """The program, and the files of its tensors. A draft head may lie in files of its own."""
    downloaded = cached_heads(family_of(checkpoint)) if has_head else []
    if has_head and family_of(checkpoint) == "gemma4" and not is_assistant(checkpoint):
        check_config(checkpoint)  # so that nobody fetches an assistant in vain
        assistant = find_assistant(checkpoint, downloaded)
        recorded = record_model(checkpoint, assistant=assistant, warns=warns)
        tensors = [*checkpoint.tensors.values(), *assistant.tensors.values()]
    else:
        checkpoint = with_mtp_file(checkpoint, downloaded) if has_head else checkpoint
        recorded = record_model(checkpoint, uses_mtp=has_head, warns=warns)
        tensors = list(checkpoint.tensors.values())
    return recorded, {part.source for tensor in tensors for part in (tensor, *tensor.planes)}


def _companions(checkpoint: Checkpoint) -> list[LocalFile]:
    """The local files that may hold no tensor. The first part of a split GGUF is often one."""
    paths = (Path(checkpoint.name), Path(checkpoint.name, "config.json"))
    local = [file for file in checkpoint.companions.values() if isinstance(file, LocalFile)]
    return local + [LocalFile(path) for path in paths if path.is_file()]


def _later_bytes(
    config: EngineConfig, inventory: Inventory, files: set[Source], backend: DeviceBackend
) -> int:
    """Memory that the process does not hold yet, but will while it runs."""
    mirror_bytes = _MIRROR_BYTES + sum(file.size for file in files) // _FILE_BYTES_A_BYTE
    return (
        _RUNNING_BYTES
        + HEAP_BYTES
        + config.caller_bytes
        + backend.ram_bytes
        + choose_threads(config.threads) * _THREAD_BYTES
        + sum(inventory.expert_counts.values()) * _EXPERT_BYTES
        + len(config.mirror) * mirror_bytes
        + (_DISK_CACHE_BYTES + backend.page_copy_bytes if config.prompt_cache else 0)
        + (RECORDER_BYTES if config.trace else 0)
    )
