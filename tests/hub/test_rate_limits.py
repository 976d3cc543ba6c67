"""A hub that answers 429 until a clock, which only sleeping moves, has reached its reset."""

import time
from email.utils import formatdate

import pytest

from ouzel.hub import model_headers, pull
from tests.formats.files import write_safetensors
from tests.hub.mock import INDEX, refusal

RESET_SECONDS = 280
HEADERS = {
    "ratelimit": lambda left: {"RateLimit": f'"resolvers";r=0;t={left}'},
    "seconds": lambda left: {"Retry-After": str(left)},
    "date": lambda left: {"Retry-After": formatdate(time.time() + left, usegmt=True)},
}


@pytest.fixture
def slept(hub, tmp_path, monkeypatch):
    (tmp_path / "published").mkdir()
    write_safetensors(tmp_path / "published", sharded=True)
    hub.publish_folder(tmp_path / "published")
    sleeps = []
    monkeypatch.setattr(time, "sleep", sleeps.append)
    monkeypatch.setattr(time, "time", lambda: 2e9 + sum(sleeps))
    return sleeps


def plan(model):
    with model_headers(model) as planned:
        return planned.open()


@pytest.mark.parametrize("call", [pull, plan])
@pytest.mark.parametrize(
    ("ending", "header"),
    [("", "ratelimit"), (INDEX, "date"), ("config.json", "seconds"), ("tensors", "ratelimit")],
)
def test_a_rate_limit_is_waited_out_with_one_line(hub, slept, caplog, call, ending, header):
    def limit(name):
        left = RESET_SECONDS - int(sum(slept))
        return left > 0 and name.endswith(ending) and HEADERS[header](left)

    hub.limit = limit
    assert call("org/tiny")
    assert slept == [RESET_SECONDS + 1]
    (line,) = caplog.messages
    assert "waiting 280 s" in line
    assert "HF_TOKEN" in line


def test_a_download_goes_on_from_where_the_limit_stopped_it(hub, slept):
    hub.files = {"m-Q4_0.gguf": bytes(range(100))}
    hub.cuts = [40]
    hub.limit = lambda _: hub.fetched and sum(slept) < 9 and HEADERS["seconds"](9)
    assert pull("org/tiny").read_bytes() == bytes(range(100))
    assert hub.sent_bytes["m-Q4_0.gguf"] == 100


@pytest.mark.parametrize(
    ("headers", "waits", "when"),
    [
        ({"Retry-After": "9"}, 5, "in 9 s"),
        ({"Retry-After": "86400"}, 0, "in 86,400 s"),
        ({"Retry-After": "soon"}, 0, "later"),
    ],
)
def test_a_limit_that_cannot_be_waited_out_is_an_error(hub, slept, headers, waits, when):
    hub.limit = lambda _: headers
    assert f"try again {when}, or set HF_TOKEN" in refusal("org/tiny")
    assert len(slept) == waits
