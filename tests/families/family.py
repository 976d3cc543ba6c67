"""What the builders need to know about an architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Family:
    # config.json with the keys of the published one, less its `text_config`.
    outer_config: dict
    # Awkward sizes, and constants that are not the defaults, so that ignoring one shows.
    text_config: dict
    # Changes to `text_config` that make rows whole quantization blocks. They also pick every
    # expert, so that rounding activations to 8 bits cannot change a route.
    for_quantizing: dict
    # Changes to `text_config` without which llama.cpp cannot load the model.
    for_llama_cpp: dict = field(default_factory=dict)
    # The mean and spread of the tensors whose names end so, where the usual ones do not suit.
    draws: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The converter's options for each layout of GGUF file.
    gguf_layouts: dict[str, list[str]] = field(default_factory=dict)
    # Given transformers' shapes and the text config, the shapes that only published files hold.
    extra_shapes: Callable[[dict, dict], dict] = lambda shapes, text_config: {}

    def config(self, **changes):
        """The published config.json, with changes to its `text_config`."""
        return self.outer_config | {"text_config": self.text_config | changes}
