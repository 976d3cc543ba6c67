"""`ouzel chat`: a conversation in the terminal."""

from ouzel.cli.chat.command import chat

__all__ = ["chat"]
