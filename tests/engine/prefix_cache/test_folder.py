"""The prompt cache's folder: its cost, its size, and processes that share it or are killed."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

import ouzel
from ouzel.engine.prefix_cache.folder import CacheFolder
from tests import tiny

PAGE = bytes(8000)  # which takes two blocks


def put(folder, *names):
    folder.put(dict.fromkeys(names, len(PAGE)), lambda _: memoryview(PAGE))


def stored_bytes(folder):
    sizes = [file.stat().st_size for file in folder.path.iterdir()]
    return sum(size + -size % 4096 for size in sizes)


@pytest.mark.parametrize("is_full", [False, True], ids=["with room", "full"])
@pytest.mark.parametrize("many", [1600, pytest.param(16_000, marks=pytest.mark.slow)])
def test_a_request_touches_no_more_files_in_a_large_folder(
    mixed_gguf, tmp_path, monkeypatch, many, is_full
):
    def calls_beside(count):
        (folder := tmp_path / str(count) / "ouzel-prompts-v1").mkdir(parents=True)
        for index in range(count):
            (folder / f"full-32-{index:032x}").write_bytes(b"x")
        size, calls = count * 4096 if is_full else "1GiB", []

        def counting(name, call):
            return lambda *given, **named: calls.append(name) or call(*given, **named)

        loading = {"prompt_cache": folder.parent, "prompt_cache_size": size}
        with ouzel.load(mixed_gguf, **loading) as model, monkeypatch.context() as patch:
            for name in ("scandir", "listdir", "stat", "lstat", "utime", "unlink", "open"):
                patch.setattr(os, name, counting(name, getattr(os, name)))
            for seed in range(3):
                model.generate(tiny.random_tokens(70, seed), max_tokens=1)
        assert {"scandir", "listdir"}.isdisjoint(calls)
        return len(calls)

    assert calls_beside(many) == calls_beside(400)


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_the_draft_of_a_killed_process_is_swept(tmp_path):
    program = """if True:
        import os, pathlib, sys
        from ouzel.engine.prefix_cache.folder import CacheFolder
        os.replace = lambda *_: os.kill(os.getpid(), 9)
        CacheFolder(pathlib.Path(sys.argv[1]), 1 << 20).put({"a": 1}, lambda _: memoryview(b"x"))
    """
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -9
    assert list(tmp_path.glob("*/draft-*"))
    CacheFolder(tmp_path, 1 << 20)
    assert not list(tmp_path.glob("*/draft-*"))


def test_a_sweep_loses_no_file_that_another_process_is_writing(tmp_path, monkeypatch):
    folder, replace = CacheFolder(tmp_path, 1 << 20), os.replace

    def after_a_sweep(*paths):
        monkeypatch.undo()
        monkeypatch.setattr(f"{CacheFolder.__module__}._LOCK_SECONDS", 0.05)  # the writer holds it
        CacheFolder(tmp_path, 1 << 20)
        replace(*paths)

    monkeypatch.setattr(os, "replace", after_a_sweep)
    put(folder, "a")
    assert folder.read("a", memoryview(bytearray(len(PAGE))))


def test_those_who_share_a_folder_keep_one_limit_and_remove_the_least_lately_used(tmp_path):
    limit = 10 * 8192 + 4096
    folders = [CacheFolder(tmp_path, limit) for _ in range(3)]
    for index in range(300):  # enough to fill the file of the usage
        put(folders[index % 3], str(index))
        folders[0].touch(["0"])
        assert stored_bytes(folders[0]) <= limit
    assert [n for n in range(300) if folders[0].has(str(n))] == [0, *range(291, 300)]


def test_writers_at_the_same_time_leave_the_folder_within_its_limit(tmp_path):
    limit = 40 * 8192
    folders = [CacheFolder(tmp_path, limit) for _ in range(3)]

    def write(writer):
        for index in range(60):
            put(folders[writer], f"{writer}-{index}")

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(write, range(3)))
    assert limit // 2 < stored_bytes(folders[0]) <= limit


@pytest.mark.parametrize("damage", [b"", b"nonsense", b"odd", None])
def test_a_damaged_or_lost_usage_is_counted_again(tmp_path, damage):
    folder = CacheFolder(tmp_path, 3 * 8192 + 4096)
    put(folder, "c", "b", "a")
    usage = folder.path / "usage"
    usage.unlink() if damage is None else usage.write_bytes(damage)
    put(folder, "d")
    assert list(filter(folder.has, "abcd")) == ["b", "c", "d"]
