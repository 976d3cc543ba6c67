"""The names of models on the hub: `ORG/NAME[:QUANT]`, and the short names that stand for some."""

import re
from dataclasses import dataclass, replace
from urllib.parse import parse_qs, unquote

from ouzel.errors import ModelError

_WORD = r"\w(?:[\w.-]{0,94}\w)?"
_ID = re.compile(rf"(?P<name>{_WORD}(?:/{_WORD})?)(?::(?P<tag>\w[\w./+-]*))?", re.ASCII)
_ADDRESS = re.compile(
    r"(?:https?://)?(?:www\.)?(?:huggingface|hf)\.co/(?P<id>[^/?#]+/[^/?#]+)"
    r"(?:/(?P<view>tree|blob|resolve|raw)/(?P<revision>[^/?#]+)(?:/(?P<path>[^?#]*?))?)?"
    r"/?(?:\?(?P<query>[^#]*))?(?:#.*)?"
)
_FILE_SUFFIXES = (".gguf", ".safetensors", ".json", ".bin")


@dataclass(frozen=True)
class HubId:
    repository: str
    tag: str | None = None

    def __str__(self) -> str:
        return f"{self.repository}:{self.tag}" if self.tag else self.repository


SHORT_NAMES = {
    "granite3.1-1b": HubId("ibm-granite/granite-3.1-1b-a400m-instruct"),
    "gemma4-26b": HubId("google/gemma-4-26B-A4B-it-qat-q4_0-gguf", "Q4_0"),
    "gemma4-31b": HubId("google/gemma-4-31B-it-qat-q4_0-gguf", "Q4_0"),
    "qwen3.5-27b": HubId("unsloth/Qwen3.5-27B-GGUF", "Q4_K_M"),
    "qwen3.5-35b": HubId("unsloth/Qwen3.5-35B-A3B-GGUF", "Q4_K_M"),
    "qwen3.5-122b": HubId("unsloth/Qwen3.5-122B-A10B-GGUF", "Q4_K_M"),
    "qwen3.5-397b": HubId("unsloth/Qwen3.5-397B-A17B-GGUF", "Q4_K_M"),
    "qwen3.6-35b": HubId("unsloth/Qwen3.6-35B-A3B-GGUF", "UD-Q4_K_M"),
    "qwen3-4b": HubId("Qwen/Qwen3-4B-GGUF", "Q4_K_M"),
    "qwen3-8b": HubId("Qwen/Qwen3-8B-GGUF", "Q4_K_M"),
    "qwen3-30b": HubId("Qwen/Qwen3-30B-A3B-GGUF", "Q4_K_M"),
    "qwen3-coder-30b": HubId("unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF", "Q4_K_M"),
    "qwen3-next-80b": HubId("Qwen/Qwen3-Next-80B-A3B-Instruct-GGUF", "Q4_K_M"),
    "gpt-oss-20b": HubId("ggml-org/gpt-oss-20b-GGUF", "MXFP4"),
    "gpt-oss-120b": HubId("ggml-org/gpt-oss-120b-GGUF", "MXFP4"),
    "glm-4.5-air": HubId("unsloth/GLM-4.5-Air-GGUF", "Q4_K_M"),
    "glm-4.7-flash": HubId("unsloth/GLM-4.7-Flash-GGUF", "Q4_K_M"),
    "nemotron-3-nano-30b": HubId("unsloth/Nemotron-3-Nano-30B-A3B-GGUF", "Q4_K_M"),
    "lfm2.5-8b": HubId("LiquidAI/LFM2.5-8B-A1B-GGUF", "Q4_K_M"),
    "minimax-m2.7": HubId("unsloth/MiniMax-M2.7-GGUF", "UD-Q4_K_S"),
    "llama3.2-1b": HubId("bartowski/Llama-3.2-1B-Instruct-GGUF", "Q4_K_M"),
    "llama3.2-3b": HubId("bartowski/Llama-3.2-3B-Instruct-GGUF", "Q4_K_M"),
    "llama3.1-8b": HubId("bartowski/Meta-Llama-3.1-8B-Instruct-GGUF", "Q4_K_M"),
    "llama3.3-70b": HubId("bartowski/Llama-3.3-70B-Instruct-GGUF", "Q4_K_M"),
    "smollm2-135m": HubId("HuggingFaceTB/SmolLM2-135M-Instruct"),
}


def parse_id(text: str) -> HubId | None:
    if address := _ADDRESS.fullmatch(text):
        return _parse_address(address)
    # A mistyped path must not be sent to the hub.
    is_path = (
        text.partition(":")[0].lower().endswith(_FILE_SUFFIXES) or "--" in text or ".." in text
    )
    if is_path or not (match := _ID.fullmatch(text)):
        return None
    if "/" in match["name"]:
        return HubId(match["name"], match["tag"])
    known = SHORT_NAMES.get(match["name"].lower())
    return known and replace(known, tag=match["tag"] or known.tag)


def _parse_address(address: re.Match[str]) -> HubId | None:
    """The model that a page of the hub shows: a repository, a folder of it, or a file."""
    if not address[0].isprintable() or not (model := parse_id(address["id"])):
        return None
    if address["revision"] not in (None, "main"):
        raise ModelError(
            f"{address[0]} is on the revision {address['revision']}, and only main is fetched; "
            "write main there, or get it with `hf download --revision` and give its path"
        )
    shown = parse_qs(address["query"] or "").get("show_file_info")  # the hub's viewer of headers
    path = shown[0] if shown else unquote(address["path"] or "")
    if not path.isprintable():
        return None
    if path.lower().endswith(".gguf"):
        return replace(model, tag=path)
    folder = path if address["view"] == "tree" and not shown else path.rpartition("/")[0]
    return replace(model, tag=f"{folder}/") if folder else model
