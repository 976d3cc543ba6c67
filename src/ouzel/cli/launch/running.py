"""The client's process."""

import os
import signal
import subprocess

from ouzel.signals import on_termination


def run_client(command: list[str], environment: dict[str, str]) -> int:
    """Run the client on this terminal. Returns its exit status, as a shell would report it."""
    for name in ("NO_PROXY", "no_proxy"):  # a proxy must not be sent the conversation
        hosts = os.environ.get(name) or os.environ.get(name.swapcase())
        environment[name] = hosts if hosts == "*" else ",".join(filter(None, [hosts, "127.0.0.1"]))
    # The terminal sends Ctrl-C to the client too, which decides what it means.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        with subprocess.Popen(command, env=os.environ | environment) as process:
            on_termination(process.send_signal)
    finally:
        signal.signal(signal.SIGINT, interrupt)
    return process.returncode if process.returncode >= 0 else 128 - process.returncode
