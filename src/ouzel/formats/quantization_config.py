"""What config.json's `quantization_config` may say."""

from collections.abc import Mapping
from typing import Any

from ouzel.errors import ModelError, quote
from ouzel.formats.source import Source

# For each method, the values that each of its keys may have. None stands for an absent key too.
_CHOICES: dict[str, dict[str, list[Any]]] = {
    "fp8": {
        "activation_scheme": [None, "dynamic"],
        "act_per_tensor": [None, False],
        "weight_per_tensor": [None, False],
        "weight_block_size": [[r, c] for r in (1, 32, 64, 128) for c in (32, 64, 128)],
        "fmt": [None, "e4m3"],
        "scale_fmt": [None, "float", "ue8m0"],
        "expert_dtype": [None, "fp8", "fp4"],
    },
    "mxfp4": {},
}
# These say how transformers loads the model, or which tensors are quantized, as their types do.
_IMPLIED = ("dequantize", "modules_to_convert", "modules_to_not_convert", "ignored_layers")

_ADVICE = "use block-scaled FP8, MXFP4, the original weights, a GGUF file or an MLX model"


def quantization_config(config: Mapping[str, Any]) -> Any:
    return text_setting(config, "quantization_config")


def text_setting(config: Mapping[str, Any], key: str) -> Any:
    """A setting of the language model, which a multimodal one may keep in `text_config`."""
    nested = config.get("text_config")
    return (nested.get(key) if isinstance(nested, dict) else None) or config.get(key)


def check_quantization_config(source: Source, settings: Any) -> None:
    method = settings.get("quant_method") if isinstance(settings, dict) else None
    if method not in list(_CHOICES):
        raise ModelError(
            f"{source.name} has a quantization_config ({quote(method or settings)}) that is not "
            f"supported; {_ADVICE}"
        )
    choices = _CHOICES[method]
    for key in settings | choices:
        value = settings.get(key)
        if key not in ("quant_method", *_IMPLIED) and value not in choices.get(key, [None]):
            setting = f"no {key}" if value is None else f"{quote(key)} set to {quote(value)}"
            raise ModelError(
                f"{source.name} has a quantization_config ({quote(method)}) with {setting}, "
                f"which is not supported; {_ADVICE}"
            )
