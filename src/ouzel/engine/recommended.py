"""What a model's files ask of generation."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ouzel.engine.options import Options
from ouzel.engine.rules import Rules
from ouzel.errors import RequestError
from ouzel.formats import Checkpoint, read_json
from ouzel.text import Tokenizer

# Option -> its key in generation_config.json, and in GGUF under "general.sampling."
_RECOMMENDABLE = {
    "temperature": ("temperature", "temp"),
    "top_k": ("top_k", "top_k"),
    "top_p": ("top_p", "top_p"),
    "min_p": ("min_p", "min_p"),
    "repetition_penalty": ("repetition_penalty", "penalty_repeat"),
}


class Recommended:
    def __init__(self, checkpoint: Checkpoint, tokenizer: Tokenizer) -> None:
        source = checkpoint.companions.get("generation_config.json")
        config = read_json(source) if source else {}
        self._options = Options(rules=Rules(stop_ids=tuple(tokenizer.stop_ids)))
        for name, (json_key, gguf_key) in _RECOMMENDABLE.items():
            value = config.get(json_key, checkpoint.metadata.get(f"general.sampling.{gguf_key}"))
            with suppress(RequestError):
                self._options = self._options.updated({name: value})

    def options(self, given: Mapping[str, Any], chat_prompt: Sequence[int] | None) -> Options:
        """A request's own options, and the model's for those that it leaves out."""
        return self._options.updated(given)
