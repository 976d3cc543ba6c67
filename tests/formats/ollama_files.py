"""Headers with the marks of Ollama's converter. tests/slow/test_ollama.py runs the converter."""

import gguf
import numpy as np

from tests import tiny

_CONTROL, _USER_DEFINED = 3, 4


def write_header(path, architecture, keys=None, tensors=("output.weight",), specials=()):
    """The vocabulary ends in one of Ollama's fillers. A key whose value is None is left out."""
    tokens = [*tiny.ALPHABET, "~~", *specials]
    metadata = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "default",
        "tokenizer.ggml.tokens": [*tokens, "[PAD0]"],
        "tokenizer.ggml.merges": ["~ ~"],
        "tokenizer.ggml.scores": [*map(float, range(len(tokens))), -1.0],
        "tokenizer.ggml.token_type": [1] * 257 + [_CONTROL] * len(specials) + [_USER_DEFINED],
    }
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in (metadata | (keys or {})).items():
        if value is not None:
            writer.add_key_value(key, value, gguf.GGUFValueType.get_type(value))
    for name in tensors:
        writer.add_tensor(name, np.ones(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path
