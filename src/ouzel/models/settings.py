"""A checkpoint's config, checked as it is read. Each value has a key in each format."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import numpy as np

from ouzel.errors import ModelError, quote
from ouzel.formats import Checkpoint

_LARGEST = 2**31 - 1
_HUGE = 1e30
_MOST_LAYERS = 4096

Key = str | tuple[str, ...] | None  # a tuple lists the names that different writers use


class Settings:
    """Reads a config. Methods take two keys: that of config.json, dotted if nested, and GGUF's."""

    def __init__(
        self, checkpoint: Checkpoint, layer: int | None = None, read_keys: set[str] | None = None
    ) -> None:
        self.read_keys = set() if read_keys is None else read_keys  # shared with derived views
        self._checkpoint = checkpoint
        self._layer = layer
        self.is_gguf = checkpoint.format == "gguf"
        key = "general.architecture" if self.is_gguf else "model_type"
        self.model_type = str(checkpoint.metadata.get(key, "unnamed"))

    def layers(self) -> list["Settings"]:
        """A view for each layer, in which lists and patterns give its entry and overrides apply."""
        kinds = self.get("layers_block_type")  # Nemotron-H is saved without a count
        count = len(kinds) if isinstance(kinds, list) else None
        count = self.integer("num_hidden_layers", "block_count", count, most=_MOST_LAYERS)
        return [Settings(self._checkpoint, index, self.read_keys) for index in range(count)]

    def with_defaults(self, defaults: Mapping[str, object]) -> "Settings":
        """A view in which absent keys have these values. The keys are this format's own."""
        prefix = f"{self.model_type}." if self.is_gguf else ""
        metadata = {prefix + key: value for key, value in defaults.items()}
        checkpoint = replace(self._checkpoint, metadata={**metadata, **self._checkpoint.metadata})
        return Settings(checkpoint, self._layer, self.read_keys)

    def get(self, json_key: Key, gguf_key: Key = None, default: Any = None) -> Any:
        key, value = self._find(json_key, gguf_key)
        if isinstance(value, np.ndarray):
            value = value[:_MOST_LAYERS].tolist()
        is_sequence = isinstance(value, list) or (
            isinstance(value, str) and key.endswith("pattern")
        )
        if is_sequence and self._layer is not None and self._layer < len(value):
            value = value[self._layer]
        return default if value is None else value

    def integer(
        self,
        json_key: Key,
        gguf_key: Key,
        default: int | None = None,
        *,
        least: int = 1,
        most: int = _LARGEST,
    ) -> int:
        value = self.get(json_key, gguf_key, default)
        if type(value) is not int or not least <= value <= most:
            kind = "a positive integer" if least == 1 else f"an integer from {least}"
            self.refuse(json_key, gguf_key, kind if most == _LARGEST else f"{kind} up to {most}")
        return value

    def integers(self, json_key: Key, gguf_key: Key, count: int) -> tuple[int, ...]:
        values = self.get(json_key, gguf_key)
        if not isinstance(values, list) or list(map(type, values)) != [int] * count:
            self.refuse(json_key, gguf_key, f"a list of {count} integers")
        return tuple(values)

    def number(
        self, json_key: Key, gguf_key: Key, default: float | None = None, most: float = _HUGE
    ) -> float:
        value = self.get(json_key, gguf_key, default)
        if type(value) not in (int, float) or not 1 / _HUGE < value <= most:
            limit = "" if most == _HUGE else f" up to {most}"
            self.refuse(json_key, gguf_key, f"a positive number{limit}")
        return float(value)

    def optional_number(self, json_key: Key, gguf_key: Key) -> float | None:
        """A positive number, or None if it is absent or zero."""
        return self.number(json_key, gguf_key) if self.get(json_key, gguf_key) else None

    def layer_indices(self, json_key: Key, gguf_key: Key) -> tuple[int, ...]:
        """A list of some of the model's layers. If it is absent, none."""
        listed, count = self.get(json_key, gguf_key, []), len(self.layers())
        if not isinstance(listed, list) or listed != [i for i in range(count) if i in listed]:
            self.refuse(json_key, gguf_key, f"an ascending list of layers below {count}")
        return tuple(map(int, listed))

    def flag(self, json_key: Key, gguf_key: Key, default: bool) -> bool:
        return bool(self.choice(json_key, gguf_key, default, not default))

    def choice(
        self, json_key: Key, gguf_key: Key, *allowed: object, is_required: bool = False
    ) -> object:
        """The value, which must be one of `allowed`. If it is absent, the first of them."""
        value = self.get(json_key, gguf_key, None if is_required else allowed[0])
        if not isinstance(value, str | int | float) or value not in allowed:
            values = " or ".join(map(_spelled, dict.fromkeys(allowed)))
            self.refuse(json_key, gguf_key, f"a model where it is {values}")
        return value

    def forbid(self, json_key: Key, gguf_key: Key = None) -> None:
        """Refuse an option that is not implemented, unless it is off."""
        if self.get(json_key, gguf_key):
            self.refuse(json_key, gguf_key, "a model without it")

    def refuse(self, json_key: Key, gguf_key: Key, wanted: str) -> NoReturn:
        key, value = self._find(json_key, gguf_key)[0], self.get(json_key, gguf_key)
        if isinstance(value, list) and self._layer is not None and len(value) <= self._layer:
            wanted = f"{wanted}, or a list with that for each layer"
        found = "is missing" if value is None else f"is {_spelled(value)}"
        raise ModelError(f"in {self._checkpoint.name}, {key} {found}; Ouzel needs {wanted}")

    def _find(self, json_key: Key, gguf_key: Key) -> tuple[str, Any]:
        """The first of a key's names that has a value, and that value; or else its first name."""
        key = gguf_key if self.is_gguf else json_key
        names = key if isinstance(key, tuple) else (key or "",)
        found = [self._look_up(name) for name in names]
        return next((pair for pair in found if pair[1] is not None), found[0])

    def _look_up(self, name: str) -> tuple[str, Any]:
        self.read_keys.add(name)
        value: Any = self._checkpoint.metadata
        if self.is_gguf:
            return f"{self.model_type}.{name}", value.get(f"{self.model_type}.{name}")
        value = {**value, **self._overrides()}
        for part in name.split("."):
            value = value.get(part) if isinstance(value, Mapping) else None
        return name, value

    def _overrides(self) -> Mapping[str, Any]:
        layers = self._checkpoint.metadata.get("per_layer_config")
        for index, overrides in layers.items() if isinstance(layers, Mapping) else ():
            if (index.lstrip("0") or "0") == str(self._layer) and isinstance(overrides, Mapping):
                return overrides
        return {}


def _spelled(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else quote(str(value))
