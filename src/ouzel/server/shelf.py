"""The models that are served, of which one at a time is in memory."""

import gc
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ouzel.engine import Opened, Settings, open_model
from ouzel.engine.devices import gpu_budget_of, without_absent_gpu
from ouzel.errors import OuzelError, RequestError
from ouzel.hub import locate
from ouzel.hub.naming import public_name
from ouzel.memory.process import release_free_memory
from ouzel.memory.sizes import format_size

Finder = Callable[[str], Path]

_log = logging.getLogger("ouzel")


class Shelf:
    def __init__(self, models: Sequence[str], settings: Settings, find: Finder = locate) -> None:
        """Every model is checked now, so that none is refused later. A lone one stays loaded."""
        if settings.mirrors and len(models) > 1:
            raise RequestError("a mirror is the copy of one model; serve that one alone")
        if settings.recorder and len(models) > 1:
            raise RequestError("a trace holds the routes of one model; serve that one alone")
        self._paths = _named_paths(models, find)
        self.has_optional_bytes = True  # beside every model
        self._settings: dict[str, Settings] = {}
        self.budget_bytes = 0
        self.loaded: str | None = None
        self.opened: Opened | None = None
        settings = without_absent_gpu(settings)
        for name in self._paths:
            self._plan(name, settings)
            settings = replace(settings, budget_bytes=self.budget_bytes)
        # The driver leaves some of its RAM behind, which a plan from before it has not counted.
        on_gpu = [i for i, own in enumerate(self._settings.values()) if own.device == "cuda"]
        for name in self.names[: min(on_gpu, default=0)]:
            self._plan(name, replace(settings, device="cpu"))

    @property
    def names(self) -> list[str]:
        return list(self._paths)

    @property
    def gpu_budget_bytes(self) -> int | None:
        """Of the model in memory."""
        name = self.loaded
        return self._settings[name].gpu_budget_bytes if name else None

    def load(self, name: str) -> None:
        self.unload()
        _log.info("loading %s", name)
        self.opened = open_model(self._paths[name], self._settings[name])
        self.loaded = name

    def unload(self) -> None:
        if self.opened:
            self.loaded = None
            self.opened.engine.close()
            self.opened = None
            gc.collect()  # a compiled template has cycles
            release_free_memory()

    def _plan(self, name: str, settings: Settings) -> None:
        """Settles the device and the budgets of every later load."""
        is_alone = len(self._paths) == 1
        try:
            self.opened = open_model(self._paths[name], settings, preloads=is_alone)
        except OuzelError as error:
            error.args = error.args if is_alone else (f"{name}: {error}",)
            raise
        plan = self.opened.engine.plan
        gpu_bytes = gpu_budget_of(plan)
        self.loaded, self.budget_bytes = name, plan.budget_bytes
        self._settings[name] = replace(
            settings,
            device="cuda" if gpu_bytes else "cpu",
            budget_bytes=plan.budget_bytes,
            gpu_budget_bytes=gpu_bytes,
            # Measured again later, the process would count the requests that it has room for.
            fixed_bytes=plan.needs.fixed_bytes,
            optional_bytes=0,
        )
        self.has_optional_bytes &= self.opened.has_optional_bytes
        where = f", in {format_size(gpu_bytes)} on the GPU" if gpu_bytes else ""
        _log.info("%s: a context of %d tokens%s", name, plan.context, where)
        if not is_alone:
            self.unload()


def _named_paths(models: Sequence[str], find: Finder) -> dict[str, Path]:
    paths = {}
    for model in models:
        path = find(model)
        name = public_name(model, path)
        if name in paths:
            raise RequestError(f"two models would be named {name}; rename one, or link to it")
        paths[name] = path
    return paths
