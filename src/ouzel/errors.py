"""The errors that a user can cause or mend. Each message is one line: the cause, and what to do."""

from collections.abc import Sequence

_QUOTE_CHARACTERS = 100
_LISTED_NAMES = 4


class OuzelError(Exception):
    """The base of every error that Ouzel raises on purpose."""


class ModelError(OuzelError):
    """The model cannot be found, is damaged, or needs something that Ouzel does not have."""


class RequestError(OuzelError, ValueError):
    """An option, a prompt or a message is not valid."""


class ContextError(RequestError):
    """The prompt is longer than the context. For a huge one, `prompt_tokens` is an estimate."""

    def __init__(self, message: str, prompt_tokens: int = 0, context: int = 0) -> None:
        super().__init__(message)
        self.prompt_tokens = prompt_tokens
        self.context = context


class BudgetError(OuzelError):
    """The memory budget is too small. `smallest_bytes` is a budget that works."""

    def __init__(self, message: str, smallest_bytes: int = 0) -> None:
        super().__init__(message)
        self.smallest_bytes = smallest_bytes


class ReadError(OuzelError, OSError):
    """Reading weights failed after the model had been opened. The model stays usable."""


class ModelChangedError(ReadError):
    """A model's file was written to while it was open. The model must be loaded again."""


class AbortedError(OuzelError):
    """Ends the stream of a request that `Model.abort` has stopped."""


def quote(value: object) -> str:
    """Show a value in a message: short, and with control characters escaped."""
    text = repr(value[:_QUOTE_CHARACTERS] if isinstance(value, str | list) else value)
    text = " ".join(text.splitlines())  # NumPy wraps its arrays
    return text if len(text) <= _QUOTE_CHARACTERS else text[:_QUOTE_CHARACTERS] + "..."


def quote_some(names: Sequence[str], most: int = _LISTED_NAMES) -> str:
    """Show the first few names, and count the others."""
    shown = ", ".join(map(quote, names[:most]))
    others = len(names) - most
    return f"{shown} and {others:,} more" if others > 0 else shown


def one_line(message: object) -> str:
    """Someone else's message, made short and safe to print."""
    words = str(message)[:300].split()
    return "".join(c if c.isprintable() else "\ufffd" for c in " ".join(words))
