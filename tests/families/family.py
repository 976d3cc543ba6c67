"""What the builders need to know about an architecture."""

from collections.abc import Callable
from dataclasses import dataclass, field

from tests.families.options import Options

_EXPERT_COUNTS = ("num_experts", "num_local_experts", "n_routed_experts")


@dataclass(frozen=True)
class Family:
    # The keys of the published config, with awkward sizes, and constants that are not the
    # defaults, so that ignoring one shows.
    text_config: dict
    # Changes to `text_config` that make rows whole quantization blocks. They also pick every
    # expert and position, so that rounding activations to 8 bits cannot change a choice.
    for_quantizing: dict
    # The temperature, top-p, top-k and presence penalty that its publisher recommends.
    sampling: tuple[float, float, int, float]
    # What Ouzel does with the options that the release leaves off.
    options: Options = field(default_factory=Options)
    # The rest of config.json, if the release puts its text model beside others.
    outer_config: dict | None = None
    # Changes to `text_config` for the model that transformers saves.
    for_saving: dict = field(default_factory=dict)
    # Changes to `text_config` without which GGUF cannot describe the model.
    for_llama_cpp: dict = field(default_factory=dict)
    # The mean and spread of the tensors whose names end so, where the usual ones do not suit.
    draws: dict[str, tuple[float, float]] = field(default_factory=dict)
    # The converter's options for each layout of GGUF file.
    gguf_layouts: dict[str, list[str]] = field(default_factory=lambda: {"plain": []})
    # Its options for the folder that transformers saves, or None if it cannot read that.
    saved_to_gguf: list[str] | None = field(default_factory=list)
    # Given config.json, the shapes of an architecture that transformers lacks. llama.cpp is then
    # its oracle.
    shapes: Callable[[dict], dict] | None = None
    # Given transformers' shapes and the text config, the shapes that only published files hold.
    extra_shapes: Callable[[dict, dict], dict] = lambda shapes, text_config: {}
    # Given transformers' tensors, those of the release.
    as_released: Callable[[dict], dict] = lambda tensors: tensors
    # How the names end of the released tensors that stay in float32 beside narrower ones.
    in_float32: tuple[str, ...] = ()

    @property
    def has_experts(self):
        return any(map(self.text_config.get, _EXPERT_COUNTS))

    def config(self, **changes):
        """The published config.json, with changes to its text model."""
        text_config = self.text_config | changes
        return (
            self.outer_config | {"text_config": text_config} if self.outer_config else text_config
        )


def text_config_of(config):
    return config.get("text_config", config)
