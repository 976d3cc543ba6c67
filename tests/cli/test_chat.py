import os
import re
import select
import signal
import subprocess
import sys

import pytest


def test_each_line_is_a_turn_that_builds_on_the_last(command, mixed_gguf, model):
    flags = ("--system=Hi.", "--max-tokens=8", "--seed=1", "--temperature=3", "--ignore-eos")
    result = command("chat", mixed_gguf, *flags, stdin=b"\xef\xbb\xbfone\r\n\r\n/exit\n")
    messages, expected = [{"role": "system", "content": "Hi."}], ""
    for line in ("one", "/exit"):
        messages.append({"role": "user", "content": line})
        text = model.chat(messages, max_tokens=8, seed=1, temperature=3, ignore_eos=True).text
        messages.append({"role": "assistant", "content": text})
        expected += text.removesuffix("\n") + "\n"
    assert (result.returncode, result.stdout) == (0, expected)
    assert len(re.findall("tokens cached", result.stderr)) == 1


def test_a_full_context_forgets_the_oldest_turns_and_says_so(forked_command, mixed_gguf):
    result = forked_command(
        "chat", mixed_gguf, "--context=150", "--max-tokens=9", stdin=b"go on\n" * 12
    )
    assert result.returncode == 0
    assert result.stderr.count("prompt: ") == 12
    assert "were forgotten" in result.stderr


def test_an_answer_that_the_context_cuts_says_so_with_the_remedy(forked_command, mixed_gguf):
    result = forked_command("chat", mixed_gguf, "--context=40", "--ignore-eos", stdin=b"hi\n")
    assert re.search("the context of 40 tokens is full.*use --context 80", result.stderr)


def test_in_a_terminal_ctrl_c_and_errors_end_only_the_turn(mixed_gguf):
    ours, theirs = pytest.importorskip("pty").openpty()

    def expect(pattern):
        seen = b""
        while not re.search(pattern, seen, re.DOTALL):
            assert select.select([ours], [], [], 60)[0], seen
            seen += os.read(ours, 4096)

    flags = ["--ignore-eos", "--temperature=9", "--context=3000", "--max-tokens=2900"]
    command = [sys.executable, "-m", "ouzel", "chat", mixed_gguf, *flags]
    ends = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    terminal = {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}  # ours tells no cursor position
    with subprocess.Popen(command, env=os.environ | terminal, **ends) as process:
        try:
            expect(b"> ")
            os.write(ours, b"hello\n")
            expect(rb"\?2004l.*\?2004h.{20}")  # the editor has left, and the answer has begun
            process.send_signal(signal.SIGINT)
            expect(b"stopped.*> ")
            os.write(ours, b"x" * 3001 + b"\n")
            expect(b"error: the prompt has 3019 tokens.*> ")
            os.write(ours, b"half a line")
            expect(b"line")
            os.write(ours, b"\x03")
            expect(b"/exit leaves.*> ")
            os.write(ours, b"\x04")
            assert process.wait(timeout=60) == 0
        finally:
            process.kill()
