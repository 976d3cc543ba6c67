"""Runs `ouzel` in forks of a process that has done the imports, which are most of a short run.

A fork has streams, an exit and a status of its own. Its resident size is not that of a new
process, and it would hide a missing import, so tests of those need the fixture `command`.
"""

import gc
import json
import os
import runpy
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from importlib import import_module
from pathlib import Path

TIMEOUT_SECONDS = 120

_PRELOADED = ("ouzel.cli", "ouzel.cli.display", "ouzel.batch", "ouzel.backends.cuda.backend")
_MESSAGE_BYTES = 1 << 16


class ForkServer:
    def __init__(self, *command):
        """`command` is another program that calls `serve`, if it is not to be `ouzel`."""
        command = command or (sys.executable, "-P", __file__)
        self._variables = _variables()
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            words = [*command, str(theirs.fileno())]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}  # as a fork's will be
            self._process = subprocess.Popen(words, pass_fds=[theirs.fileno()], **pipes)

    def has_our_variables(self):
        """Some are read at import, so a fork cannot be given others."""
        return self._variables == _variables()

    def run(self, arguments, stdin):
        reading, writing = os.pipe()
        with tempfile.TemporaryFile() as stdout, tempfile.TemporaryFile() as stderr:
            request = json.dumps([str(Path.cwd()), arguments]).encode()
            socket.send_fds(self._channel, [request], [reading, stdout.fileno(), stderr.fileno()])
            os.close(reading)
            with suppress(BrokenPipeError), os.fdopen(writing, "wb") as pipe:
                pipe.write(stdin)
            status = int(self._channel.recv(_MESSAGE_BYTES))
            assert status != -signal.SIGALRM, f"it took over {TIMEOUT_SECONDS} s"
            stdout.seek(0)
            stderr.seek(0)
            return subprocess.CompletedProcess(arguments, status, stdout.read(), stderr.read())

    def close(self):
        self._channel.close()
        self._process.communicate()


def _variables():
    return {name: value for name, value in os.environ.items() if name != "PYTEST_CURRENT_TEST"}


def serve(main):
    """Call `main` in a fork for each request, which gives it `sys.argv`."""
    channel = socket.socket(fileno=int(sys.argv[-1]))
    gc.freeze()  # or a fork's first collection would copy every page
    while True:
        request, streams, *_ = socket.recv_fds(channel, _MESSAGE_BYTES, 3)
        if not request:
            return
        if not (child := os.fork()):
            channel.close()
            _become_the_command(*json.loads(request), streams)
            main()
            sys.exit()
        for stream in streams:
            os.close(stream)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _become_the_command(folder, arguments, streams):
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    os.chdir(folder)
    signal.alarm(TIMEOUT_SECONDS)
    sys.argv[1:] = arguments


if __name__ == "__main__":
    for name in _PRELOADED:
        import_module(name)
    serve(lambda: runpy.run_module("ouzel", run_name="__main__"))
