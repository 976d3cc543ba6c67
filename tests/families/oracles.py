"""The logits that a family's folder should give: transformers', or llama.cpp's if that lacks it."""

from tests import tiny
from tests.families import TOKENS, folders, llama_cpp


def expected_logits(request, family, folder):
    """For `TOKENS`. A test that needs llama.cpp is skipped without it."""
    if not family.shapes:
        return tiny.transformers_logits(folders.load_in_transformers(folder), TOKENS)
    peer = request.getfixturevalue("peer")
    path = llama_cpp.convert(peer, folder, family.gguf_layouts["plain"])
    return llama_cpp.logits(peer, path, TOKENS)
