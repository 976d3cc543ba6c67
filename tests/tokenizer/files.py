"""Granite's real tokenizer files, and tiny tokenizers made here, in both formats."""

import json
from functools import cache
from pathlib import Path

import gguf
import huggingface_hub
import numpy as np
import pytest
import tokenizers
from safetensors.numpy import save_file

from ouzel.chat.loading import load_template, load_tokenizer
from ouzel.chat.messages import checked_messages
from ouzel.formats import open_checkpoint

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
FILES = ["tokenizer.json", "tokenizer_config.json", "generation_config.json", "config.json"]


def write_folder(folder, files):
    for name, content in {"config.json": {}, **files}.items():
        if content is not None:
            text = content if isinstance(content, str) else json.dumps(content)
            (folder / name).write_text(text, encoding="utf-8")
    save_file({"weight": np.zeros(1, np.float32)}, folder / "model.safetensors")
    return open_checkpoint(folder)


def write_gguf(folder, files, changes=None):
    """Write the tokenizer as llama.cpp's converter does, then apply `changes` to its keys."""
    description, settings = files["tokenizer.json"], files["tokenizer_config.json"]
    added = {token["content"]: token for token in description["added_tokens"]}
    ids = description["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.get)
    kinds = [1 if text not in added else 3 if added[text]["special"] else 4 for text in tokens]
    values = {
        "ggml.model": "gpt2",
        "ggml.pre": "refact",
        "ggml.tokens": [*tokens, "[PAD]"],
        "ggml.token_type": [*kinds, 5],
        "ggml.merges": [" ".join(pair) for pair in description["model"]["merges"]],
        "ggml.bos_token_id": ids[settings["bos_token"]],
        "ggml.eos_token_id": ids[settings["eos_token"]],
        "ggml.add_bos_token": settings.get("add_bos_token"),
        "chat_template": settings.get("chat_template"),
    } | (changes or {})
    writer = gguf.GGUFWriter(folder / "model.gguf", "granitemoe")
    for key, value in values.items():
        if value is not None:
            writer.add_key_value(f"tokenizer.{key}", value, gguf.GGUFValueType.get_type(value))
    writer.add_tensor("weight", np.zeros(8, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return open_checkpoint(folder / "model.gguf")


@pytest.fixture(scope="session")
def granite_files():
    try:
        paths = [Path(huggingface_hub.hf_hub_download(GRANITE, name)) for name in FILES]
    except Exception as error:
        pytest.skip(f"cannot download the tokenizer of {GRANITE}: {error}")
    return {path.name: json.loads(path.read_bytes()) for path in paths}


@pytest.fixture(scope="session")
def _load_granite(granite_files, tmp_path_factory):
    """pytest keeps one value of a fixture, and would load both formats again for each file."""

    @cache
    def load(write):
        checkpoint = write(tmp_path_factory.mktemp("granite"), granite_files)
        return checkpoint, load_tokenizer(checkpoint)

    return load


@pytest.fixture(scope="session", params=[write_folder, write_gguf], ids=["folder", "gguf"])
def _loaded_granite(request, _load_granite):
    return _load_granite(request.param)


@pytest.fixture(scope="session")
def granite_checkpoint(_loaded_granite):
    return _loaded_granite[0]


@pytest.fixture(scope="session")
def granite(_loaded_granite):
    return _loaded_granite[1]


@pytest.fixture(scope="session")
def granite_template(granite_checkpoint, granite):
    return load_template(granite_checkpoint, granite)


@pytest.fixture(scope="session")
def transformers_tokenizer(granite_files, tmp_path_factory):
    from transformers import AutoTokenizer

    folder = tmp_path_factory.mktemp("transformers")
    write_folder(folder, granite_files)
    return AutoTokenizer.from_pretrained(folder)


class Tiny:
    """A tokenizer of the 256 bytes, "ab", and from 257 on, the added tokens."""

    BOS, EOS, TURN, THINK, SPACES, WORD = range(257, 263)

    def __init__(self, tmp_path_factory):
        self._new_folder = lambda: tmp_path_factory.mktemp("tiny")

    def files(self, **settings):
        byte_level = tokenizers.pre_tokenizers.ByteLevel
        vocabulary = {text: i for i, text in enumerate([*sorted(byte_level.alphabet()), "ab"])}
        backend = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("a", "b")]))
        backend.pre_tokenizer = byte_level(add_prefix_space=False)
        backend.decoder = tokenizers.decoders.ByteLevel()
        backend.add_special_tokens(["<s>", "</s>", "<|turn|>"])
        backend.add_tokens(["</think>", "    ", "café"])
        return {
            "tokenizer.json": json.loads(backend.to_str()),
            "tokenizer_config.json": {"bos_token": "<s>", "eos_token": "</s>", **settings},
        }

    def folder(self, changes=None, **settings):
        return write_folder(self._new_folder(), self.files(**settings) | (changes or {}))

    def gguf(self, changes=None, **settings):
        return write_gguf(self._new_folder(), self.files(**settings), changes)

    def template(self, source, format="folder", **settings):
        checkpoint = getattr(self, format)(chat_template=source, **settings)
        return load_template(checkpoint, load_tokenizer(checkpoint))


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    return Tiny(tmp_path_factory)


def encode_chat(template, messages, *, tools=None, add_generation_prompt=True, **variables):
    """Escaped and written by the template alone, with none of the writer's repairs."""
    escaped = template.escape_messages(checked_messages(messages), has_tools=tools is not None)
    variables["add_generation_prompt"] = add_generation_prompt
    text = template.render(escaped, template.escape(tools), **template.escape(variables))
    return template._tokenizer.encode(text)
