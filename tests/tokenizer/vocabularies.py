"""Tokenizers of Gemma's and Qwen's kinds, built by transformers and written in both formats."""

import json
import subprocess
import sys

import tokenizers

from tests.tokenizer.files import write_folder, write_gguf

GEMMA_VISIBLE = ["<|channel>", "<channel|>", "<|tool_response>", '<|"|>']  # to the converter
GEMMA_SPECIAL_TOKENS = ["<|turn>", "<turn|>", "<|think|>", *GEMMA_VISIBLE]
QWEN_SPECIAL_TOKENS = ["<|im_start|>", "<|im_end|>"]
QWEN_WORDS = ["<think>", "</think>", "<tool_call>", "</tool_call>", "<tool_response>"]

_CORPUS = (
    "the otter thought that the other otter's stone was the better one\n\n"
    "<b> </b> <i> </i>  deux   cafés\n\n\n\tx . y 12 123 น้ำแข็ง क्षेत्र e\u0301 aaaa aaa"
)


def _train(text, alphabet=(), specials=()):
    """Merges run across spaces, so a tokenizer that splits words in the wrong place shows it."""
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=400, initial_alphabet=list(alphabet), special_tokens=list(specials),
        max_token_length=6, show_progress=False,
    )  # fmt: skip
    backend = tokenizers.Tokenizer(tokenizers.models.BPE())
    backend.train_from_iterator([text], trainer)
    model = json.loads(backend.to_str())["model"]
    return model["vocab"], [tuple(pair) for pair in model["merges"]]


def gemma(vocabulary=None, merges=None, specials=GEMMA_SPECIAL_TOKENS):
    from transformers import GemmaTokenizer

    if vocabulary is None:
        named = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>"]
        whole = [*named, *specials, *(f"<0x{byte:02X}>" for byte in range(256))]
        vocabulary, merges = _train(_CORPUS.replace(" ", "▁"), specials=whole)
    return GemmaTokenizer(vocabulary, merges, extra_special_tokens=specials)


def qwen(vocabulary=None, merges=None):
    from transformers import Qwen3_5Tokenizer

    if vocabulary is None:
        byte_level = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
        [(spelled, _)] = byte_level.pre_tokenize_str(_CORPUS)
        vocabulary, merges = _train(spelled, alphabet=byte_level.alphabet())
    tokenizer = Qwen3_5Tokenizer(vocabulary, merges, extra_special_tokens=QWEN_SPECIAL_TOKENS)
    tokenizer.add_tokens([tokenizers.AddedToken(word, normalized=False) for word in QWEN_WORDS])
    return tokenizer


def as_folder(theirs, folder):
    theirs.save_pretrained(folder)
    return write_folder(folder, {})


def as_gguf(theirs, folder):
    """With the keys and token types of llama.cpp's converter, and filler at the end."""
    description = json.loads(theirs.backend_tokenizer.to_str())
    settings = {"bos_token": theirs.bos_token or theirs.eos_token, "eos_token": theirs.eos_token}
    changes = {"ggml.pre": "qwen35", "chat_template": theirs.chat_template}
    if description["model"]["byte_fallback"]:
        added = theirs.get_added_vocab()
        kinds = [
            4 if text in GEMMA_VISIBLE else 3 if text in added else 6 if text[:3] == "<0x" else 1
            for text in theirs.convert_ids_to_tokens(range(len(theirs)))
        ]
        changes |= {"ggml.model": "gemma4", "ggml.pre": None, "ggml.token_type": [*kinds, 5]}
    files = {"tokenizer.json": description, "tokenizer_config.json": settings}
    return write_gguf(folder, files, changes)


def measure_memory(path):
    """The MiB that a tokenizer keeps and peaks at, and the shares of its room that texts take."""
    code = """if True:
        import contextlib, pathlib, sys
        from ouzel import formats
        from ouzel.chat import loading as text
        from ouzel.memory import process

        before = process.resident_bytes()
        tokenizer = text.load_tokenizer(formats.open_checkpoint(pathlib.Path(sys.argv[1])))
        process.release_free_memory()
        print((process.resident_bytes() - before) >> 20)
        print((process.peak_resident_bytes() - before) >> 20)

        @contextlib.contextmanager
        def make_room(nbytes):
            process.release_free_memory()
            pathlib.Path("/proc/self/clear_refs").write_text("5")  # forgets the peak
            start = process.resident_bytes()
            yield
            if nbytes > 1 << 20:  # the process's size varies by more than a few ids take
                print((process.peak_resident_bytes() - start) / nbytes)

        for unit in ("x", " ", "a ", "a1", "1\\r", "水", "\\U0010fffd"):
            tokenizer.encode(unit * 131_100, make_room)
        tokenizer.encode(" ".join(map(str, range(20_000))), make_room)  # no word comes twice
    """
    output = subprocess.check_output([sys.executable, "-c", code, path])
    resident_mib, peak_mib, *shares = map(float, output.split())
    return resident_mib, peak_mib, shares
