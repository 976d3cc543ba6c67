"""Log-probabilities, from the logits of an answer or of a prompt."""

from typing import NamedTuple

import numpy as np

from ouzel import elementary
from ouzel.graph import Floats
from ouzel.llm.results import Logprob
from ouzel.tokenizer import Tokenizer


class Echo(NamedTuple):
    """A raw prompt, given back before its answer."""

    text: str
    first_bytes: bytes  # of its first token, which nothing predicts
    logprobs: list[Logprob]  # of all the others, if they were asked for
    has_added_start: bool = False  # the tokenizer added the first token, so the text lacks it


def describe(logprobs: Floats, token: int, alternatives: int, tokenizer: Tokenizer) -> Logprob:
    """One token's place among the log-probabilities of a whole vocabulary."""

    def entry(token: int, top: tuple[Logprob, ...] = ()) -> Logprob:
        spelled = tokenizer.token_bytes(token)
        return Logprob(token=token, bytes=spelled, logprob=float(logprobs[token]), top=top)

    count = min(alternatives, len(logprobs))
    return entry(token, tuple(map(entry, likeliest(logprobs, count) if count else ())))


def likeliest(logprobs: Floats, count: int) -> list[int]:
    """Ties go to the lower id. `argpartition` would settle them by the CPU's instruction set."""
    ids = np.flatnonzero(~(logprobs < np.partition(logprobs, -count)[-count]))
    best: list[int] = ids[np.argsort(-logprobs[ids], kind="stable")[:count]].tolist()
    return best


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max()
    shifted -= elementary.log(elementary.fast_exp(shifted).sum(dtype=np.float64))
    return shifted
