"""The signals that ask a process to end, other than Ctrl-C."""

import signal
import sys
from collections.abc import Callable


def on_termination(handler: Callable[[int], object]) -> None:
    """It gets the number of a `kill` or of a closed terminal. What `nohup` ignores stays so."""
    for name in ("SIGTERM", "SIGHUP"):
        if (number := getattr(signal, name, None)) and signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, lambda received, _: handler(received))


def exit_on_termination() -> None:
    """With the status that a shell would report, and with every `finally` on the way."""
    on_termination(lambda number: sys.exit(128 + number))
