"""Writing a twin, whole or not at all."""

import os
import shutil
from pathlib import Path

import gguf
import numpy as np

from benchmarks.twin.vocabulary import Metadata
from benchmarks.twin.weights import TABLE, AnyQuant, Design, Dice, Matrix

_ALIGNMENT = 32  # of each tensor
_SPARE_BYTES = 256 << 20  # for the header, and so as not to fill the disk to its last byte
_FLOATS = {"float32": "F32", "float16": "F16", "uint16": "BF16"}


def write_twin(
    path: Path, name: str, design: Design, tokenizer: Metadata, dice: Dice, *, hollow: bool = False
) -> None:
    holes = {key for key in design.tensors if hollow and key.endswith(("_exps.weight", TABLE))}
    _require_space(path, sum(t.nbytes for key, t in design.tensors.items() if key not in holes))
    partial = path.with_name(f"{path.name}.partial")
    try:
        _write_header(partial, name, design, tokenizer)
        _append_tensors(partial, design, dice, holes)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def type_of(tensor: Matrix | np.ndarray) -> AnyQuant:
    if isinstance(tensor, Matrix):
        return tensor.quant
    return gguf.GGMLQuantizationType[_FLOATS[tensor.dtype.name]]


def _require_space(path: Path, tensor_bytes: int) -> None:
    needed, free = tensor_bytes + _SPARE_BYTES, shutil.disk_usage(path.parent).free
    if needed > free:
        raise OSError(
            f"{path} needs {needed / 1e9:.1f} GB, and its disk has {free / 1e9:.1f} GB free; "
            "make room, or choose another folder"
        )


def _write_header(path: Path, name: str, design: Design, tokenizer: Metadata) -> None:
    writer = gguf.GGUFWriter(path, design.architecture)
    writer.add_name(f"{name} random-weight twin")

    def add_longs(key: str, values: tuple[int, ...]) -> None:
        kinds = gguf.GGUFValueType
        writer.add_key_value(key, list(values), kinds.ARRAY, kinds.UINT64)

    adders = {
        str: writer.add_string,
        bool: writer.add_bool,
        int: writer.add_uint32,
        float: writer.add_float32,
        list: writer.add_array,
        tuple: add_longs,
    }
    for key, value in design.keys.items():
        adders[type(value)](f"{design.architecture}.{key}", value)
    for key, entry in tokenizer.items():
        writer.add_key_value(key, entry.value, entry.type, entry.sub_type)
    for key, tensor in design.tensors.items():
        quant = type_of(tensor)
        writer.add_tensor_info(key, tensor.shape, np.dtype(np.float32), tensor.nbytes, quant)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    writer.close()


def _append_tensors(path: Path, design: Design, dice: Dice, holes: set[str]) -> None:
    with path.open("r+b") as out:
        out.seek(0, os.SEEK_END)
        for key, tensor in design.tensors.items():
            out.seek(-out.tell() % _ALIGNMENT, os.SEEK_CUR)
            if key in holes:
                out.seek(tensor.nbytes, os.SEEK_CUR)
                continue
            for slab in tensor.slabs(dice) if isinstance(tensor, Matrix) else [tensor]:
                out.write(slab.data)
        out.truncate(out.tell() + -out.tell() % _ALIGNMENT)
        os.fsync(out.fileno())
