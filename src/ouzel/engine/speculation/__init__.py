"""Guessing the next few tokens, so that one step can check them all.

A guess is kept only if it is the token that is drawn, and a draw depends only on the logits, the
seed and the position. So drafts change the speed, and never the answer.
"""

from ouzel.engine.speculation.mtp import write_drafts
from ouzel.engine.speculation.speculator import DraftSource, Speculator

__all__ = ["DraftSource", "Speculator", "write_drafts"]
