"""Speculative decoding: guessing the next few tokens, so that one step can check them all.

A guess is kept only if it is the token that is drawn, and a draw depends only on the logits, the
seed and the position. So drafts change the speed, and never the answer.
"""
