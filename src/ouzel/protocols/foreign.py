"""Other engines' and other protocols' fields that we refuse, as they would change the answer."""

from collections.abc import Container, Mapping
from typing import Any

from ouzel.protocols.failures import bad_field

_SCHEMA = "give a JSON Schema in this protocol's own field, such as response_format"
_SAMPLERS = "sample with temperature, top_p, top_k, min_p and the penalties"
_ONE_ANSWER = "send a request for each answer"
_BUDGET = "limit the whole answer with max_tokens, or turn thinking off"
_CHAT = "use /v1/chat/completions"

# Remedy -> the fields that it is for, each with the values that turn it off, besides falsy ones.
_FIELDS: dict[str, dict[str, tuple[object, ...]]] = {
    _SCHEMA: dict.fromkeys((
        "grammar", "json_schema", "schema", "regex", "ebnf", "structured_outputs", "structural_tag",
        "guided_json", "guided_choice", "guided_regex", "guided_grammar", "output_format",
    ), ()) | {"response_format": ({"type": "text"},)},
    _SAMPLERS: dict.fromkeys((
        "mirostat", "mirostat_mode", "dry_multiplier", "xtc_probability", "dynatemp_range", "top_a",
        "smoothing_factor", "epsilon_cutoff", "eta_cutoff", "no_repeat_ngram_size", "penalty_alpha",
        "samplers", "repetition_detection", "logits_processors", "use_beam_search",
    ), ()) | dict.fromkeys(("typical_p", "typical", "tfs_z", "tfs", "num_beams"), (1,))
    | dict.fromkeys(("top_n_sigma", "adaptive_target", "repeat_last_n"), (-1,)),
    "forbid tokens with logit_bias": dict.fromkeys(
        ("bad_words", "bad_words_ids", "allowed_token_ids", "suppress_tokens"), ()
    ),
    "use stop, which is left out of the answer": dict.fromkeys(
        ("stop_token_ids", "stop_strings", "stop_regex", "include_stop_str_in_output"), ()
    ),
    _ONE_ANSWER: dict.fromkeys(("n", "best_of", "n_cmpl", "num_return_sequences"), (1,)),
    _BUDGET: dict.fromkeys(
        ("thinking_budget", "thinking_token_budget", "thinking_budget_tokens",
         "reasoning_budget_tokens"), (-1,),
    ),
    _CHAT: dict.fromkeys(("messages", "tools", "logprobs", "top_logprobs", "n_probs"), ()),
    "send it as a message with the role system": dict.fromkeys(
        ("system", "system_prompt", "instructions"), ()
    ),
    "use /v1/completions, with echo and logprobs": {"echo": (), "prompt_logprobs": ()},
    "put images in a message's content": {"images": (), "image_data": ()},
    "shorten the prompt yourself": {"truncate_prompt_tokens": ()},
    "the server chooses the template, by --chat-template": {"chat_template": ()},
    "merge the adapter into the model": {"lora": (), "lora_path": ()},
}  # fmt: skip


def refuse_foreign(document: Mapping[str, Any], known: Container[str]) -> None:
    """`known` are the fields that the body's own protocol reads."""
    for remedy, fields in _FIELDS.items():
        for name, neutral_values in fields.items():
            if name not in known and document.get(name) and document[name] not in neutral_values:
                raise bad_field(name, f"is not supported here; {remedy}")
    # A batch's line may use Ollama's plain field names for data, so only certain values count.
    if document.get("format") == "json" or isinstance(document.get("format"), dict):
        raise bad_field("format", f"is not supported here; {_SCHEMA}")
    for name in ("options", "extra_body"):
        if isinstance(document.get(name), dict) and document[name]:
            raise bad_field(name, "is not supported here; move its fields to the top of the body")
    for name in ("text", "output_config"):  # where Responses and Messages take a schema
        holder = document.get(name)
        form = holder.get("format") if name not in known and isinstance(holder, dict) else None
        if form and form != {"type": "text"}:
            raise bad_field(f"{name}.format", f"is not supported here; {_SCHEMA}")
    if document.get("do_sample") is False and document.get("temperature") != 0:
        raise bad_field("do_sample", "is not supported here; use a temperature of 0")
