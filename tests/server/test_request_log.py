"""What the server says of its requests, in the log and in the metrics."""

import logging
import os
import re
import time

import pytest

from ouzel.backends.cpu import CpuBackend
from ouzel.errors import ReadError
from ouzel.server import request_log
from ouzel.server.log_output import BackgroundHandler
from tests import chats
from tests.server.calling import CHAT, COMPLETIONS, COUNT, GENERATING, body_for, eventually
from tests.server.test_async_engine import SHORT, metric

SECRET = "hunter2"
SPEED = r"[\d.]+ tokens/s"


class Log:
    def __init__(self, caplog):
        self._caplog = caplog

    @property
    def lines(self):
        return [one.getMessage() for one in self._caplog.records if one.name == "ouzel.requests"]

    def wait(self, pattern):
        """A request's line follows its response, so it may still be on its way."""
        eventually(lambda: any(re.search(pattern, line) for line in self.lines), seconds=30)
        return next(filter(None, (re.search(pattern, line) for line in self.lines)))


@pytest.fixture
def log(caplog):
    caplog.set_level(logging.DEBUG, "ouzel.requests")  # which is undone afterwards
    request_log.set_verbosity("normal")
    return Log(caplog)


@pytest.mark.parametrize("route", GENERATING)
def test_a_request_gets_one_line_with_its_figures(serve, mixed_gguf, log, route):
    server = serve(mixed_gguf)
    server.send("GET", "/health")
    usage = server.ask(route, **SHORT).json["usage"]
    tokens = usage.get("prompt_tokens") or usage["input_tokens"]
    log.wait(
        rf"^\d\d:\d\d:\d\d #1 POST {route} 200 in [\d.]+ s: tiny; "
        rf"prompt {tokens} tokens, 0 cached, {SPEED}; answer 6 tokens, {SPEED}, length$"
    )
    assert len(log.lines) == 1


def test_the_speeds_of_several_answers_are_those_of_them_all(serve, mixed_gguf, log):
    server, began = serve(mixed_gguf), time.monotonic()
    server.ask(COMPLETIONS, prompt=[chats.prose(20, seed) for seed in range(8)], **SHORT)
    line = log.wait(r"8 answers; prompt 160 tokens, 0 cached, ([\d.]+) .* 48 tokens, ([\d.]+) ")
    seconds = time.monotonic() - began
    assert float(line[1]) + 0.1 > 160 / seconds
    assert float(line[2]) + 0.1 > 40 / seconds


def test_the_line_says_where_a_prompt_parted_from_the_cached_one(serve, mixed_gguf, log):
    server, prompt = serve(mixed_gguf), chats.prose(300)
    changed = f"{prompt[:203]}!{prompt[204:]}"
    server.ask(COMPLETIONS, prompt=prompt, max_tokens=0)
    usage = server.ask(COMPLETIONS, prompt=changed, max_tokens=0).json["usage"]
    cached = usage["prompt_tokens_details"]["cached_tokens"]
    log.wait(f"#2 .* {cached} cached.*; parted from a cached prompt at token 203 of 300$")
    server.ask(COMPLETIONS, prompt=f"{changed} and on", max_tokens=0)
    server.ask(COMPLETIONS, prompt=f"{prompt[:99]}!", max_tokens=0, cache_salt="another")
    log.wait("#4 ")
    assert ["parted" in line for line in log.lines] == [False, True, False, False]


def test_no_text_of_a_request_reaches_the_log(serve, mixed_gguf, log, caplog):
    request_log.set_verbosity("verbose")
    server, tool = serve(mixed_gguf), {"type": "function", "name": SECRET}
    statuses = []
    for route in [*GENERATING, COUNT]:
        for fields in [
            {"stop": SECRET, "cache_salt": SECRET, "model": SECRET},
            {"temperature": SECRET},
            {"logit_bias": {SECRET: 1}},
            {"tools": [tool], "tool_choice": {**tool, "name": f"{SECRET}!"}},
            {"chat_template_kwargs": {"thinking": SECRET}},
            {"response_format": {"type": "json_schema", "schema": {"type": SECRET}}},
        ]:
            body = body_for(route, SECRET, **SHORT | fields)
            statuses.append(
                server.post(f"{route}?key={SECRET}", body, {"x-api-key": SECRET}).status
            )
    statuses.append(server.send("POST", CHAT, SECRET).status)
    log.wait(f"#{len(statuses)} .* 400 in")
    assert set(statuses) == {200, 400}
    assert SECRET not in caplog.text


def test_a_path_cannot_forge_a_line_or_drive_the_terminal(server, log):
    server.send("GET", "/a%0Ab%1B%5B2J" + "c" * 5000)
    line = log.wait(".* 404 in .*").string
    assert line.isprintable()
    assert len(line) < 600


def test_a_long_prompt_shows_its_progress_in_the_log_and_the_metrics(
    serve, mixed_gguf, log, monkeypatch
):
    def slow(backend, spans, logits, progress, picks):
        """Takes 100 tokens a second."""
        began = time.monotonic()
        while True:
            time.sleep(0.002)
            progress((time.monotonic() - began) * 100 / len(spans[0].tokens))

    server = serve(mixed_gguf)
    monkeypatch.setattr(CpuBackend, "run", slow)
    monkeypatch.setattr(request_log, "LOOK_SECONDS", 0.03)
    with server.begin(COMPLETIONS, {"prompt": chats.prose(5000)}):
        pattern = r"#1 .* prompt: (\d\d+) of 5000 tokens, 0 cached, ([\d.]+) tokens/s, about "
        done, speed, left = map(float, log.wait(rf"{pattern}([\d.]+) s left").groups())
        assert speed == pytest.approx(100, rel=0.5)  # for a busy machine
        assert left == pytest.approx((5000 - done) / speed, abs=0.2)
        counted = metric(server, "prompt_tokens_total")
        eventually(lambda: metric(server, "prompt_tokens_total") > counted >= done)
    log.wait(r"#1 .* 499 in .* prompt 5000 tokens, 0 cached, stopped at \d+;.*, disconnected$")


def test_the_counters_add_up_to_the_usage(serve, mixed_gguf):
    server, chat = serve(mixed_gguf), chats.opening(200)
    turns = (chat, chats.continued(chat), chat)
    usages = [server.post(CHAT, {"messages": turn, **SHORT}).json["usage"] for turn in turns]
    server.ask(COUNT)
    assert metric(server, "prompt_tokens_total") == sum(one["prompt_tokens"] for one in usages)
    cached = sum(one["prompt_tokens_details"]["cached_tokens"] for one in usages)
    assert metric(server, "cached_tokens_total") == cached > 0
    assert (metric(server, "generated_tokens_total"), metric(server, "requests_total")) == (18, 3)


@pytest.mark.parametrize(
    ("verbosity", "expected"),
    [
        ("quiet", ["500"]),
        ("normal", ["200", "400", "500"]),
        ("verbose", ["200", "began:", "200", "400", "began:", "500"]),
    ],
)
def test_quiet_keeps_only_our_faults_and_verbose_adds_starts_and_polling(
    server, log, verbosity, expected
):
    request_log.set_verbosity(verbosity)
    server.send("GET", "/health")
    server.ask(CHAT)
    server.ask(CHAT, n=0)
    server.service.plan([ReadError("the disk failed")])
    server.ask(CHAT)
    log.wait("500 in .*the disk failed")
    assert [line.split()[4] for line in log.lines] == expected


def test_a_log_that_nobody_reads_holds_nothing_up_and_counts_what_it_drops():
    reading, writing = os.pipe()
    handler, count, read = BackgroundHandler(writing), 3000, 0
    for _ in range(count):
        handler.handle(logging.makeLogRecord({"msg": "a" * 200}))
    with os.fdopen(reading) as lines:
        for _ in range(500):  # more than the pipe holds, so the queue has room again
            read += bool(lines.readline())
        handler.handle(logging.makeLogRecord({"msg": "the end"}))
        rest = list(iter(lines.readline, "the end\n"))
    handler.finish()
    os.close(writing)
    gaps = [int(line.split()[0]) for line in rest if "were dropped" in line]
    assert read + len(rest) - len(gaps) + sum(gaps) == count
    assert gaps
