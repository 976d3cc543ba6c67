"""Each HTTP API is a `Body`, which becomes a `Request`, and a `Reply`, which writes the answer."""

from ouzel.protocols.chat import ChatBody
from ouzel.protocols.completions import CompletionsBody
from ouzel.protocols.messages import MessagesBody
from ouzel.protocols.reply import Reply
from ouzel.protocols.responses import ResponsesBody
from ouzel.protocols.shapes import Body

__all__ = ["Body", "ChatBody", "CompletionsBody", "MessagesBody", "Reply", "ResponsesBody"]
