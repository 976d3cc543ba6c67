import time
from itertools import pairwise

import pytest

from ouzel.errors import BudgetError, ModelError, ReadError, RequestError
from ouzel.server import connection, relay
from tests.server.calling import CHAT, COUNT, GENERATING, MESSAGES, body_for, eventually
from tests.server.scripted import Wait, answer, call

WAITS = {
    "loading": answer("Hi", after=0.4),
    "prompt": answer(Wait(0.4), "Hi"),
    "held call": answer("Hi", *[Wait(0.002), ""] * 130, call("f")),
}


@pytest.mark.usefixtures("short_waits")
@pytest.mark.parametrize("route", GENERATING)
@pytest.mark.parametrize("wait", WAITS)
def test_real_events_keep_coming_whatever_the_wait(server, route, wait):
    server.service.plan(WAITS[wait])
    times = [time.monotonic()]
    stream = server.begin(route, body_for(route, stream=True))
    with stream, stream.makefile("rb") as lines:
        while (line := lines.readline()) != b"0\r\n":
            assert line
            assert b"ping" not in line
            if line.startswith(b"data: {"):
                times.append(time.monotonic())
    # Ten times the interval, for a busy machine, is still half the wait.
    assert max(later - earlier for earlier, later in pairwise(times)) < 0.2


def test_the_longest_silence_is_under_ten_seconds():
    assert max(relay.ACCEPT_SECONDS, relay.KEEP_ALIVE_SECONDS) < 10


@pytest.mark.parametrize("route", [*GENERATING, COUNT])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("script", [[Wait()], answer(Wait()), answer("Hel", Wait())])
def test_a_disconnect_closes_the_stream_at_once(server, caplog, route, stream, script):
    server.service.plan(script)
    with server.begin(route, body_for(route, stream=stream)):
        eventually(lambda: server.service.streams)
        time.sleep(0.01)
    eventually(lambda: server.service.streams[0].closings == 1, seconds=0.5)
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


def test_a_client_that_stops_reading_loses_its_place(server, monkeypatch):
    monkeypatch.setattr(connection, "WRITE_SECONDS", 0.05)
    server.service.plan(answer(*["a" * (1 << 20)] * 64, Wait()))
    with server.begin(CHAT, body_for(CHAT, stream=True)):
        eventually(lambda: server.service.streams and server.service.streams[0].closings, seconds=3)


@pytest.mark.parametrize("route", [CHAT, MESSAGES])
@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("kind", "status"),
    [(RequestError, 400), (BudgetError, 413), (ModelError, 500), (ReadError, 500)],
)
def test_an_early_error_gets_its_status(server, route, stream, kind, status):
    server.service.plan([Wait(0.005), kind("cause \udc80; remedy")])
    result = server.ask(route, stream=stream)
    assert (result.status, result.error) == (status, "cause \udc80; remedy")
    assert (result.json.get("type") == "error") == (route == MESSAGES)


@pytest.mark.usefixtures("short_waits")
@pytest.mark.parametrize("route", GENERATING)
def test_a_late_error_goes_into_a_stream_and_keeps_its_status_otherwise(server, route):
    server.service.plan(*[[Wait(0.1), RequestError("no good")]] * 2)
    assert server.ask(route).status == 400
    result = server.ask(route, stream=True)
    last = result.events[-1]
    assert (result.status, last.get("response", last)["error"]["message"]) == (200, "no good")


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("kind", [KeyError, TimeoutError])
def test_an_unexpected_error_is_logged_and_not_shown(server, caplog, stream, kind):
    server.service.plan([kind("private")])
    result = server.ask(CHAT, stream=stream)
    assert (result.status, result.json["error"]["type"]) == (500, "server_error")
    assert "private" in caplog.text
    assert "private" not in result.text
