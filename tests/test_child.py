import os
import re
import signal
import subprocess
import sys
import time
from operator import methodcaller
from pathlib import Path

import psutil
import pytest

from ouzel.child import Child, ChildEndedError


def test_the_object_keeps_its_state_and_gets_the_environment():
    with Child(list, "ab") as child:
        child.call(list.append, "c")
        assert child.call(list.copy) == ["a", "b", "c"]
    with Child(os.getenv, "ADDED", env={"ADDED": "yes"}) as child:
        assert child.call(str) == "yes"


def test_an_error_that_a_user_can_mend_is_raised_here_and_a_bug_ends_the_child(tmp_path):
    with Child(Path, tmp_path / "absent", stderr=subprocess.DEVNULL) as child:
        with pytest.raises(FileNotFoundError):
            child.call(Path.read_text)
        assert not child.has_ended()
        with pytest.raises(ChildEndedError, match="status 1;"):
            child.call(int)
        assert child.has_ended()


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_signal_is_told_by_its_status():
    with pytest.raises(ChildEndedError) as ended:
        Child(signal.raise_signal, signal.SIGTERM)
    assert ended.value.status == -signal.SIGTERM


def test_a_limit_ends_only_the_call_that_passes_it_even_with_the_gil_held():
    with Child(re.compile, "(a+)+$", stderr=subprocess.DEVNULL) as child:
        assert child.call_within(0.3, methodcaller("findall", "a")) == ["a"]
        time.sleep(0.4)
        assert not child.has_ended()
        with pytest.raises(TimeoutError):
            child.call_within(0.05, methodcaller("findall", "a" * 99 + "b"))
        assert child.has_ended()


def test_an_unguarded_script_runs_once_and_its_busy_child_ends_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import time, psutil\n"
        "from ouzel.child import Child\n"
        "child = Child(float, 60)\n"
        "print(psutil.Process().children()[0].pid, flush=True)\n"
        "child.call(time.sleep)\n"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, script], **pipes) as parent:
        assert psutil.pid_exists(int(parent.stdout.readline()))
        time.sleep(0.1)
        parent.kill()
        assert parent.communicate(timeout=10) == (b"", b"")  # the child holds standard error too


def test_what_native_code_prints_goes_to_standard_error_and_not_into_a_reply(capfd):
    with Child(int, 1) as child:
        assert child.call(os.write, b"noise\n") == 6
    assert capfd.readouterr().err == "noise\n"
