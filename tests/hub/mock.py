"""A Hugging Face hub of one repository, on a loopback port."""

import hashlib
import json
import threading
from collections import defaultdict
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import huggingface_hub
import pytest
from huggingface_hub import constants, hf_api

from ouzel.errors import ModelError
from ouzel.hub import cache_folder, locate, remote_file

SMALL = ["config.json", "tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
SHARDS = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"]
INDEX = "model.safetensors.index.json"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.requests.append((self.path, self.headers))
        name = unquote(self.path.partition(f"/resolve/{hub.commit}/")[2])
        if headers := hub.limit(name):
            self.answer(429, b"", headers)
        elif name in hub.refusals:
            status, code = hub.refusals[name]
            self.answer(status, b"", {"X-Error-Code": code})
        elif name and hub.storage:
            self.answer(302, b"", {"Location": hub.storage.endpoint + self.path})
        elif name:
            self.send_file(hub, name)
        else:
            listing = [hub.describe(name) for name in hub.files]
            info = {"id": "org/tiny", "sha": hub.commit, "siblings": listing}
            self.answer(200, json.dumps(info).encode(), {})

    def do_HEAD(self):
        self.do_GET()

    def send_file(self, hub, name):
        body, status = hub.served.get(name, hub.files[name]), 200
        headers = {"X-Repo-Commit": hub.commit, "ETag": f'"{hub.digest(name)}"'}
        if self.headers["Range"] and hub.has_ranges:
            start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            headers["Content-Range"] = f"bytes {start}-{last}/{len(body)}"
            body, status = body[start : last + 1], 206
        if self.command == "HEAD":
            return self.answer(status, body, headers, 0)
        count = hub.cuts.pop(0) if hub.cuts else len(body)
        hub.fetched.append(name)
        hub.sent_bytes[name] += count
        self.answer(status, body, headers, count)
        if count < len(body):
            hub.was_cut.set()
            hub.may_hang_up.wait()
        return None

    def answer(self, status, body, headers, count=None):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": str(len(body))}).items():
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(body[:count])

    def log_message(self, *_):
        pass


class Hub(ThreadingHTTPServer):
    request_queue_size = 32

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self.server_port}"
        self.commit, self.files = "a" * 40, {}
        self.refusals = {}  # a status and an error code, by file; "" is the listing
        self.limit = lambda name: None  # gives the headers of a 429, while it holds
        self.served, self.digests = {}, {}  # what is sent or listed in place of the truth
        self.has_ranges, self.lists_hashes = True, True
        self.storage = None  # another server, to which requests for files are sent on
        self.cuts = []  # the next answers stop after so many bytes
        self.was_cut, self.may_hang_up = threading.Event(), threading.Event()
        self.may_hang_up.set()
        self.forget()

    def forget(self):
        self.requests, self.fetched, self.sent_bytes = [], [], defaultdict(int)

    def publish(self, *names):
        self.files |= {name: json.dumps({"name": name}).encode() for name in names}

    def publish_shards(self):
        self.publish(*SMALL, *SHARDS, "README.md", "pytorch_model.bin", "m-Q4_K_M.gguf")
        self.files[INDEX] = json.dumps({"weight_map": dict(enumerate(SHARDS))}).encode()

    def publish_folder(self, folder):
        self.files |= {path.name: path.read_bytes() for path in folder.iterdir()}

    def digest(self, name):
        data = self.files[name]
        if name in self.digests:
            return self.digests[name]
        if name.endswith((".gguf", ".safetensors")):
            return hashlib.sha256(data).hexdigest()
        return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()

    def describe(self, name):
        if not self.lists_hashes:
            return {"rfilename": name}
        size, digest = len(self.files[name]), self.digest(name)
        if len(digest) != 64:
            return {"rfilename": name, "size": size, "blobId": digest}
        lfs = {"size": size, "sha256": digest, "pointerSize": 130}
        return {"rfilename": name, "size": size, "blobId": "0" * 40, "lfs": lfs}


@contextmanager
def serving():
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        yield server
        server.may_hang_up.set()
        server.shutdown()


@contextmanager
def standing_in(home, monkeypatch):
    """Be the hub for this process and its children, whose every folder is then under `home`."""
    with serving() as server:
        template = server.endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(hf_api.api, "endpoint", server.endpoint)
        monkeypatch.setattr(constants, "ENDPOINT", server.endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(home / "cache"))
        monkeypatch.setattr(remote_file, "RETRY_SECONDS", (0,))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        for name in ("HF_HUB_DISABLE_TELEMETRY", "HF_HUB_DISABLE_IMPLICIT_TOKEN"):
            monkeypatch.setattr(constants, name, True)
            monkeypatch.setenv(name, "1")
        for name in ("HOME", "USERPROFILE", "XDG_CACHE_HOME", "LOCALAPPDATA"):
            monkeypatch.setenv(name, str(home))
        monkeypatch.setenv("OLLAMA_MODELS", str(home / "ollama"))
        monkeypatch.setenv("LLAMA_CACHE", str(home / "llama.cpp"))
        monkeypatch.setenv("HF_ENDPOINT", server.endpoint)
        monkeypatch.setenv("HF_HUB_CACHE", str(home / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server


@contextmanager
def fresh_client():
    """The client reads the proxy variables once, as it starts."""
    huggingface_hub.close_session()
    try:
        yield
    finally:
        huggingface_hub.close_session()


def models_fetched(hub):
    """An mmproj file's header is read too. Those of `publish` hold no tower, so none is saved."""
    assert not list(cache_folder().rglob("*mmproj*"))
    return [name for name in hub.fetched if "mmproj" not in name]


def refusal(model, call=locate):
    with pytest.raises(ModelError) as caught:
        call(model)
    assert str(caught.value).isprintable()
    return str(caught.value)
