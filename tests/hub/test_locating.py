import errno
import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import huggingface_hub
import pytest
from huggingface_hub import constants, hf_api

import ouzel
from ouzel.errors import ModelError
from ouzel.hub import locate

SMALL = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"
Q6_K = ["Q6_K/m-Q6_K-00001-of-00002.gguf", "Q6_K/m-Q6_K-00002-of-00002.gguf"]
GGUFS = [
    *Q6_K,
    *("m-Q6_K_XL.gguf", "m-UD-Q4_K_XL.gguf", "m.Q4_K_M.gguf", "m-F16.gguf", "m-BF16.gguf"),
    *("m_q4_0-it.gguf", "mmproj-F16.gguf", "mmproj-m-Q6_K.gguf", "imatrix.gguf", "config.json"),
]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.request_count += 1
        name = self.path.partition(f"/resolve/{hub.commit}/")[2]
        listing = [{"rfilename": name} for name in hub.files]
        info = {"id": "org/tiny", "sha": hub.commit, "siblings": listing}
        body = hub.files[name] if name else json.dumps(info).encode()
        status, code = hub.refusals.get(name, (200, ""))
        if name and self.command == "GET":
            hub.fetched.append(name)
        self.send_response(status)
        self.send_header("X-Error-Code", code)
        self.send_header("X-Repo-Commit", hub.commit)
        self.send_header("ETag", f'"{hashlib.sha256(body).hexdigest()}"')
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_HEAD(self):
        self.do_GET()

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    """One repository on a loopback port. The refusal under "" is for the listing."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.commit, self.files, self.refusals = "a" * 40, {}, {}
        self.fetched, self.request_count = [], 0

    def publish(self, *names):
        self.files |= {name: json.dumps({"name": name}).encode() for name in names}

    def publish_shards(self):
        self.publish(*SMALL, *SHARDS, "README.md", "pytorch_model.bin", "m-Q4_K_M.gguf")
        self.files[INDEX] = json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode()


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hf_api.api, "endpoint", endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setenv("HF_ENDPOINT", endpoint)
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def refusal(model):
    with pytest.raises(ModelError) as caught:
        locate(model)
    assert str(caught.value).isprintable()
    return str(caught.value)


def test_an_existing_path_wins_over_an_id(hub, tmp_path, monkeypatch):
    (tmp_path / "org/tiny").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert locate("org/tiny") == Path("org/tiny")
    assert locate("~/org/tiny") == tmp_path / "org/tiny"
    assert hub.request_count == 0


@pytest.mark.parametrize(
    "model",
    ["", "tiny", "a/b.GGUF", "./b", "../b", "/b", "~b/c", "a/b/c", "a/b:", "a\0", Path("a/b")],
)
def test_what_is_not_an_id_is_never_sent_to_the_hub(hub, model):
    assert "no file or folder" in refusal(model)
    assert hub.request_count == 0


def test_only_the_needed_files_are_fetched_and_weights_come_last(hub):
    hub.publish_shards()
    folder = locate("org/tiny")
    assert sorted(hub.fetched) == sorted([*SMALL, INDEX, *SHARDS])
    assert hub.fetched[-2:] == SHARDS
    assert all((folder / name).read_bytes() == hub.files[name] for name in hub.fetched)


def test_a_cached_model_needs_no_network_no_write_and_no_client(hub, tmp_path):
    hub.publish_shards()
    folder = locate("org/tiny")
    times = {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}
    hub.request_count = 0
    script = (
        "import sys; from ouzel.hub import locate; "
        "print(locate('org/tiny'), 'huggingface_hub.hf_api' in sys.modules)"
    )
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert (output, hub.request_count) == (f"{folder} False\n", 0)
    assert times == {path: path.lstat().st_mtime_ns for path in tmp_path.rglob("*")}


@pytest.mark.parametrize("name", [SHARDS[1], INDEX, "config.json", "tokenizer.json"])
def test_a_partial_download_is_completed(hub, name):
    hub.publish_shards()
    folder = locate("org/tiny")
    (folder / name).resolve().unlink()
    hub.fetched.clear()
    assert (locate("org/tiny"), hub.fetched) == (folder, [name])


def test_a_file_that_the_repository_lacks_is_not_sought_again(hub):
    hub.publish("config.json", "tokenizer.json", "model.safetensors")
    folder = locate("org/tiny")
    hub.request_count = 0
    assert (locate("org/tiny"), hub.request_count) == (folder, 0)


@pytest.mark.parametrize(
    ("tag", "names"),
    [
        (":q6_k", Q6_K),
        (":Q6_K_XL", ["m-Q6_K_XL.gguf"]),
        (":F16", ["m-F16.gguf"]),
        (":Q4_0", ["m_q4_0-it.gguf"]),
        (":UD-Q4_K_XL", ["m-UD-Q4_K_XL.gguf"]),
        ("", ["m.Q4_K_M.gguf"]),
    ],
)
def test_a_whole_tag_fetches_one_quantization_once(hub, tag, names):
    hub.publish(*GGUFS)
    path = locate(f"org/tiny{tag}")
    assert (hub.fetched, path.read_bytes()) == (names, hub.files[names[0]])
    hub.request_count = 0
    assert (locate(f"org/tiny{tag}"), hub.request_count) == (path, 0)


def test_a_quantization_stays_cached_when_another_comes_from_a_later_commit(hub):
    hub.publish(*GGUFS)
    path = locate("org/tiny:F16")
    hub.commit = "b" * 40
    locate("org/tiny:BF16")
    hub.request_count = 0
    assert (locate("org/tiny:F16"), hub.request_count) == (path, 0)


def test_no_match_lists_the_tags(hub):
    hub.publish(*GGUFS, "../m-Q4.gguf")
    tags = "'BF16', 'F16', 'Q4_0', 'Q4_K_M', 'Q6_K', 'Q6_K_XL', 'UD-Q4_K_XL'"
    assert refusal("org/tiny:Q4").endswith(f"one of {tags}")
    assert hub.fetched == []


@pytest.mark.parametrize(("tag", "name"), [(":Q8_0", "m-MTP-Q8_0.gguf"), ("", "m-UD-Q4_K_M.gguf")])
def test_draft_heads_are_not_taken_for_models(hub, tag, name):
    heads = ["MTP/mtp-m-Q8_0.gguf", "dflash-m-Q4_K_M.gguf"]
    hub.publish("m-MTP-Q8_0.gguf", "m-UD-Q4_K_M.gguf", *heads)
    assert locate(f"org/tiny{tag}").name == name


def test_an_index_left_over_from_another_model_is_ignored(hub):
    hub.publish_shards()
    hub.files[INDEX] = json.dumps(
        {"weight_map": {"a": "model-00001-of-00009.safetensors"}}
    ).encode()
    folder = locate("org/tiny")
    assert set(SHARDS) <= set(hub.fetched)
    hub.request_count = 0
    assert (locate("org/tiny"), hub.request_count) == (folder, 0)


def test_an_unsupported_variant_is_refused_before_its_weights_come(hub):
    hub.publish_shards()
    config = {"model_type": "gemma4", "text_config": {"num_kv_shared_layers": 20}}
    hub.files["config.json"] = json.dumps(config).encode()
    with pytest.raises(ouzel.ModelError, match="E2B"):
        ouzel.load("org/tiny")
    assert not set(SHARDS) & set(hub.fetched)


def test_models_that_share_a_tag_go_by_their_names(hub):
    hub.publish("big-Q8_0.gguf", "draft-Q8_0.gguf")
    assert refusal("org/tiny:Q8_0").endswith("'big-Q8_0', 'draft-Q8_0'")
    assert locate("org/tiny:draft-q8_0").name == "draft-Q8_0.gguf"


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", {"quantization_config": {"quant_method": "awq"}}, "awq"),
        (INDEX, {"weight_map": {"a": SHARDS[0], "b": "lost.safetensors"}}, "lacks its file"),
        (INDEX, {"weight_map": {"a": "../other.safetensors"}}, "same folder"),
    ],
)
def test_a_model_that_cannot_run_is_refused_before_its_weights_come(hub, name, content, cause):
    hub.publish_shards()
    hub.files[name] = json.dumps(content).encode()
    assert cause in refusal("org/tiny")
    assert not set(SHARDS) & set(hub.fetched)


def test_a_repository_without_a_model_is_refused(hub):
    hub.publish("config.json", "pytorch_model.bin")
    assert "no model.safetensors or GGUF" in refusal("org/tiny")
    assert "leave out :Q8_0" in refusal("org/tiny:Q8_0")


@pytest.mark.parametrize(
    ("name", "status", "code", "cause"),
    [
        ("", 404, "RepoNotFound", "check the name"),
        ("", 503, "", "HTTP 503"),
        ("config.json", 401, "GatedRepo", "https://huggingface.co/org/tiny, then set HF_TOKEN"),
        ("config.json", 403, "GatedRepo", "is gated"),
        ("config.json", 403, "", "HTTP 403"),
    ],
)
def test_each_refusal_by_the_hub_has_its_own_message(hub, name, status, code, cause):
    hub.publish_shards()
    hub.refusals[name] = (status, code)
    assert cause in refusal("org/tiny")


@pytest.mark.parametrize(
    ("error", "cause"),
    [
        (OSError(errno.ENOSPC, "full"), os.strerror(errno.ENOSPC)),
        (RuntimeError(f"I/O error (os error {errno.ENOSPC})"), "HF_HOME"),
        (ConnectionError("through http://me:secret@proxy"), "check the network"),
    ],
)
def test_a_failure_in_mid_download_is_explained(hub, monkeypatch, error, cause):
    def fail(*_, **__):
        raise error

    hub.publish_shards()
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", fail)
    message = refusal("org/tiny")
    assert cause in message
    assert "secret" not in message


def test_offline_mode_is_named(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in refusal("org/tiny")


@pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="needs posix_fadvise")
def test_a_download_is_flushed_and_then_dropped_from_the_page_cache(hub, monkeypatch):
    calls = []
    monkeypatch.setattr(os, "fsync", lambda fd: calls.append((os.fstat(fd).st_ino, "flush")))
    monkeypatch.setattr(os, "posix_fadvise", lambda fd, *a: calls.append((os.fstat(fd).st_ino, a)))
    hub.publish("m-Q8_0.gguf")
    inode = locate("org/tiny").stat().st_ino
    assert calls[-2:] == [(inode, "flush"), (inode, (0, 0, os.POSIX_FADV_DONTNEED))]
