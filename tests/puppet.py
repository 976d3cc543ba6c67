"""Makes a real model say what a test wants, so that all but the choice of tokens is at work."""

from collections import deque
from weakref import WeakKeyDictionary

import numpy as np

from ouzel.engine.sampler import Sampler
from tests import tiny
from tests.chat.calling import CUES, SPECIAL_TOKENS, encode


class Puppet:
    """Each request takes the next script. A token that the engine forbids stays forbidden."""

    def __init__(self, monkeypatch):
        self._scripts, self._playing, draw = deque(), WeakKeyDictionary(), Sampler.draw

        def scripted(sampler, logits, position):
            if sampler not in self._playing:
                self._playing[sampler] = self._scripts.popleft() if self._scripts else deque()
            script = self._playing[sampler]
            if script and np.isfinite(logits[token := script.popleft()]):
                return token
            return draw(sampler, logits, position)

        monkeypatch.setattr(Sampler, "draw", scripted)

    def plan(self, tokenizer, *texts):
        """The texts may hold special tokens."""
        self._scripts.extend(deque(tokenizer.encode(text)) for text in texts)

    def plan_answer(self, tokenizer, text):
        """Without BOS, and with a stop at its end. A ¦ splits a special token into plain ones."""
        self._scripts.append(deque([*encode(tokenizer, text), min(tokenizer.stop_ids)]))


def write_model(folder, family, ending=""):
    """A tiny model with a family's special tokens, whose chat prompts end with `ending`."""
    specials = SPECIAL_TOKENS[family]
    turns = "{% for m in messages %}{{ m.content }}" + specials[0] + "{% endfor %}"
    template = f"{{# {CUES.get(family)} #}}{turns}{{{{ {ending!r} }}}}"
    return tiny.write_with_tokens(folder / "tiny.gguf", specials, template)
