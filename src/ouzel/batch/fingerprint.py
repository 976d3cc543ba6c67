"""A digest that tells models apart in a moment, and is the same for a copy on another machine."""

from hashlib import sha256
from pathlib import Path

from ouzel.formats import Source, open_checkpoint
from ouzel.protocols.encoding import encode

_WHOLE_BYTES = 64 << 20  # a larger file is sampled
_SAMPLES = 2048  # spread over the whole model
_SAMPLE_BYTES = 4096
_CHUNK_BYTES = 1 << 20


def fingerprint(path: Path) -> str:
    checkpoint = open_checkpoint(path)
    starts: dict[Source, int] = dict.fromkeys(checkpoint.companions.values(), 0)  # first offsets
    for tensor in checkpoint.tensors.values():
        starts[tensor.source] = min(tensor.offset, starts.get(tensor.source, tensor.offset))
    stride = max(_SAMPLE_BYTES, sum(file.size for file in starts) // _SAMPLES)
    digests = sorted(_digest(file, start, stride) for file, start in starts.items())
    config = b"" if checkpoint.format == "gguf" else encode({**checkpoint.metadata})
    return sha256(config + b"".join(digests)).hexdigest()


def _digest(file: Source, header_bytes: int, stride: int) -> bytes:
    digest = sha256(b"%d" % file.size)
    whole_bytes = header_bytes if file.size > _WHOLE_BYTES else file.size
    for offset in range(0, whole_bytes, _CHUNK_BYTES):
        digest.update(file.read(offset, min(_CHUNK_BYTES, whole_bytes - offset)))
    for offset in range(whole_bytes, file.size, stride):
        digest.update(file.read(offset, min(_SAMPLE_BYTES, file.size - offset)))
    return digest.digest()
