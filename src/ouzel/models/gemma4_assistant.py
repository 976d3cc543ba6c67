"""Gemma 4's assistant: a draft head of a few narrow layers, which have no keys or values.

Its inputs are a token's embedding and the hidden state before it. Each layer attends to the KV
cache of the model's last layer of its kind. A draft adds nothing to that cache, so all its tokens
have the position of the first.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from ouzel import elementary
from ouzel.errors import ModelError
from ouzel.formats import Checkpoint
from ouzel.graph import Names, Program, Tensor, Weights, ops, optimize, record, require_shape
from ouzel.models import decoder, gemma4
from ouzel.models.settings import Settings
from ouzel.models.text_model import with_text_config

_NAMES: Names = {
    **gemma4.NAMES,
    "input": ("pre_projection.weight", "nextn.pre_projection.weight"),
    "hidden_state": ("post_projection.weight", "nextn.post_projection.weight"),
}


def record_with_assistant(model: gemma4.Config, weights: Weights, assistant: Checkpoint) -> Program:
    config = _read_config(Settings(with_text_config(assistant)))
    cached = {bool(kind.window): _cache_shape(kind) for kind in model.layers}
    if any(cached.get(bool(kind.window)) != _cache_shape(kind) for kind in config.layers):
        raise ModelError(
            f"the key heads or the window of {assistant.name} are not those of "
            f"{weights.checkpoint.name}; use the assistant that was published for this model"
        )
    # Back ends tie an embedding to a matrix by its name, and the model has the same names.
    tensors = {n: replace(t, name=f"{n} (assistant)") for n, t in assistant.tensors.items()}
    own = Weights(replace(assistant, tensors=tensors), _NAMES)
    program = optimize(record(partial(_forward, model, weights)))
    draft = optimize(record(partial(_draft, config, own, weights)))
    own.require_all_used()
    return replace(program, draft=draft)


def _read_config(settings: Settings) -> gemma4.Config:
    settings.forbid("use_ordered_embeddings")
    settings.integer("sliding_window", "attention.sliding_window", least=2)
    return gemma4.Config(
        layers=tuple(map(gemma4.read_attention, settings.layers())),
        experts_per_token=0,
        norm_epsilon=settings.number("rms_norm_eps", "attention.layer_norm_rms_epsilon"),
        logit_cap=None,
        is_tied=settings.flag("tie_word_embeddings", None, True),
    )


def _cache_shape(kind: gemma4.Layer) -> tuple[int, int, int | None]:
    return kind.heads.key_count, kind.heads.size, kind.window


def _forward(config: gemma4.Config, weights: Weights, tokens: Tensor) -> Tensor:
    """`gemma4.forward`, with the same logits, which also saves the last hidden state."""
    x = gemma4.residuals(config, weights, tokens)
    ops.token_shift(gemma4.output_norm(config, weights, x))
    return gemma4.logits(config, weights, x)


def _draft(config: gemma4.Config, weights: Weights, model: Weights, tokens: Tensor) -> Tensor:
    """It gets one row a sequence, at the last cached position: one before the token's own."""
    embedded = gemma4.embed(model, tokens)
    x = ops.matmul(ops.join(embedded, ops.token_shift(embedded)), weights["input"])
    rotations = {kind: _rotations(kind, weights, tokens) for kind in dict.fromkeys(config.layers)}
    for index, kind in enumerate(config.layers):
        own = weights.layer(index)
        x = gemma4.layer(config, own, x, partial(_attention, config, kind, own, rotations[kind]))
    x = gemma4.output_norm(config, weights, x)
    ops.token_shift(ops.matmul(x, weights["hidden_state"], embedded.width))  # for the next token
    require_shape(weights["embedding"], model["embedding"].shape[0], None)
    return decoder.lm_head(ops.output_rows(x), weights, is_tied=config.is_tied)


def _rotations(kind: gemma4.Layer, weights: Weights, tokens: Tensor) -> list[Tensor]:
    """RoPE's rotation to the row's position, and a constant one from there to the token's."""
    frequencies = gemma4.rope_frequencies(kind, weights)
    rotation, angles = ops.rotation(tokens, frequencies), frequencies.tolist()
    step = np.array([*map(elementary.cos, angles), *map(elementary.sin, angles)], np.float32)
    return [rotation, ops.multiply_add(rotation, np.zeros_like(step), step)]


def _attention(
    config: gemma4.Config, kind: gemma4.Layer, weights: Weights, rotations: list[Tensor], x: Tensor
) -> Tensor:
    heads = kind.heads
    queries = ops.matmul(x, weights["query"], heads.count * heads.size)
    queries = ops.rms_norm(queries, weights.vector("query_norm", heads.size), config.norm_epsilon)
    for rotation in rotations:
        queries = ops.rope(queries, rotation, heads.size)
    window = kind.window and kind.window - 1  # the token's own place in it has no key
    attended = ops.attend_shared(queries, heads.key_count * heads.size, heads.size, 1, window)
    return ops.matmul(attended, weights["attention_output"], x.width)
