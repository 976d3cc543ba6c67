"""Keeps keys that are pressed during an answer from disturbing the screen."""

import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

_MARK_PASTES, _UNMARK_PASTES = "\x1b[?2004h", "\x1b[?2004l"


@contextmanager
def deferring_ctrl_c() -> Iterator[None]:
    """Delay Ctrl-C until the block ends: half a frame would leave the cursor at an unknown row."""
    presses = []
    handler = signal.signal(signal.SIGINT, lambda *_: presses.append(True))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
    if presses:
        signal.raise_signal(signal.SIGINT)


@contextmanager
def holding_keys() -> Iterator[None]:
    """What is typed or pasted waits, unseen and unchanged, for the next prompt."""
    if sys.platform == "win32":  # its console echoes only while it is read
        yield
    else:
        import termios

        before = termios.tcgetattr(sys.stdin)
        inputs, outputs, controls, local, *rest = before
        local = local & ~(termios.ECHO | termios.ICANON) | termios.NOFLSH
        held = [inputs & ~termios.ICRNL, outputs, controls, local, *rest]
        try:
            termios.tcsetattr(sys.stdin, termios.TCSANOW, held)
            print(_MARK_PASTES, end="", flush=True)
            yield
        finally:
            with suppress(termios.error):  # the terminal may be gone
                termios.tcsetattr(sys.stdin, termios.TCSANOW, before)
            print(_UNMARK_PASTES, end="", flush=True)
