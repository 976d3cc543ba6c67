"""The models that are served, of which one at a time is in memory."""

import gc
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from ouzel.engine import Opened, Settings, open_model
from ouzel.errors import OuzelError, RequestError
from ouzel.hub import locate
from ouzel.hub.selection import GGUF_ENDING
from ouzel.memory.process import release_free_memory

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
        self.loaded: str | None = None
        self.opened: Opened | None = None
        for name, path in self._paths.items():
            try:
                self.opened = open_model(path, settings, preloads=len(models) == 1)
            except OuzelError as error:
                error.args = (f"{name}: {error}",) if len(models) > 1 else error.args
                raise
            plan = self.opened.engine.plan
            self.loaded, self.budget_bytes = name, plan.budget_bytes
            # Measured again later, the process would count the requests that it has room for.
            settings = replace(settings, budget_bytes=plan.budget_bytes)
            self._settings[name] = replace(
                settings, fixed_bytes=plan.needs.fixed_bytes, optional_bytes=0
            )
            self.has_optional_bytes &= self.opened.has_optional_bytes
            _log.info("%s: a context of %d tokens", name, plan.context)
            if len(models) > 1:
                self.unload()

    @property
    def names(self) -> list[str]:
        return list(self._paths)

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


def _named_paths(models: Sequence[str], find: Finder) -> dict[str, Path]:
    """An id is its own name. A path gives only its last part, as the rest is no client's affair."""
    paths = {}
    for model in models:
        path = find(model)
        is_id = path != Path(model).expanduser()
        name = model if is_id else GGUF_ENDING.sub("", path.absolute().name) or path.name
        if name in paths:
            raise RequestError(f"two models would be named {name}; rename one, or link to it")
        paths[name] = path
    return paths
