import errno
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub import constants

from ouzel.hub import cache_folder, download, locate, pull, remote_file, saving
from ouzel.models import check_config
from tests.formats.files import write_gguf
from tests.hub.mock import refusal, serving

NAME = "Q4_0/m-Q4_0.gguf"
SIZE, NINE_TENTHS = 100_000, 90_000
DATA = np.random.default_rng(0).bytes(SIZE)


@pytest.fixture(autouse=True)
def published(hub):
    hub.files[NAME] = DATA


def saved():
    """The sizes of the files in the cache, without links, locks and the name of the commit."""
    files = (path for path in cache_folder().glob("models--*/**/*") if path.is_file())
    return [path.stat().st_size for path in files if not path.is_symlink() and path.name != "main"]


def break_off(hub):
    hub.cuts = [NINE_TENTHS, 0]
    assert "try again" in refusal("org/tiny")
    assert saved() == [NINE_TENTHS]
    hub.forget()


def watching(reports):
    @contextmanager
    def watch(download):
        reports.append(download)
        yield lambda *report: reports.append(report)

    return watch


@pytest.mark.parametrize("lists_hashes", [True, False])
def test_the_hubs_client_finds_what_was_downloaded(hub, lists_hashes):
    hub.lists_hashes = lists_hashes
    path = locate("org/tiny")
    assert huggingface_hub.hf_hub_download("org/tiny", NAME, local_files_only=True) == str(path)
    assert (path.resolve().name, path.read_bytes()) == (hub.digest(NAME), DATA)
    assert huggingface_hub.scan_cache_dir().warnings == []


def test_only_the_rest_is_fetched_after_a_failure(hub):
    break_off(hub)
    reports = []
    assert locate("org/tiny", watch=watching(reports)).read_bytes() == DATA
    assert (hub.sent_bytes[NAME], saved()) == (SIZE - NINE_TENTHS, [SIZE])
    assert (reports[0].total_bytes, reports[0].missing_bytes) == (SIZE, SIZE - NINE_TENTHS)
    assert (reports[1][0], reports[-1][0]) == (NINE_TENTHS, SIZE)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("name", ["SIGKILL", pytest.param("SIGINT", marks=pytest.mark.slow)])
def test_a_killed_pull_goes_on_from_there(hub, name):
    hub.cuts = [NINE_TENTHS]
    hub.may_hang_up.clear()
    command = [sys.executable, "-m", "ouzel", "pull", "org/tiny"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        deadline = time.monotonic() + 60
        while saved() != [NINE_TENTHS] and time.monotonic() < deadline and process.poll() is None:
            time.sleep(0.01)
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.stderr.read()
    hub.forget()
    assert locate("org/tiny").read_bytes() == DATA
    assert (hub.sent_bytes[NAME], saved()) == (SIZE - NINE_TENTHS, [SIZE])


def test_broken_connections_are_made_again_while_they_bring_something(hub):
    hub.cuts = [10, 20, 30]
    assert (locate("org/tiny").read_bytes(), hub.sent_bytes[NAME]) == (DATA, SIZE)


@pytest.mark.parametrize(("has_ranges", "requests"), [(True, 3), (False, 1)])
def test_a_huge_file_is_asked_for_in_pieces(hub, monkeypatch, has_ranges, requests):
    monkeypatch.setattr(remote_file, "_REQUEST_BYTES", 40_000)
    hub.has_ranges = has_ranges
    assert (locate("org/tiny").read_bytes(), len(hub.fetched)) == (DATA, requests)


def test_a_server_that_ignores_the_range_starts_the_file_again(hub):
    break_off(hub)
    hub.has_ranges = False
    assert (locate("org/tiny").read_bytes(), saved()) == (DATA, [SIZE])


def test_a_file_that_has_changed_starts_again_and_leaves_no_orphan(hub):
    break_off(hub)
    hub.commit, hub.files[NAME] = "b" * 40, DATA[::-1]
    assert (locate("org/tiny").read_bytes(), saved()) == (DATA[::-1], [SIZE])


def test_a_wrong_byte_in_the_saved_part_starts_the_file_again(hub):
    hub.served[NAME] = b"?" + DATA[1:]
    break_off(hub)
    hub.served.clear()
    assert (locate("org/tiny").read_bytes(), saved()) == (DATA, [SIZE])


def test_a_bad_hash_never_enters_the_cache(hub):
    hub.served[NAME] = DATA[:-1] + b"?"
    assert "does not match its hash" in refusal("org/tiny")
    assert saved() == []


def test_a_small_file_is_checked_by_its_git_hash(hub):
    hub.publish_shards()
    hub.served["tokenizer.json"] = hub.files["tokenizer.json"].upper()
    assert "tokenizer.json does not match its hash" in refusal("org/tiny")


def test_a_mirror_without_hashes_is_used_with_a_warning(hub, caplog):
    hub.digests[NAME] = "5f-abc"
    assert locate("org/tiny").read_bytes() == DATA
    assert "only its size was checked" in caplog.text


def test_a_hash_that_is_a_path_is_refused(hub):
    hub.digests[NAME] = "../../outside"
    assert "no size and hash" in refusal("org/tiny")
    assert not cache_folder().exists()


def test_pull_mends_a_truncated_file(hub):
    locate("org/tiny").write_bytes(DATA[:5])
    assert (pull("org/tiny").read_bytes(), saved()) == (DATA, [SIZE])


def test_two_pulls_at_once_fetch_the_file_once(hub):
    hub.cuts = [NINE_TENTHS]
    hub.may_hang_up.clear()
    is_waiting = threading.Event()

    @contextmanager
    def watch(_):
        yield lambda _, activity: "waiting" in activity and is_waiting.set()

    with ThreadPoolExecutor() as pool:
        first = pool.submit(locate, "org/tiny")
        hub.was_cut.wait(30)
        second = pool.submit(locate, "org/tiny", watch=watch)
        did_wait = is_waiting.wait(30)
        hub.may_hang_up.set()
    assert did_wait
    assert first.result().read_bytes() == second.result().read_bytes() == DATA
    assert (hub.sent_bytes[NAME], saved()) == (SIZE, [SIZE])


def test_without_links_the_file_lies_in_its_snapshot(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_SYMLINKS", True)
    path = locate("org/tiny")
    assert (path.is_symlink(), path.read_bytes(), saved()) == (False, DATA, [SIZE])


def test_the_token_goes_to_the_hub_and_not_to_its_storage(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", False)
    monkeypatch.setenv("HF_TOKEN", "hf_made_up")
    with serving() as hub.storage:
        hub.storage.files = hub.files
        assert locate("org/tiny").read_bytes() == DATA
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer hf_made_up"}
    assert [headers["Authorization"] for _, headers in hub.storage.requests] == [None]


def leave_free(monkeypatch, nbytes):
    usage = shutil.disk_usage(".")._replace(free=nbytes)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)


def test_too_little_space_is_refused_before_the_first_byte(hub, monkeypatch):
    leave_free(monkeypatch, SIZE // 2)
    message = refusal("org/tiny")
    assert all(part in message for part in ("needs 0.10 MiB", "0.05 MiB free", "HF_HUB_CACHE"))
    assert hub.fetched == []


def test_only_what_is_missing_needs_space(hub, monkeypatch):
    break_off(hub)
    leave_free(monkeypatch, SIZE - NINE_TENTHS)
    assert locate("org/tiny").read_bytes() == DATA


def test_a_disk_that_fills_up_is_explained_and_keeps_the_part(hub, monkeypatch):
    def fail(_):
        raise OSError(errno.ENOSPC, "full")

    monkeypatch.setattr(os, "fsync", fail)
    assert f"{os.strerror(errno.ENOSPC)}; make room" in refusal("org/tiny")
    assert saved() == [SIZE]


def test_a_download_leaves_the_page_cache_as_it_goes(hub, monkeypatch):
    sizes = [0]
    monkeypatch.setattr(saving, "FLUSH_BYTES", 100_000)
    monkeypatch.setattr(saving, "drop_from_page_cache", lambda f: sizes.append(os.fstat(f)[6]))
    hub.files[NAME] = DATA * 10
    locate("org/tiny")
    assert sizes[-1] == 10 * SIZE
    assert np.diff(sizes).max() < 200_000  # a flush's worth, and the chunk that passes it


def test_a_large_gguf_that_cannot_run_is_refused_by_its_header(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(download, "PREVIEW_BYTES", 1)
    hub.files[NAME] = write_gguf(tmp_path / "m.gguf")[0].read_bytes()
    assert "architecture 'tiny'" in refusal("org/tiny", lambda model: locate(model, check_config))
    assert saved() == []
