"""Text to token ids, and ids to streamed text."""

from ouzel.tokenizer.streaming import Detokenizer, StopFilter
from ouzel.tokenizer.tokenizer import Tokenizer

__all__ = ["Detokenizer", "StopFilter", "Tokenizer"]
