"""The errors that a user can cause or mend. Each message is one line: the cause, and what to do."""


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
