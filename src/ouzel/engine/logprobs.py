"""How likely the model found a token, and its rivals."""

import numpy as np

from ouzel.engine.results import Logprob
from ouzel.graph import Floats
from ouzel.tokenizer import Tokenizer


def log_softmax(logits: Floats) -> Floats:
    shifted: Floats = logits - logits.max()
    shifted -= np.log(np.exp(shifted).sum(dtype=np.float64))
    return shifted


def describe(logprobs: Floats, token: int, rivals: int, tokenizer: Tokenizer) -> Logprob:
    def entry(token: int, top: tuple[Logprob, ...] = ()) -> Logprob:
        spelled = tokenizer.token_bytes(token)
        return Logprob(token=token, bytes=spelled, logprob=float(logprobs[token]), top=top)

    rivals = min(rivals, len(logprobs))
    best = np.argpartition(logprobs, -rivals)[-rivals:].tolist() if rivals else []
    return entry(token, tuple(map(entry, sorted(best, key=lambda id: (-logprobs[id], id)))))
