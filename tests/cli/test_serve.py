"""`ouzel serve`, in a process of its own."""

import json
import signal
import socket
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import openai
import pytest

import ouzel
from benchmarks.serving import crowd
from benchmarks.serving.process import Server
from benchmarks.serving.questions import Question
from ouzel.cli.serve import serve
from ouzel.errors import ModelError
from ouzel.server import serving
from ouzel.sizes import parse_size
from tests import chats, puppet, tiny
from tests.hub.mock import standing_in
from tests.hub.programs import put, put_ollama
from tests.server.calling import CHAT, HI, MESSAGES, body_for, eventually


def cached_tokens(server, messages):
    reply = server.openai.chat.completions.create(model="any", messages=messages, max_tokens=4)
    return reply.usage.prompt_tokens_details.cached_tokens


def rendered(server, text):
    address, headers = f"{server.url}/page/markdown", {"Content-Type": "application/json"}
    with urlopen(Request(address, json.dumps(text).encode(), headers)) as reply:
        return json.load(reply)


def test_a_crowd_gets_its_own_answers_inside_the_smallest_budget(mixed_gguf, model, command):
    refusal = command("serve", mixed_gguf, "--port=0", "--memory=1MiB", "--context=1500").stderr
    budget, cases = refusal.split()[-1], []
    for seed in range(8):
        question = Question(chats.opening(40 + 50 * seed, seed), seed, 12, None)
        answer = model.chat(question.messages, max_tokens=12, seed=seed, temperature=1)
        cases.append((question, answer.text))
    with Server(mixed_gguf, "--memory", budget, "--device=cpu", "--quiet") as server:
        outcomes = crowd.gather(server, cases, seconds=4, patience_seconds=0.3)
        assert server.metric("peak_resident_bytes") <= parse_size(budget)
        assert rendered(server, "*a*") is None
    assert set(outcomes) == {"whole", "hung up", "never read"}
    assert len(server.log) == 3
    assert "the web page shows plain text" in server.log[1]


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(("name", "status"), [("SIGTERM", 0), ("SIGINT", 130), ("SIGKILL", -9)])
def test_the_prompt_cache_survives_any_end_in_mid_answer(mixed_gguf, tmp_path, name, status):
    first = chats.opening(500)
    with Server(mixed_gguf, "--prompt-cache", tmp_path) as server:
        options = {"model": "any", "stream": True, "extra_body": {"ignore_eos": True}}
        stream = server.openai.chat.completions.create(messages=first, **options)
        next(chunk for chunk in stream if chunk.choices[0].delta.content)
        server.process.send_signal(getattr(signal, name))
        if name != "SIGKILL":
            with pytest.raises(openai.APIError, match="shutting down"):
                list(stream)
        assert server.process.wait(30) == status
    assert "Traceback" not in "".join(server.log)
    with ouzel.load(mixed_gguf, prompt_cache=tmp_path) as model:
        assert model.chat(chats.continued(first), max_tokens=1).stats.cached_tokens > 500


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_sigterm_gives_503_to_a_request_that_is_still_arriving(mixed_gguf):
    with Server(mixed_gguf) as server, ExitStack() as stack:
        stalled, arriving = (
            stack.enter_context(closing(HTTPConnection(urlsplit(server.url).netloc, timeout=30)))
            for _ in range(2)
        )
        arriving.request("POST", MESSAGES, b"{", {"Content-Length": "99"})
        body = body_for(CHAT, stream=True, ignore_eos=True, top_logprobs=20)
        stalled.request("POST", CHAT, json.dumps(body))
        eventually(lambda: server.metric("generated_tokens_total") > 100, seconds=60)
        server.process.terminate()
        reply = arriving.getresponse()
        assert (reply.status, reply.headers["Retry-After"]) == (503, "5")
        assert json.load(reply)["error"]["type"] == "overloaded_error"
        assert server.process.wait(30) == 0
    assert "Traceback" not in "".join(server.log)


@pytest.mark.parametrize("is_repeated", [True, False], ids=["--api-key", "OUZEL_API_KEY"])
def test_every_key_that_is_given_reaches_the_server(monkeypatch, is_repeated):
    started = []
    monkeypatch.setattr(serving, "serve", lambda models, settings, own, find: started.append(own))
    monkeypatch.setenv("OUZEL_API_KEY", "a,b")
    arguments = ["--api-key=one", "--api-key=two"] if is_repeated else []
    serve.main(["model", *arguments], standalone_mode=False)
    assert started[0].api_keys == (("one", "two") if is_repeated else ("a,b",))


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size")
def test_an_idle_server_gives_the_weights_memory_back(tmp_path):
    path = tiny.write_gguf(tmp_path / "tiny.gguf", ["F32"], layers=4, experts=16)
    with Server(path, "--idle-timeout=0.5s") as server:
        cached_tokens(server, chats.opening(40))
        peak = server.metric("peak_resident_bytes")
        eventually(lambda: server.metric("resident_bytes") < peak - 0.9 * path.stat().st_size, 10)


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_a_trace_goes_on_across_unloads_and_is_written_at_the_end(mixed_gguf, tmp_path):
    trace = tmp_path / "trace"
    with Server(mixed_gguf, "--idle-timeout=0.1s", "--trace", trace) as server:
        for count in (1, 2):
            cached_tokens(server, chats.opening(40))
            eventually(
                lambda n=count: trace.exists() and len(set(np.load(trace)["sequence"])) == n, 10
            )
        assert "<em>a</em>" in str(rendered(server, "*a*"))
        cached_tokens(server, chats.opening(40))
        server.process.terminate()
        assert server.process.wait(30) == 0
    assert set(np.load(trace)["sequence"]) == {0, 1, 2}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--host=0.0.0.0"], "add --api-key"),
        (["--api-key="], "ASCII"),
        (["--allow-origin=*"], "scheme and host"),
        (["--idle-timeout=soon"], "10m"),
        (["missing.gguf"], "no file or folder"),
        (["--quiet", "--verbose"], "contradicts"),
        (["--reasoning-effort=high", "--never-think"], "contradicts"),
        (["--top-p=2"], "--top-p"),
    ],
)
def test_a_bad_start_is_one_line(mixed_gguf, forked_command, arguments, cause):
    result = forked_command("serve", mixed_gguf, "--port=0", *arguments)
    assert (result.returncode > 0, result.stderr.count("\n")) == (True, 1)
    assert cause in result.stderr


@pytest.mark.parametrize("option", ["--never-think", "--no-think", "--reasoning-effort none"])
def test_a_model_that_always_reasons_is_not_served_with_thinking_off(
    tmp_path, forked_command, option
):
    path = puppet.write_model(tmp_path, "lfm")
    result = forked_command("serve", path, "--port=0", "--device=cpu", *option.split())
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"always reasons, so it cannot follow {option};" in result.stderr


def test_a_port_that_is_taken_and_a_name_used_twice_are_refused(mixed_gguf, forked_command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = forked_command("serve", mixed_gguf, "--port", taken.getsockname()[1])
    assert "another --host or --port" in result.stderr
    assert "named tiny" in forked_command("serve", mixed_gguf, mixed_gguf, "--port=0").stderr


def test_without_a_model_it_serves_those_that_are_found_with_its_defaults(
    mixed_gguf, model, tmp_path, monkeypatch
):
    messages = [{"role": "system", "content": "Be brief."}, *HI]
    expected = model.chat(messages, max_tokens=5, seed=3, temperature=4).text
    short, damaged = (
        tiny.write_gguf(tmp_path / f"{name}.gguf", ["Q8_0"], layers=1, keys=keys).read_bytes()
        for name, keys in [
            ("short", {"granitemoe.context_length": 512}),
            ("damaged", {"tokenizer.ggml.model": "unheard-of"}),
        ]
    )
    options = ["--system=Be brief.", "--max-tokens=5", "--seed=3", "--temperature=4"]
    with standing_in(tmp_path, monkeypatch):
        with pytest.raises(ModelError, match="no model to serve"):
            serve.main([], standalone_mode=False)
        put(tmp_path / ".lmstudio/models/a/b/damaged.gguf", damaged)
        put(tmp_path / ".lmstudio/models/a/b/m.gguf", mixed_gguf.read_bytes())
        put_ollama(tmp_path / "ollama", "short/1b", short)
        put_ollama(tmp_path / "ollama", "junk/1b", b"junk")
        put_ollama(tmp_path / "ollama", "lfm/1b", puppet.write_model(tmp_path, "lfm").read_bytes())
        with Server(*options, "--never-think") as server:
            contexts = {one.id: one.context_length for one in server.openai.models.list()}
            assert contexts == {"lmstudio:m": 8192, "ollama:short:1b": 512}
            assert server.metric("model_loaded") == 0
            reply = server.openai.chat.completions.create(model="lmstudio:m", messages=HI)
            assert reply.choices[0].message.content == expected
    log = "".join(server.log)
    assert "leaving out lmstudio:damaged" in log
    assert "leaving out ollama:junk:1b" in log
    assert "leaving out ollama:lfm:1b: this model always reasons" in log
    assert "#1 POST /v1/chat/completions 200" in log
