"""The prompt cache on disk."""

import errno
import os
import random
import shutil
import stat
import sys

import pytest

import ouzel
from ouzel.engine.prefix_cache.folder import CacheFolder
from tests import chats, tiny
from tests.chats import OPENING_TOKENS

FIRST = chats.opening(600)
SECOND = chats.continued(FIRST)
ONE_KIND = pytest.mark.parametrize(  # of KV cache is enough for a quick run
    "path",
    ["gemma4-moe", *(pytest.param(n, marks=pytest.mark.slow) for n in ("granite", "qwen3_5-moe"))],
    indirect=True,
)


def files(folder):
    return sorted(file for file in folder.rglob("*") if file.is_file())


def pages(folder):
    return [file for file in files(folder) if not file.name.startswith(("weights", "usage"))]


@pytest.fixture
def afresh(ask, tmp_path):
    """Each call loads the model again."""

    def run(path, messages, **loading):
        with ouzel.load(path, **{"prompt_cache": tmp_path / "cache", **loading}) as model:
            answer, logits = ask(model, messages)
        return answer.stats, logits

    return run


@pytest.mark.parametrize("tokens", [4000, pytest.param(32_000, marks=pytest.mark.slow)])
def test_turn_two_after_a_restart_processes_only_what_follows_turn_one(path, afresh, tokens):
    first = chats.opening(tokens)
    before, _ = afresh(path, first)
    after, logits = afresh(path, chats.continued(first))
    assert after.cached_tokens >= before.prompt_tokens - OPENING_TOKENS > tokens
    assert logits == afresh(path, chats.continued(first), prompt_cache=None)[1]


def test_a_new_chat_after_a_restart_finds_its_system_prompt(path, afresh):
    afresh(path, FIRST)
    assert afresh(path, [FIRST[0], chats.turn("user", 50, seed=4)])[0].cached_tokens >= 150


@ONE_KIND
def test_a_prompt_is_on_disk_before_its_answer_ends(path, afresh, tmp_path):
    with ouzel.load(path, prompt_cache=tmp_path / "cache") as model:
        stream = model.stream(FIRST, ignore_eos=True)
        next(stream)
        assert afresh(path, SECOND)[0].cached_tokens > 600


@ONE_KIND
def test_a_later_turn_writes_no_page_again(path, afresh, tmp_path):
    afresh(path, FIRST)
    before = {file: file.stat().st_ino for file in files(tmp_path)}
    afresh(path, SECOND)
    assert all(file.stat().st_ino == inode for file, inode in before.items())
    assert len(files(tmp_path)) < 2 * len(before)


DAMAGES = {
    "a bit": lambda data: data[:99] + bytes([data[99] ^ 1]) + data[100:],
    "cut short": lambda data: data[:-1],
    "too long": lambda data: data + b"\0",
    "empty": lambda data: b"",
    "another version": lambda data: b"OUZELPC9" + data[8:],
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_file_is_dropped_and_written_anew(mixed_gguf, afresh, tmp_path, damage):
    path = mixed_gguf
    afresh(path, FIRST)
    [victim] = [file for file in pages(tmp_path) if file.name.startswith("full-320-")]
    victim.write_bytes(DAMAGES[damage](victim.read_bytes()))
    stats, logits = afresh(path, SECOND)
    assert 150 <= stats.cached_tokens < 320
    assert logits == afresh(path, SECOND, prompt_cache=None)[1]
    assert afresh(path, SECOND)[0].cached_tokens > 600


@ONE_KIND
def test_any_files_may_be_lost_or_mixed_up(path, afresh, tmp_path):
    expected = afresh(path, SECOND)[1]
    for rng in map(random.Random, range(4)):
        lost, first, second = rng.sample(files(tmp_path), 3)
        lost.unlink()
        shutil.copyfile(first, second)
        assert afresh(path, SECOND)[1] == expected


def test_other_weights_or_settings_find_nothing_and_a_copy_finds_everything(afresh, tmp_path):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["Q8_0"])
    afresh(path, FIRST)
    assert afresh(shutil.copy(path, tmp_path / "copy.gguf"), FIRST)[0].cached_tokens > 600
    assert afresh(path, FIRST, kv_type="float32")[0].cached_tokens == 0

    status, data = path.stat(), bytearray(path.read_bytes())
    data[len(data) // 2] ^= 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert afresh(path, FIRST)[0].cached_tokens == 0


def test_the_pages_suit_other_kernels_but_no_other_config(afresh, tmp_path, monkeypatch):
    path = tiny.write_folder(tmp_path / "model", tiny.transformers_model())
    first = afresh(path, FIRST)[0]
    monkeypatch.setenv("OUZEL_KERNELS", "portable")
    assert afresh(path, FIRST)[0].cached_tokens > 600 > first.cached_tokens
    config = path / "config.json"
    config.write_text(config.read_text().replace("500.0", "600.0"))
    assert afresh(path, FIRST)[0].cached_tokens == 0


@ONE_KIND
def test_the_size_is_capped_and_the_oldest_conversation_goes_first(path, afresh, tmp_path):
    afresh(path, FIRST)
    cap = sum(file.stat().st_size for file in files(tmp_path)) * 5 // 2
    for seed in (1, 2, 3):
        afresh(path, chats.opening(600, seed), prompt_cache_size=cap)
        assert sum(file.stat().st_size for file in files(tmp_path)) <= cap
    assert afresh(path, chats.opening(600, 2))[0].cached_tokens > 600
    assert afresh(path, FIRST)[0].cached_tokens < 32


@ONE_KIND
def test_a_system_prompt_does_not_age_while_its_conversation_goes_on(path, afresh, tmp_path):
    afresh(path, messages := FIRST)
    cap = sum(file.stat().st_size for file in files(tmp_path)) * 3
    for seed in range(7):
        afresh(path, messages := chats.continued(messages, seed), prompt_cache_size=cap)
    assert afresh(path, [FIRST[0], chats.turn("user", 50, seed=4)])[0].cached_tokens >= 159


def test_a_conversation_larger_than_the_cap_keeps_its_start(mixed_gguf, afresh, tmp_path):
    afresh(mixed_gguf, FIRST, prompt_cache_size="1MiB")
    assert sum(file.stat().st_size for file in files(tmp_path)) <= 1 << 20
    assert 300 < afresh(mixed_gguf, FIRST)[0].cached_tokens < 600


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX permissions")
def test_the_files_are_private_and_the_users_own_are_left_alone(mixed_gguf, afresh, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    afresh(mixed_gguf, FIRST, prompt_cache=tmp_path, prompt_cache_size="200KiB")
    assert (tmp_path / "notes.txt").read_text() == "mine"
    [folder] = filter(os.path.isdir, tmp_path.iterdir())
    modes = {stat.S_IMODE(entry.stat().st_mode) for entry in files(folder)}
    assert (stat.S_IMODE(folder.stat().st_mode), modes) == (0o700, {0o600})

    (tmp_path / "linked").mkdir()
    (tmp_path / "linked" / folder.name).symlink_to(folder)
    with pytest.raises(ouzel.RequestError, match="is a link"):
        ouzel.load(mixed_gguf, prompt_cache=tmp_path / "linked")


def test_a_full_disk_costs_one_warning_and_leaves_no_draft(
    mixed_gguf, ask, tmp_path, monkeypatch, caplog
):
    def refuse(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sys.modules[CacheFolder.__module__], "drop_from_page_cache", refuse)
    with ouzel.load(mixed_gguf, prompt_cache=tmp_path) as model:
        ask(model, FIRST)
        assert ask(model, SECOND)[0].stats.cached_tokens > 600
    assert sum("No space left" in message for message in caplog.messages) == 1
    assert [file.name for file in files(tmp_path)] in ([], ["lock"])


def test_a_folder_that_is_cleared_away_comes_back(mixed_gguf, ask, afresh, tmp_path):
    with ouzel.load(mixed_gguf, prompt_cache=tmp_path / "cache") as model:
        shutil.rmtree(tmp_path / "cache")
        ask(model, FIRST)
    assert afresh(mixed_gguf, SECOND)[0].cached_tokens > 600


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"prompt_cache": __file__}, "not a folder"),
        ({"prompt_cache": f"{__file__}/below"}, "cannot keep"),
        ({"prompt_cache": ""}, "must be a path"),
        ({"prompt_cache_size": "1GiB"}, "needs its folder"),
        ({"prompt_cache": "unmade", "prompt_cache_size": 10}, "holds nothing"),
    ],
    ids=["file", "below a file", "empty", "size alone", "no unit"],
)
def test_a_bad_folder_is_refused(mixed_gguf, options, cause):
    with pytest.raises(ouzel.RequestError, match=cause):
        ouzel.load(mixed_gguf, **options)
