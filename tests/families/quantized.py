"""The quantized layouts of releases: FP8 in blocks, gpt-oss's MXFP4, and DeepSeek V4's FP4.

An encoder gives the tensors that stand for one, by what replaces the end of its name, and the
values that they mean.
"""

import functools
import re

from tests.families import folders
from tests.families.family import text_config_of
from tests.families.releases import experts_apart

_BLOCKS = {"activation_scheme": "dynamic", "fmt": "e4m3", "weight_block_size": [128, 128]}
FP8 = {"quantization_config": _BLOCKS | {"quant_method": "fp8"}}
MXFP4 = {"quantization_config": {"quant_method": "mxfp4"}}
FP4_AND_FP8 = {
    "quantization_config": FP8["quantization_config"] | {"scale_fmt": "ue8m0"},
    "expert_dtype": "fp4",
}
FP4_AND_SMALL_BLOCKS = {
    "quantization_config": FP4_AND_FP8["quantization_config"]
    | {"weight_block_size": [32, 32], "expert_dtype": "fp4"}
}

_NOT_IN_FP8 = re.compile(
    r"embed|head\.|\.gate\.|norm|eh_proj|compressor|weights_proj|conv1d|_gate\.|_ba\.|visual"
)
_FP4_SIZES = (0, 0.5, 1, 1.5, 2, 3, 4, 6)
_LARGEST_FP8 = 448
_MXFP4_FORMAT = "mxfp4-pack-quantized"


def write_quantized(folder, decoded_folder, family, **changes):
    """The same model twice: quantized as `changes` say, and in the floats that this means."""
    layout = {key: changes.pop(key) for key in FP4_AND_FP8 if key in changes}
    config = (plain := family.config(**changes)) | layout
    stored, decoded = quantize(config, folders.released_tensors(family, config))
    folders.write_release(folder, config, folders.entries(stored))
    folders.write_release(decoded_folder, plain, folders.entries(decoded))


def hollow_entries(family, config):
    """The name, type and shape of every tensor of the release that has this config."""
    tensors = folders.released_tensors(family, config, hollow=True)
    if config.get("quantization_config", {}).get("quant_method") == "modelopt":
        tensors = _hollow_experts_apart(tensors)
    return folders.entries(quantize(config, tensors)[0])


def _hollow_experts_apart(tensors):
    """ModelOpt takes each of Gemma's experts by itself."""
    stacks = {name: one for name, one in tensors.items() if re.search(r"experts\.\w+_proj$", name)}
    return {name: one for name, one in tensors.items() if name not in stacks} | experts_apart(
        stacks
    )


def quantize(config, tensors):
    """The tensors as a release with this config stores them, and the values that they mean."""
    stored, decoded = {}, {}
    for name, tensor in tensors.items():
        if encode := _encoder(config, name):
            hollow = tensor.is_meta
            parts, decoded[name] = (
                _hollow(encode, tensor.shape) if hollow else encode(tensor.float())
            )
            stored |= {name.removesuffix(".weight") + end: part for end, part in parts.items()}
        else:
            stored[name] = decoded[name] = tensor
    return stored, decoded


def _encoder(config, name):
    settings = config.get("quantization_config", {})
    if text_config_of(config).get("quantization_config", {}).get("format") == "pack-quantized":
        return _hollow_int4 if ".experts." in name else None
    if text_config_of(config).get("quantization_config", {}).get("format") == _MXFP4_FORMAT:
        return _compressed_mxfp4 if ".experts." in name else None
    if settings.get("quant_method") == "modelopt":
        if stack := re.search(r"layers\.(\d+)\.mlp\.experts\.w\d+_weight$", name):  # Inkling's
            is_late = 6 * int(stack[1]) >= 5 * text_config_of(config)["num_hidden_layers"]
            return _mxfp8_stack if is_late else _nvfp4_stack
        return _hollow_nvfp4 if ".experts." in name else None
    if settings.get("quant_method") == "mxfp4":
        return _mxfp4 if re.search(r"experts\.\w+_proj$", name) else None
    if settings and name.endswith("engram.embed.weight"):
        return _fp8_by_powers(1, 32)
    if not settings or not name.endswith(".weight") or _NOT_IN_FP8.search(name):
        return None
    if (config | settings).get("expert_dtype") == "fp4" and ".experts." in name:
        return _packed_fp4
    is_by_powers = settings.get("scale_fmt") == "ue8m0"
    return _fp8_by_powers(*settings["weight_block_size"]) if is_by_powers else _fp8


@functools.cache
def _hollow(encode, shape):
    import torch

    return encode(torch.empty(shape, device="meta"))


def _fp8(matrix):
    scales = _block_peaks(matrix) / _LARGEST_FP8
    codes, values = _fp8_codes(matrix, scales)
    return {".weight": codes, ".weight_scale_inv": scales}, values


@functools.cache
def _fp8_by_powers(*block):
    import torch

    def encode(matrix):
        powers = (_block_peaks(matrix, block) / _LARGEST_FP8).log2().ceil()
        codes, values = _fp8_codes(matrix, powers.exp2(), block)
        return {".weight": codes, ".scale": _biased(powers).view(torch.float8_e8m0fnu)}, values

    return encode


def _mxfp4(stack):
    """Floats lie as [experts, inputs, outputs], and blocks as [experts, outputs, ...]."""
    codes, powers, values = _fp4_codes(stack.mT)
    return {"_blocks": codes, "_scales": powers}, values.mT


def _packed_fp4(matrix):
    import torch

    codes, powers, values = _fp4_codes(matrix)
    scales = powers.view(torch.float8_e8m0fnu)
    return {".weight": codes.flatten(-2).view(torch.int8), ".scale": scales}, values


def _compressed_mxfp4(matrix):
    codes, powers, values = _fp4_codes(matrix)
    return {".weight_packed": codes.flatten(-2), ".weight_scale": powers}, values


def _nvfp4_stack(stack):
    """Each 16 values share an E4M3 scale, and each expert has a factor."""
    import torch

    denominator = stack.new_tensor([_FP4_SIZES[-1] * _LARGEST_FP8])
    peaks, blocks = stack.abs().amax((1, 2)), stack.unflatten(-1, (-1, 16))
    factors = (peaks / denominator)[:, None, None]
    scales = (blocks.abs().amax(-1) / _FP4_SIZES[-1] / factors).to(torch.float8_e4m3fn)
    codes, values = _nibbles(blocks, (scales.float() * factors)[..., None])
    parts = {"_scale": scales, "_amax": peaks, "_outer_scale_denominator": denominator}
    return parts | {"": codes.flatten(-2)}, values


def _mxfp8_stack(stack):
    import torch

    blocks = stack.unflatten(-1, (-1, 32))
    powers = (blocks.abs().amax(-1, keepdim=True) / _LARGEST_FP8).log2().ceil()
    codes = (blocks / powers.exp2()).to(torch.float8_e4m3fn)
    values = codes.float() * powers.exp2()
    return {"": codes.flatten(-2), "_scale": _biased(powers[..., 0])}, values.flatten(-2)


def _hollow_nvfp4(matrix):
    """Only the types and shapes of an expert's matrix from ModelOpt."""
    import torch

    assert matrix.is_meta
    rows, columns = matrix.shape
    parts = {
        ".weight": matrix.new_empty(rows, columns // 2, dtype=torch.uint8),
        ".weight_scale": matrix.new_empty(rows, columns // 16, dtype=torch.float8_e4m3fn),
    }
    return parts | dict.fromkeys((".weight_scale_2", ".input_scale"), matrix.new_empty(())), matrix


def _hollow_int4(matrix):
    """Only the types and shapes of Kimi K2.5's experts."""
    import torch

    assert matrix.is_meta
    rows, columns = matrix.shape
    parts = {
        ".weight_packed": matrix.new_empty(rows, columns // 8, dtype=torch.int32),
        ".weight_scale": matrix.new_empty(rows, columns // 32, dtype=torch.bfloat16),
        ".weight_shape": matrix.new_empty(2, dtype=torch.int32),
    }
    return parts, matrix


def _block_peaks(matrix, block=(128, 128)):
    """The largest size in each block, of which the last may be partial."""
    import torch

    return torch.nn.functional.max_pool2d(matrix.abs()[None], block, ceil_mode=True)[0]


def _fp8_codes(matrix, scales, block=(128, 128)):
    import torch

    rows, columns = matrix.shape
    scales = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:rows, :columns]
    codes = (matrix / scales).to(torch.float8_e4m3fn)
    return codes, codes.float() * scales


def _fp4_codes(matrix):
    """Each 32 values share a power of two."""
    blocks = matrix.unflatten(-1, (-1, 32))
    powers = (blocks.abs().amax(-1, keepdim=True) / _FP4_SIZES[-1]).log2().ceil()
    codes, values = _nibbles(blocks, powers.exp2())
    return codes, _biased(powers[..., 0]), values


def _nibbles(blocks, scales):
    """Neighbours share a byte, the first in its low bits."""
    import torch

    sizes = torch.tensor(_FP4_SIZES, device=blocks.device)
    nearest = ((blocks.abs() / scales)[..., None] - sizes).abs().argmin(-1)
    values = sizes[nearest].copysign(blocks) * scales
    nibbles = (nearest + 8 * (blocks < 0)).to(torch.uint8)
    return nibbles[..., ::2] | nibbles[..., 1::2] << 4, values.flatten(-2)


def _biased(powers):
    import torch

    return (powers + 127).to(torch.uint8)
