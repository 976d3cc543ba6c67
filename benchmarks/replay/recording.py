"""Granite holds a chat, and the NumPy back end gives every router's picks for its tokens."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import ouzel
from ouzel.backends.base import Span
from ouzel.backends.reference import Array, ReferenceBackend
from ouzel.engine.kv_cache import KvCache
from ouzel.formats import open_checkpoint
from ouzel.graph import Op, Program, nodes
from ouzel.memory import Inventory, Ledger, Needs, make_plan, take_inventory
from ouzel.models import record_model

ANSWER_TOKENS = 300
CHUNK_TOKENS = 700  # bounds the memory that attention takes
QUESTION = "<|start_of_role|>user<|end_of_role|>{}<|end_of_text|>\n"
ANSWER = "<|start_of_role|>assistant<|end_of_role|>"
END = "<|end_of_text|>\n"


class _Listener(ReferenceBackend):
    def __init__(self, program: Program, inventory: Inventory) -> None:
        super().__init__(program, inventory)
        self.routes: dict[Op, list[Array]] = {}  # picks, by chunk

    def _compute(self, op: Op, span: Span, *inputs: Array) -> Sequence[Array]:
        results = super()._compute(op, span, *inputs)
        if isinstance(op, nodes.Route):
            self.routes.setdefault(op, []).append(results[0])
        return results


def record(model: Path, questions: Sequence[str], path: Path) -> None:
    tokens, prompt = _chat(model, questions)
    picks, experts = _route(model, tokens)
    unfinished = path.with_suffix(".part.npz")
    np.savez(unfinished, experts=picks, prompt=prompt, n_experts=experts)
    unfinished.replace(path)


def _chat(path: Path, questions: Sequence[str]) -> tuple[list[int], list[bool]]:
    """All the tokens, and which of them belong to a prompt."""
    tokens: list[int] = []
    prompt: list[bool] = []
    with ouzel.load(path, context=4096) as model:
        for turn, question in enumerate(questions):
            asked = model.tokenizer.encode(END * (turn > 0) + QUESTION.format(question) + ANSWER)
            answer = model.generate(tokens + asked, max_tokens=ANSWER_TOKENS, seed=turn).tokens
            tokens += asked + answer
            prompt += [True] * len(asked) + [False] * len(answer)
    return tokens, prompt


def _route(path: Path, tokens: list[int]) -> tuple[Array, int]:
    """The picks [token, layer, pick], and how many experts a layer has."""
    program = record_model(open_checkpoint(path)).program
    inventory = take_inventory(program, float32_kv=False)
    listener = _Listener(program, inventory)
    needs = Needs(inventory, listener.activation_bytes, program.vocabulary, fixed_bytes=0)
    state = KvCache(Ledger(make_plan(needs, 1 << 40, None, len(tokens) + 1), listener))
    for start in range(0, len(tokens), CHUNK_TOKENS):
        chunk = tokens[start : start + CHUNK_TOKENS]
        span = state.span(chunk, outputs=len(chunk))  # so that the last layer sees every row
        logits = np.empty((len(chunk), program.vocabulary), np.float32)
        listener.run([span], logits, lambda share: None)
        state.commit(span)
    picks = np.stack([np.concatenate(chunks) for chunks in listener.routes.values()], 1)
    return picks.astype(np.int16), program.all(nodes.Experts)[0].count
