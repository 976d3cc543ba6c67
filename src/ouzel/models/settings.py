"""A checkpoint's config, checked as it is read. Each value has a key in each format."""

from collections.abc import Mapping
from typing import Any, NoReturn

import numpy as np

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, quote

_LARGEST = 2**31 - 1
_HUGE = 1e30
_MOST_LAYERS = 4096

Key = str | None


class Settings:
    """Keys come in pairs: that of config.json, with dots for nesting, and that of GGUF."""

    def __init__(self, checkpoint: Checkpoint, layer: int | None = None) -> None:
        self._checkpoint = checkpoint
        self._layer = layer
        self.is_gguf = checkpoint.format == "gguf"
        key = "general.architecture" if self.is_gguf else "model_type"
        self.model_type = str(checkpoint.metadata.get(key, "unnamed"))

    def layers(self) -> list["Settings"]:
        """What each layer sees: its entry of a list, and its own overrides."""
        count = self.integer("num_hidden_layers", "block_count", most=_MOST_LAYERS)
        return [Settings(self._checkpoint, index) for index in range(count)]

    def get(self, json_key: Key, gguf_key: Key = None, default: Any = None) -> Any:
        value: Any = self._checkpoint.metadata
        if self.is_gguf:
            value = value.get(f"{self.model_type}.{gguf_key}")
        else:
            value = {**value, **self._overrides()}
            for part in (json_key or "").split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
        if isinstance(value, np.ndarray):
            value = value[:_MOST_LAYERS].tolist()
        if isinstance(value, list) and self._layer is not None and self._layer < len(value):
            value = value[self._layer]
        return default if value is None else value

    def integer(
        self, json_key: Key, gguf_key: Key, default: int | None = None, most: int = _LARGEST
    ) -> int:
        value = self.get(json_key, gguf_key, default)
        if type(value) is not int or not 0 < value <= most:
            limit = "" if most == _LARGEST else f" up to {most}"
            self.refuse(json_key, gguf_key, f"a positive integer{limit}")
        return value

    def number(
        self, json_key: Key, gguf_key: Key, default: float | None = None, most: float = _HUGE
    ) -> float:
        value = self.get(json_key, gguf_key, default)
        if type(value) not in (int, float) or not 1 / _HUGE < value <= most:
            limit = "" if most == _HUGE else f" up to {most}"
            self.refuse(json_key, gguf_key, f"a positive number{limit}")
        return float(value)

    def choice(self, json_key: Key, gguf_key: Key, *allowed: object) -> object:
        """Refuse any other value, as not implemented. An absent one is the first."""
        value = self.get(json_key, gguf_key, allowed[0])
        if not isinstance(value, str | int | float) or value not in allowed:
            self.refuse(json_key, gguf_key, " or ".join(map(repr, allowed)))
        return value

    def refuse(self, json_key: Key, gguf_key: Key, wanted: str) -> NoReturn:
        key = f"{self.model_type}.{gguf_key}" if self.is_gguf else json_key
        value = self.get(json_key, gguf_key)
        found = "is missing" if value is None else f"is {quote(str(value))}"
        raise ModelError(f"in {self._checkpoint.name}, {key} {found}; Ouzel needs {wanted}")

    def _overrides(self) -> Mapping[str, Any]:
        layers = self._checkpoint.metadata.get("per_layer_config")
        for index, overrides in layers.items() if isinstance(layers, Mapping) else ():
            if (index.lstrip("0") or "0") == str(self._layer) and isinstance(overrides, Mapping):
                return overrides
        return {}
