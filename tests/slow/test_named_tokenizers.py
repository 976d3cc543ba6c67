"""The tokenizers that GGUF files name against llama.cpp's, and tiktoken's ranks at full size."""

import os
import subprocess
import sys
import unicodedata
from pathlib import Path

import pytest

from ouzel.chat.loading import load_tokenizer
from ouzel.formats import open_checkpoint
from tests.tokenizer import scripts
from tests.tokenizer.scripts import CASED, FRAGMENTS, PLAIN, RARE_HAN, WHOLE_WORD
from tests.tokenizer.vocabularies import measure_memory

pytestmark = pytest.mark.slow

# What llama.cpp treats as the publisher does. It knows the case of ASCII letters only, takes no
# notice of case or marks for Kimi, and looks up whole words neither for Kimi nor for gpt-oss.
EVERYTHING = [*FRAGMENTS, WHOLE_WORD]
ASCII_CASE = [*PLAIN, *RARE_HAN, "HTTP", "น้ำ", "क्षेत्र"]
COMPARABLE = {
    "bailingmoe2": EVERYTHING,
    "deepseek-v3": EVERYTHING,
    "glm4": EVERYTHING,
    "glm5": EVERYTHING,
    "gpt-4o": ASCII_CASE,
    "joyai-llm": EVERYTHING,
    "kimi-k2": [fragment for fragment in PLAIN + CASED if fragment == fragment.lower()],
    "lfm2": EVERYTHING,
    "llama-bpe": EVERYTHING,
    "minimax-m2": [*ASCII_CASE, WHOLE_WORD],
    "pixtral": [*ASCII_CASE, WHOLE_WORD],
    "qwen2": EVERYTHING,
    "qwen35": EVERYTHING,
    "smollm": EVERYTHING,
    "tekken": [*ASCII_CASE, WHOLE_WORD],
}
COMPOSING = ("bailingmoe2", "minimax-m2", "qwen2", "qwen35")  # llama.cpp leaves it to callers


@pytest.fixture(scope="module")
def peer_tokens(peer, tmp_path_factory):
    program = tmp_path_factory.mktemp("peer") / "peer_tokens"
    source, compiler = Path(__file__).with_name("peer_tokens.cpp"), os.environ.get("CXX", "c++")
    includes = [f"-I{peer}/llama.cpp/{name}" for name in ("include", "ggml/include")]
    libraries = [f"-L{peer}/bin", f"-Wl,-rpath,{peer.resolve()}/bin", "-lllama"]
    subprocess.run([compiler, "-w", source, "-o", program, *includes, *libraries], check=True)

    def encode(path, texts):
        data = b"".join(text.encode() + b"\xff" for text in texts)
        output = subprocess.check_output([program, path], input=data, stderr=subprocess.DEVNULL)
        return [list(map(int, line.split())) for line in output.splitlines()]

    return encode


@pytest.mark.parametrize("pre", COMPARABLE)
def test_ids_equal_those_of_llama_cpp(peer_tokens, tmp_path, pre):
    changes = {"ggml.bos_token_id": None, "ggml.eos_token_id": None}
    checkpoint = scripts.write_named(tmp_path, pre, changes=changes)
    texts = scripts.texts(1000, [*COMPARABLE[pre], "</s>"])
    given = [unicodedata.normalize("NFC", text) for text in texts] if pre in COMPOSING else texts
    tokenizer = load_tokenizer(checkpoint)
    for text, ids in zip(texts, peer_tokens(checkpoint.name, given), strict=True):
        assert tokenizer.encode(text) == ids, text


@pytest.fixture(scope="module")
def ranks(peer):
    """Qwen's, which also began as a tiktoken file, filled up to as many as Kimi has."""
    metadata = open_checkpoint(peer / "llama.cpp/models/ggml-vocab-qwen2.gguf").metadata
    texts = list(metadata["tokenizer.ggml.tokens"])[:151_643]
    texts += [f"filler{number}" for number in range(len(texts), 163_584)]
    return scripts.as_ranks({text: token for token, text in enumerate(texts)})


def test_a_long_text_has_the_ids_of_tiktoken(peer, ranks, tmp_path):
    pages = sorted((peer / "llama.cpp/docs").glob("*.md"))
    text = "".join(page.read_text() for page in pages)[:200_000] + "".join(scripts.texts(3000))
    ours = load_tokenizer(scripts.write_kimi(tmp_path, ranks))
    assert ours.encode(text) == scripts.kimi_encoding(ranks).encode(text, allowed_special="all")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_kimis_tokenizer_is_small_and_keeps_to_the_room_that_it_asks_for(ranks, tmp_path):
    scripts.write_kimi(tmp_path, ranks)
    resident_mib, peak_mib, shares = measure_memory(tmp_path)
    assert resident_mib < 25
    assert peak_mib < 60
    assert max(shares) < 1
