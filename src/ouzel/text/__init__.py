"""From text and messages to token ids, and back."""

from ouzel.text.calls import make_parser
from ouzel.text.loading import load_template, load_tokenizer
from ouzel.text.reasoning import Parts, ReasoningParser
from ouzel.text.streaming import Detokenizer, StopFilter
from ouzel.text.template import ChatTemplate
from ouzel.text.tokenizer import Tokenizer

__all__ = [
    "ChatTemplate",
    "Detokenizer",
    "Parts",
    "ReasoningParser",
    "StopFilter",
    "Tokenizer",
    "load_template",
    "load_tokenizer",
    "make_parser",
]
