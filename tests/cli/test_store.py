import json
import os
import subprocess
import sys

import huggingface_hub
import pytest
from click.testing import CliRunner

from ouzel.cli import fetching
from ouzel.cli.entry import ouzel
from ouzel.errors import ModelError
from ouzel.hub import SHORT_NAMES, cache_folder, locate
from ouzel.hub.cache import lock_path, partial_folder
from ouzel.llm import loading
from ouzel.memory import limits
from tests.hub.mock import refusal, standing_in
from tests.hub.programs import put, put_ollama

PARTS = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
needs_terminal = pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch, mixed_gguf):
    with standing_in(tmp_path, monkeypatch) as server:
        server.publish(*PARTS, "m-Q8_0.gguf")
        server.files["m-Q4_0.gguf"] = mixed_gguf.read_bytes()
        yield server


def invoke(*arguments, typed=""):
    return CliRunner().invoke(ouzel, arguments, input=typed)


def listed():
    return {row["name"]: row for row in json.loads(invoke("list", "--json").stdout)}


def test_pull_prints_the_path_and_says_what_it_fetches(hub):
    result = invoke("pull", "org/tiny:q6_k")
    assert (result.stdout, hub.fetched) == (f"{locate('org/tiny:Q6_K')}\n", PARTS)
    assert result.stderr == "downloading org/tiny:q6_k: 86 B\n"
    assert invoke("pull", "org/tiny:q6_k").output == result.stdout


def test_list_says_what_is_here_and_whether_it_runs(hub, tmp_path, mixed_gguf):
    invoke("pull", "gemma4-26b", "org/tiny:Q8_0")
    hub.cuts = [43, 7, 0]
    refusal("org/tiny:Q6_K")
    put(tmp_path / ".lmstudio/models/a/b/m.gguf", mixed_gguf.read_bytes())
    put_ollama(tmp_path / "ollama", "gemma4/26b", b"x", ["tensor"])
    hub.forget()

    rows = listed()
    assert {name: row["status"] for name, row in rows.items()} == {
        "google/gemma-4-26B-A4B-it-qat-q4_0-gguf:Q4_0": "ready",
        "org/tiny:Q6_K": "incomplete",
        "org/tiny:Q8_0": "cannot run",
        "lmstudio:m": "ready",
        "ollama:gemma4:26b": "cannot run",
    }
    assert rows["org/tiny:Q6_K"]["size_bytes"] == 50
    assert "Ollama's own variant" in rows["ollama:gemma4:26b"]["problem"]
    assert all(str(locate(n)) == r["path"] for n, r in rows.items() if r["status"] == "ready")
    table = invoke("list").stdout.splitlines()
    assert [line.split()[0] for line in table] == ["NAME", *rows]
    assert "(gemma4-26b)" in table[1]
    assert hub.requests == []


def test_an_empty_list_names_what_can_be_pulled():
    result = invoke("list")
    assert (result.exit_code, result.stdout, listed()) == (0, "", {})
    assert "gemma4-26b" in result.stderr


@pytest.mark.parametrize(
    ("free_bytes", "fitting", "too_large"),
    [(2 << 30, "lfm2.5-8b", "gemma4-26b"), (8 << 30, "gemma4-26b", "gemma4-31b")],
)
def test_the_available_models_are_marked_by_this_machines_memory(
    hub, monkeypatch, free_bytes, fitting, too_large
):
    monkeypatch.setattr(limits, "available_bytes", lambda: free_bytes)
    monkeypatch.setattr(loading, "resident_bytes", lambda: 50 << 20)  # and not that of pytest
    rows = {row["name"]: row for row in json.loads(invoke("list", "--available", "--json").stdout)}
    assert {name: row["id"] for name, row in rows.items()} == {
        name: str(model) for name, model in SHORT_NAMES.items()
    }
    assert (rows[fitting]["trunk_fits"], rows[too_large]["trunk_fits"]) == (True, False)

    result = invoke("list", "--available")
    table = {line.split()[0]: line.split()[1:] for line in result.stdout.splitlines()}
    assert list(table) == ["NAME", *rows]
    assert (table[fitting][-1], table[too_large][-1]) == ("yes", "no")
    assert table["lfm2.5-8b"][:2] == ["4.8", "GiB"]
    assert "estimated" in result.stderr
    assert hub.requests == []


@pytest.mark.parametrize(("typed", "status"), [("n\n", 0), ("\n", 0), ("", 1), ("what\n", 1)])
def test_rm_removes_nothing_without_a_yes(typed, status):
    path = locate("org/tiny:Q8_0")
    result = invoke("rm", "org/tiny:Q8_0", typed=typed)
    assert result.stderr.startswith("Remove org/tiny:Q8_0, 23 B? [y/N]")
    assert (result.exit_code, path.exists()) == (status, True)


def test_rm_takes_one_quantization_from_every_version_and_leaves_the_rest(hub):
    hub.files["m-Q8_0.gguf"] = hub.files[PARTS[0]]  # so they share a blob
    invoke("pull", "org/tiny:Q6_K", "org/tiny:Q8_0")
    hub.commit, hub.files[PARTS[1]] = "b" * 40, b"newer"
    invoke("pull", "org/tiny:Q6_K")
    assert invoke("rm", "org/tiny:q6_k", typed="y\n").exit_code == 0
    assert list(listed()) == ["org/tiny:Q8_0"]
    assert list(cache_folder().glob("*/blobs/*")) == [locate("org/tiny:Q8_0").resolve()]
    assert huggingface_hub.scan_cache_dir().warnings == []
    invoke("rm", "--yes", "org/tiny:Q8_0")
    assert not list(cache_folder().glob("models--*"))


@pytest.mark.parametrize("name", ["org/tiny", "org/tiny:Q8_0"])
def test_rm_takes_unfinished_downloads(hub, name):
    hub.cuts = [7, 0]
    refusal("org/tiny:Q8_0")
    assert "7 B" in invoke("rm", "-y", name).stderr
    assert not list(cache_folder().glob("models--*"))


@pytest.mark.parametrize("name", ["org/tiny", "org/tiny:Q8_0"])
@pytest.mark.parametrize("is_blob", [True, False])
def test_rm_follows_no_link_out_of_the_cache(tmp_path, name, is_blob):
    path, outside = locate("org/tiny:Q8_0"), put(tmp_path / "mine.gguf")
    link = path.resolve() if is_blob else path
    link.unlink()
    link.symlink_to(outside)
    assert invoke("rm", "-y", name).exit_code == 0
    assert (os.path.lexists(link), outside.exists()) == (False, True)


def test_a_blob_that_repositories_share_goes_with_the_last_of_them():
    store = pytest.importorskip("huggingface_hub.utils._shared_blobs")
    for name in ("org/one:Q8_0", "org/two:Q8_0"):
        blob = locate(name).resolve()
        assert store.publish_blob_to_shared_store(
            blob_path=str(blob), xet_hash="c" * 64, cache_dir=cache_folder(), expected_size=23
        )
    shared = blob.resolve()
    invoke("rm", "-y", "org/one:Q8_0")
    assert (list(listed()), shared.exists()) == (["org/two:Q8_0"], True)
    invoke("rm", "-y", "org/two")
    assert (listed(), shared.exists()) == ({}, False)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("ollama:m:1b", "remove it with Ollama"),
        ("lmstudio:m", "remove it with LM Studio"),
        ("org/tiny:Q4_0", "not in the Hugging Face cache"),
        ("org/other", "not in the Hugging Face cache"),
        ("..", "nothing else is ever removed"),
    ],
)
def test_rm_refuses_what_is_not_in_the_cache_before_it_removes_anything(name, cause):
    path = locate("org/tiny:Q8_0")
    error = invoke("rm", "-y", "org/tiny:Q8_0", name).exception
    assert isinstance(error, ModelError)
    assert cause in str(error)
    assert path.exists()


def test_with_nobody_to_ask_a_large_download_goes_on(monkeypatch, capsys):
    monkeypatch.setattr(fetching, "LARGE_BYTES", 1)
    assert fetching.fetch("org/tiny:Q8_0").exists()
    assert "?" not in capsys.readouterr().err


@needs_terminal
@pytest.mark.parametrize(("typed", "is_wanted"), [("\n", True), ("eh\nno\n", False), ("\4", False)])
def test_a_terminal_is_asked_before_a_large_download(hub, monkeypatch, typed, is_wanted):
    ours, theirs = os.openpty()
    with os.fdopen(ours, "r+b", 0) as user, os.fdopen(theirs) as keys:
        user.write(typed.encode())
        with os.fdopen(os.dup(theirs), "w") as screen, monkeypatch.context() as patch:
            patch.setattr(fetching, "LARGE_BYTES", 23)
            patch.setattr(sys, "stdin", keys)
            patch.setattr(sys, "stderr", screen)
            if is_wanted:
                fetching.fetch("org/tiny:Q8_0")
            else:
                assert "`ouzel pull org/tiny:Q8_0`" in refusal("org/tiny:Q8_0", fetching.fetch)
        shown = b""
        while b"[Y/n]" not in shown:
            shown += user.read(4096)
    assert b"Download 23 B of org/tiny:Q8_0?" in shown
    assert bool(hub.fetched) == cache_folder().exists() == is_wanted


@needs_terminal
@pytest.mark.slow
def test_the_answer_comes_from_the_terminal_and_not_from_a_piped_prompt():
    script = (
        "import fcntl, sys, termios; fcntl.ioctl(2, termios.TIOCSCTTY, 0); "
        "from ouzel.cli import fetching; fetching.LARGE_BYTES = 1; "
        "print(fetching.fetch('org/tiny:Q8_0').name, sys.stdin.read())"
    )
    ours, theirs = os.openpty()
    with os.fdopen(ours, "r+b", 0) as user, os.fdopen(theirs) as screen:
        user.write(b"y\n")
        output = subprocess.check_output(
            [sys.executable, "-c", script],
            input=b"no",
            stderr=screen,
            start_new_session=True,
            timeout=60,
        )
        assert b"[Y/n]" in user.read(4096)
    assert output == b"m-Q8_0.gguf no\n"


def test_rm_takes_no_other_tag_for_the_one_that_was_named(hub):
    hub.files |= {"m-Q4_K_M.gguf": b"plain", "m-UD-Q4_K_M.gguf": b"dynamic"}
    invoke("pull", "org/tiny:Q4_K_M", "org/tiny:UD-Q4_K_M")
    assert invoke("rm", "-y", "org/tiny:Q4_K_M", "org/tiny:q4_k_m").exit_code == 0
    assert "which has UD-Q4_K_M" in str(invoke("rm", "-y", "org/tiny:Q4_K_M").exception)
    assert list(listed()) == ["org/tiny:UD-Q4_K_M"]


def test_rm_goes_into_no_linked_folder(tmp_path):
    snapshots, mine = locate("org/tiny:Q8_0").parents[1], put(tmp_path / "mine/m-Q4_0.gguf")
    (snapshots / "linked").symlink_to(mine.parent)
    assert "outside the cache" in str(invoke("rm", "-y", "org/tiny:Q4_0").exception)
    assert invoke("rm", "-y", "org/tiny").exit_code == 0
    assert mine.exists()


def test_rm_leaves_a_running_download_alone(hub):
    hub.cuts = [7, 0]
    refusal("org/tiny:Q8_0")
    (part,) = partial_folder("org/tiny").iterdir()
    with huggingface_hub.utils.WeakFileLock(lock_path("org/tiny", part.name)):
        assert "being downloaded" in str(invoke("rm", "-y", "org/tiny").exception)
    assert part.exists()


def test_pulling_another_quantization_does_not_change_what_a_bare_id_means(hub):
    hub.files["m-Q4_K_M.gguf"] = b"default"
    default = locate("org/tiny")
    hub.commit = "b" * 40
    invoke("pull", "org/tiny:Q8_0")
    assert locate("org/tiny") == default
