"""Each protocol is a `Body`, which becomes a `Request`, and a `Reply`, which words the answer."""

from ouzel.protocols.chat import ChatBody
from ouzel.protocols.completions import CompletionsBody
from ouzel.protocols.messages import MessagesBody
from ouzel.protocols.models import model_entry, model_list
from ouzel.protocols.reply import Reply
from ouzel.protocols.responses import ResponsesBody
from ouzel.protocols.shapes import Body

__all__ = [
    "Body", "ChatBody", "CompletionsBody", "MessagesBody", "Reply", "ResponsesBody",
    "model_entry", "model_list",
]  # fmt: skip
