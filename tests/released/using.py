"""The first release's files, and a server to use."""

import re
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

FILES = Path(__file__).with_name("files")
OUZEL = [sys.executable, "-m", "ouzel"]


@contextmanager
def serving(*arguments):
    """The address of `ouzel serve`, on a free port of this machine."""
    words = [*OUZEL, "serve", "--port=0", *map(str, arguments)]
    with subprocess.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        try:
            said = ""
            while not (address := re.search(r"http://127\.0\.0\.1:\d+", said)):
                line = process.stderr.readline()
                assert line, said
                said += line
            yield address[0]
            process.terminate()
            assert "Traceback" not in process.communicate(timeout=30)[1]
        finally:
            process.kill()
