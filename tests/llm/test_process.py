"""A model inside someone else's program, with its threads, its forks and its exit."""

import subprocess
import sys
import textwrap

import pytest

from tests import tiny

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork and glibc")


def run(path, code):
    program = (
        f"import os, sys, threading, time, ouzel\npath = {str(path)!r}\n{textwrap.dedent(code)}"
    )
    return subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=120
    )


@pytest.mark.parametrize("work", ["generate('hi', ignore_eos=True)", "logits([1] * 8000)"])
def test_the_program_can_exit_while_a_daemon_thread_works(mixed_gguf, work):
    code = f"""
        model = ouzel.load(path)
        threading.Thread(target=lambda: model.{work}, daemon=True).start()
        time.sleep(0.3)
    """
    assert [run(mixed_gguf, code).returncode for _ in range(3)] == [0, 0, 0]


def test_a_forked_child_is_refused_and_exits_cleanly_and_the_parent_goes_on(mixed_gguf):
    code = """
        with ouzel.load(path) as model:
            before = model.logits([1, 2])
            if os.fork() == 0:
                try:
                    model.logits([1, 2])
                except ouzel.OuzelError as error:
                    sys.exit(str(error))
            print(os.waitstatus_to_exitcode(os.wait()[1]), (model.logits([1, 2]) == before).all())
    """
    result = run(mixed_gguf, code)
    assert result.stdout == "1 True\n"
    assert "does not survive a fork" in result.stderr


def test_threads_that_tokenize_stay_inside_the_budget(tmp_path):
    code = """
        with ouzel.load(path, memory="130MiB") as model:
            model.generate(list(range(256)), max_tokens=1)  # fills the expert cache
            together = threading.Barrier(32)

            def work():
                for _ in range(3):
                    model.tokenizer.encode("a\\n" * 10_000)
                    together.wait()

            threads = [threading.Thread(target=work) for _ in range(32)]
            for step in (threading.Thread.start, threading.Thread.join):
                for thread in threads:
                    step(thread)
            stats = model.generate([1], max_tokens=1).stats
            print(stats.peak_memory_bytes / model.budget_bytes)
    """
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F32"], layers=6, experts=32)
    assert 0.75 < float(run(path, code).stdout) <= 1


def test_the_logits_of_a_step_leave_the_process_with_it(tmp_path):
    """Once glibc has freed a block of up to 32 MiB, it keeps smaller ones in its heap."""
    code = """
        from ouzel.memory.process import resident_bytes
        with ouzel.load(path, device="cpu") as model:
            model.generate([1], max_tokens=1)
            before = resident_bytes()
            for count in (31, 30):
                list(model.batch([[n] for n in range(count)], max_tokens=1))
            model.generate([1], max_tokens=1)
            print((resident_bytes() - before) >> 20)
    """

    def widen(tensors):
        kind, rows = tensors["token_embd.weight"]
        tensors["token_embd.weight"] = kind, rows.repeat(1000, axis=0)  # 1 MiB of logits a row

    path = tiny.write_gguf(tmp_path / "wide.gguf", ["Q4_0"], layers=1, edit=widen)
    assert int(run(path, code).stdout) < 10
