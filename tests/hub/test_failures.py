import socket

import pytest
from huggingface_hub import constants, hf_api

from ouzel.hub import locate, model_headers, pull
from tests.formats.files import write_gguf
from tests.hub.mock import fresh_client, refusal, serving


def enter(model):
    with model_headers(model):
        pass


either = pytest.mark.parametrize("call", [locate, enter])


@pytest.fixture
def dead_port():
    """Ours, and nothing listens on it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def set_proxy(monkeypatch):
    for name in ("no_proxy", "http_proxy", "https_proxy", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    with fresh_client():
        yield monkeypatch.setenv


@either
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
def test_each_refusal_by_the_hub_has_its_own_message(hub, call, name, status, code, cause):
    hub.publish("config.json", "model.safetensors")
    hub.refusals[name] = (status, code)
    assert cause in refusal("org/tiny", call)


def test_without_a_network_only_cached_models_are_found(hub, monkeypatch, dead_port, caplog):
    hub.publish("m-Q4_0.gguf", "m-Q8_0.gguf")
    path = locate("org/tiny:Q4_0")
    monkeypatch.setattr(hf_api.api, "endpoint", f"http://127.0.0.1:{dead_port}")
    assert "check the network" in refusal("org/tiny:Q8_0") == refusal("org/tiny:Q8_0", enter)
    assert pull("org/tiny:Q4_0") == path
    assert "newer version" in caplog.text


def test_offline_mode_is_named(monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert "HF_HUB_OFFLINE" in refusal("org/tiny")


def test_a_proxy_carries_every_request(hub, tmp_path, set_proxy):
    with serving() as proxy:  # it answers for the hub, as a caching one would
        proxy.files["m-Q4_0.gguf"] = write_gguf(tmp_path / "m.gguf")[0].read_bytes()
        set_proxy("HTTP_PROXY", proxy.endpoint)
        enter("org/tiny")
        locate("org/tiny")
    assert (len(proxy.fetched), hub.requests) == (2, [])


@pytest.mark.parametrize(("variable", "scheme"), [("HTTP_PROXY", "http"), ("ALL_PROXY", "socks")])
def test_a_bad_proxy_is_named_without_its_password(set_proxy, dead_port, variable, scheme):
    set_proxy(variable, f"{scheme}://me:secret@127.0.0.1:{dead_port}")
    message = refusal("org/tiny")
    assert message == refusal("org/tiny", enter)
    assert f"the proxy in {variable}" in message.replace(variable.lower(), variable)
    assert ("socks5://" in message) == (scheme == "socks")
    assert "secret" not in message


def test_a_cache_that_cannot_be_written_is_named(hub, tmp_path):
    hub.publish("m-Q4_0.gguf")
    (tmp_path / "cache").touch()
    assert "set HF_HUB_CACHE" in refusal("org/tiny")
