"""A checkpoint's config, checked as it is read. Each value has a key in each format."""

from collections.abc import Mapping
from typing import Any, NoReturn

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, quote

_LARGEST = 2**31 - 1


class Settings:
    """Keys come in pairs: that of config.json, with dots for nesting, and that of GGUF."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.is_gguf = checkpoint.format == "gguf"
        key = "general.architecture" if self.is_gguf else "model_type"
        self.model_type = str(checkpoint.metadata.get(key, "unnamed"))

    def get(self, json_key: str | None, gguf_key: str | None = None, default: Any = None) -> Any:
        value: Any = self._checkpoint.metadata
        if self.is_gguf:
            value = value.get(f"{self.model_type}.{gguf_key}")
        else:
            for part in (json_key or "").split("."):
                value = value.get(part) if isinstance(value, Mapping) else None
        return default if value is None else value

    def integer(self, json_key: str, gguf_key: str, default: int | None = None) -> int:
        value = self.get(json_key, gguf_key, default)
        if type(value) is not int or not 0 < value <= _LARGEST:
            self.refuse(json_key, gguf_key, "a positive integer")
        return value

    def number(self, json_key: str, gguf_key: str, default: float | None = None) -> float:
        value = self.get(json_key, gguf_key, default)
        if type(value) not in (int, float) or not 1e-30 < value < 1e30:
            self.refuse(json_key, gguf_key, "a positive number")
        return float(value)

    def require(self, json_key: str | None, gguf_key: str | None, *allowed: object) -> None:
        """Refuse an option that is not implemented. It may be absent."""
        value = self.get(json_key, gguf_key, allowed[0])
        if not isinstance(value, str | int | float) or value not in allowed:
            self.refuse(json_key, gguf_key, " or ".join(map(repr, allowed)))

    def refuse(self, json_key: str | None, gguf_key: str | None, wanted: str) -> NoReturn:
        key = f"{self.model_type}.{gguf_key}" if self.is_gguf else json_key
        value = self.get(json_key, gguf_key)
        found = "is missing" if value is None else f"is {quote(str(value))}"
        raise ModelError(f"in {self._checkpoint.name}, {key} {found}; Ouzel needs {wanted}")
