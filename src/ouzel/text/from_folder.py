"""The tokenizer and the chat templates in the files beside safetensors."""

from typing import Any

import tokenizers

from ouzel.errors import ModelError
from ouzel.formats import Checkpoint, read_json, read_text
from ouzel.text.merges import checked_merges
from ouzel.text.tokenizer import Tokenizer, one_line


def read_tokenizer(checkpoint: Checkpoint) -> Tokenizer:
    if "tokenizer.json" not in checkpoint.companions:
        raise ModelError(f"{checkpoint.name} has no tokenizer.json; download it into that folder")
    bos_id = _check_and_find_bos(checkpoint)
    backend = tokenizers.Tokenizer.from_str(read_text(checkpoint.companions["tokenizer.json"]))
    backend.model.dropout = None  # random merges are for training
    backend.post_processor = None

    settings = _settings(checkpoint, "tokenizer_config.json")
    named_tokens = _named_tokens(_settings(checkpoint, "special_tokens_map.json"))
    named_tokens |= _named_tokens(settings)
    named_ids = {name: backend.token_to_id(text) for name, text in named_tokens.items()}
    if bos_id is None and settings.get("add_bos_token"):
        bos_id = named_ids.get("bos_token")

    stop_ids = _listed_stop_ids(checkpoint)
    if (eos_id := named_ids.get("eos_token")) is not None:
        stop_ids.append(eos_id)
    return Tokenizer(backend, bos_id=bos_id, stop_ids=stop_ids, named_tokens=named_tokens)


def read_templates(checkpoint: Checkpoint) -> dict[str, str]:
    if "chat_template.jinja" in checkpoint.companions:
        return {"default": read_text(checkpoint.companions["chat_template.jinja"])}
    for file_name in ("tokenizer_config.json", "chat_template.json"):
        match _settings(checkpoint, file_name).get("chat_template"):
            case str(source):
                return {"default": source}
            case list(entries):
                return dict(filter(None, map(_named_template, entries)))
    return {}


def _named_template(entry: object) -> tuple[str, str] | None:
    match entry:
        case {"name": str(name), "template": str(source)}:
            return name, source
    return None


def _settings(checkpoint: Checkpoint, file_name: str) -> dict[str, Any]:
    source = checkpoint.companions.get(file_name)
    return read_json(source) if source is not None else {}


def _check_and_find_bos(checkpoint: Checkpoint) -> int | None:
    """Parse tokenizer.json apart from `tokenizers`, so that the two peaks do not add up."""
    description = _settings(checkpoint, "tokenizer.json")
    model, decoder = description["model"], description.get("decoder") or {}
    kind = f"{decoder.get('type', 'plain')} {model.get('type', 'BPE')}"
    if kind != "ByteLevel BPE" or model.get("continuing_subword_prefix"):
        raise ModelError(
            f"{checkpoint.name} has an unsupported kind of tokenizer ({one_line(kind)}); "
            "use a model with a byte-level BPE tokenizer"
        )
    for _ in checked_merges(model["merges"], model["vocab"]):
        pass

    processor = description.get("post_processor") or {}
    for step in processor.get("processors", [processor]):
        match step:
            case {"single": [{"SpecialToken": {"id": name}}, *_]}:
                return int(step["special_tokens"][name]["ids"][0])
    return None


def _named_tokens(settings: dict[str, Any]) -> dict[str, str]:
    extra = settings.get("extra_special_tokens")
    tokens = {}
    for name, value in (settings | (extra if isinstance(extra, dict) else {})).items():
        match value:
            case str(text) | {"content": str(text)} if name.endswith("_token"):
                tokens[name] = text
    return tokens


def _listed_stop_ids(checkpoint: Checkpoint) -> list[int]:
    """Each file tends to list only some of the tokens that end a turn."""
    config = checkpoint.metadata
    generation = _settings(checkpoint, "generation_config.json")
    ids: list[object] = []
    for settings in (config, config.get("text_config") or {}, generation):
        listed = settings.get("eos_token_id")
        ids += listed if isinstance(listed, list) else [listed]
    return [token for token in ids if type(token) is int and token >= 0]
