"""The models that are served, of which one at a time is in memory."""

import gc
import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ouzel.errors import ModelError, OuzelError, RequestError
from ouzel.formats.source import Version
from ouzel.hub import locate
from ouzel.hub.naming import public_name
from ouzel.llm import loading
from ouzel.llm.config import EngineConfig
from ouzel.llm.model import Model
from ouzel.memory.process import release_free_memory, resident_bytes
from ouzel.sizes import format_size

Finder = Callable[[str], Path]

_log = logging.getLogger("ouzel")


class ModelManager:
    def __init__(
        self,
        models: Sequence[str],
        config: EngineConfig,
        find: Finder = locate,
        *,
        are_found: bool = False,
        check: Callable[[Model], None] = lambda _: None,
    ) -> None:
        """Every model is checked now, so that none is refused later. A lone one stays loaded.

        If the models `are_found`, and not named by the user, one that is refused is left out.
        `check` may refuse a model for reasons of the caller's.
        """
        if config.mirror and len(models) > 1:
            raise RequestError("a mirror is the copy of one model; serve that one alone")
        if config.trace and len(models) > 1:
            raise RequestError("a trace holds the routes of one model; serve that one alone")
        loading.check_early(config)
        self._recorder = loading.make_recorder(config)  # one trace goes on across loads
        self._folder = loading.open_cache_folder(config)  # once: a later fault must stop no load
        self._paths = _named_paths(models, find)
        self._are_found, self._callers_check = are_found, check
        self.contexts: dict[str, int] = {}  # of each model, in tokens
        self.has_optional_bytes = True  # whether every model's budget could spare them
        self.has_sight = False  # whether any model is of a family that reads images
        self._configs: dict[str, EngineConfig] = {}  # which repeat each model's plan
        self.budget_bytes = 0
        self.loaded: str | None = None  # the name of `model`
        self.model: Model | None = None
        self._planned: dict[str, set[Version]] = {}  # the files that each model's plan is for
        self._has_lost_helper = False  # a GPU that helped the CPU has failed
        config = loading.without_absent_gpu(config)
        self._wanted_device, self._optional_bytes = config.device, config.optional_bytes
        self._first_resident_bytes = resident_bytes()
        for name in list(self._paths):
            self._check(name, config)
            config = replace(config, memory=self.budget_bytes or config.memory)
        # A GPU's driver keeps some RAM for good, so models planned before it are planned again.
        devices = [own.device for own in self._configs.values()]
        last_driver = max(map(devices.index, set(devices) - {"cpu"}), default=0)
        for name, device in zip(list(self._paths)[:last_driver], devices, strict=False):
            self._check(name, replace(config, device=device, may_drop_helper=True))
        self._first_configs = dict(self._configs)
        self.names = list(self._paths)

    @property
    def gpu_budget_bytes(self) -> int | None:
        """The GPU budget of the loaded model, if it has one."""
        return model.gpu_budget_bytes if (model := self.model) else None

    @property
    def is_helped(self) -> bool:
        """Whether a GPU helps the CPU with the loaded model."""
        helper = model.engine.helper if (model := self.model) else None
        return bool(helper and not helper.is_left_out)

    @property
    def is_stale(self) -> bool:
        """Whether the model in memory has been overwritten or replaced. A deleted one can go on."""
        name, model = self.loaded, self.model
        return bool(name and model and model.engine.is_stale and self._paths[name].exists())

    def load(self, name: str) -> None:
        if self.loaded and self.is_stale:
            del self._planned[self.loaded]
        self.unload()
        _log.info("loading %s", name)
        if self._planned.get(name) == _versions(self._paths[name]):
            self.model = self._open(name, self._configs[name], preloads=True)
            self.loaded = name
            return
        try:
            self._plan_again(name)
        except OuzelError as error:
            cause = f"{name} has changed on disk, and is half written or cannot be served"
            raise ModelError(f"{cause}: {error}") from None

    def unload(self) -> None:
        if self.model:
            self.loaded = None
            helper = self.model.engine.helper
            self._has_lost_helper |= bool(helper and helper.is_left_out)
            self.model.close()
            self.model = None
            gc.collect()  # a compiled template has cycles
            release_free_memory()

    def _open(self, name: str, config: EngineConfig, preloads: bool) -> Model:
        path = self._paths[name]
        # A GPU that has failed may do so again, and one that has hung keeps its staging memory.
        if self._has_lost_helper and loading.gives_cpu_bits(config.device):
            config = replace(config, device="cpu")
        return loading.load_model(path, config, self._recorder, self._folder, preloads=preloads)

    def _check(self, name: str, config: EngineConfig) -> None:
        is_alone = len(self._paths) == 1 and not self._are_found
        try:
            self.has_optional_bytes &= self._plan(name, config, is_alone).has_optional_bytes
        except OuzelError as error:
            error.args = error.args if is_alone else (f"{name}: {error}",)
            if not self._are_found or len(self._paths) == 1:
                raise
            _log.warning("leaving out %s", error)
            del self._paths[name]
        if not is_alone:
            self.unload()

    def _plan(self, name: str, config: EngineConfig, preloads: bool) -> Model:
        """Loads the model, and settles the device and the budgets of later loads of these files."""
        versions = _versions(self._paths[name])
        self.model = self._open(name, config, preloads)
        try:
            self._callers_check(self.model)
        except OuzelError:
            self.unload()
            raise
        plan = self.model.plan
        gpu_bytes, helper = plan.gpu_budget_bytes, self.model.engine.helper
        self.loaded, self.budget_bytes, self._planned[name] = name, plan.budget_bytes, versions
        self.contexts[name] = plan.context
        self._configs[name] = replace(
            config,
            device=self.model.device.name,
            memory=plan.budget_bytes,
            # What a helper takes follows from the model, and not from what is free.
            gpu_memory=config.gpu_memory if helper else gpu_bytes,
            may_drop_helper=True,
            # Measuring these again would count twice the requests that are held by then.
            fixed_bytes=plan.needs.fixed_bytes,
            headroom_bytes=plan.needs.headroom_bytes,
            optional_bytes=0,
        )
        where = f", in {format_size(gpu_bytes)} on the GPU" if gpu_bytes else ""
        where += f", with help from the {helper.name}" if helper else ""
        format = self.model.chat_tokenizer.format.name
        if self.model.vision:
            self.has_sight, where = True, f"{where}, with images"
        _log.info("%s: a context of %d tokens%s, chat format %s", name, plan.context, where, format)
        return self.model

    def _plan_again(self, name: str) -> None:
        """Plan and load a model whose files have changed, within its old budgets."""
        self._planned.pop(name, None)
        if self._recorder:
            self._recorder = None
            _log.warning("the trace ends here, since %s has changed; restart to trace it", name)
        first = self._first_configs[name]
        device = first.device if loading.gives_cpu_bits(first.device) else self._wanted_device
        self._configs[name] = config = replace(first, device=device, trace=None)
        # A new tokenizer may be larger. What the server has come to hold must not count twice.
        caller_bytes = config.caller_bytes + self._optional_bytes * self.has_optional_bytes
        caller_bytes -= resident_bytes() - self._first_resident_bytes
        measuring = replace(config, fixed_bytes=None, caller_bytes=caller_bytes)
        self.model = self._open(name, measuring, preloads=False)
        fixed_bytes = max(first.fixed_bytes or 0, self.model.plan.needs.fixed_bytes)
        self.unload()
        self._plan(name, replace(config, fixed_bytes=fixed_bytes), preloads=True)


def _versions(path: Path) -> set[Version]:
    """The versions of a model's files. If one cannot be read, loading will report it."""
    files = [path, *path.glob("*.json"), *path.glob("*.safetensors"), *path.glob("*.gguf")]
    with suppress(OSError):
        return {Version.of(file.stat()) for file in files if file.is_file()}
    return set()


def _named_paths(models: Sequence[str], find: Finder) -> dict[str, Path]:
    paths = {}
    for model in models:
        path = find(model)
        name = public_name(model, path)
        if name in paths:
            raise RequestError(f"two models would be named {name}; rename one, or link to it")
        paths[name] = path
    return paths
