"""Sixteen clients at once, a third of whom hang up at random, against a server under the meter.

Four more ask for streams with log-probabilities, and never read them.
Every answer must be the one that its request gets alone, so text that crossed over would show.
"""

import json
import random
import time
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import anthropic
import openai

import ouzel
from benchmarks import targets
from benchmarks.serving.process import Server
from benchmarks.serving.questions import PROTOCOLS, Question, make_questions
from ouzel.sizes import format_size

_CLIENTS, _IMPATIENT_CLIENTS = 16, 6
_STALLED_CLIENTS = 4
_STALL_SECONDS = 90  # then they ask again. The server drops them a minute after they fall behind
_ENDLESS = {"stream": True, "ignore_eos": True, "top_logprobs": 20}
_QUESTIONS = 48  # more conversations than the prompt cache keeps
_BUDGET = "700MiB"  # less than the weights
_PATIENCE_SECONDS = 20  # at most, of one who hangs up
_SILENCE_SECONDS = 10  # in a stream, which counts as a hang
_ANSWER_SECONDS = 300  # for a whole answer, likewise


def endure(path: Path, seconds: float, meter: Sequence[str]) -> None:
    questions = make_questions(_QUESTIONS)
    with ouzel.load(path) as model:
        cases = [(question, _alone(model, question)) for question in questions]

    wrapper = [*meter, "--model", str(path), "--budget", _BUDGET, "--"]
    with Server(path, f"--memory={_BUDGET}", wrapper=wrapper) as server:
        outcomes = gather(server, cases, seconds)
        time.sleep(1)
        left = server.metric("requests_running") + server.metric("requests_waiting")
        tokens = {k: server.metric(f"{k}_tokens_total") for k in ("prompt", "cached", "generated")}
    report = json.loads(server.log[-1])

    print(f"{_CLIENTS} clients for {seconds / 60:g} minutes: {dict(outcomes)}, tokens {tokens}")
    faults = outcomes.total() - outcomes["whole"] - outcomes["hung up"] - outcomes["never read"]
    targets.show(f"{faults} hangs, errors or wrong texts", 0, faults == 0 < outcomes["whole"])
    targets.show(f"{left:.0f} requests left a second later", 0, left == 0)
    footprint = format_size(report["footprint_bytes"])
    targets.show(f"footprint {footprint}", _BUDGET, report["inside_budget"])


def gather(
    server: Server,
    cases: Sequence[tuple[Question, str]],
    seconds: float,
    patience_seconds: float = _PATIENCE_SECONDS,
) -> Counter[str]:
    """How the requests ended. Each case has the text that it should get."""
    end = time.monotonic() + seconds

    def client(number: int) -> Counter[str]:
        rng, outcomes = random.Random(number), Counter[str]()
        while time.monotonic() < end:
            patience = rng.uniform(0, patience_seconds) if number < _IMPATIENT_CLIENTS else None
            outcomes[_request(server, rng, *rng.choice(cases), patience)] += 1
        return outcomes

    with ThreadPoolExecutor(_CLIENTS + 1) as pool:
        stalled = pool.submit(_never_read, server, [question for question, _ in cases], end)
        return sum(pool.map(client, range(_CLIENTS)), Counter()) + stalled.result()


def _never_read(server: Server, questions: Sequence[Question], end: float) -> Counter[str]:
    """Streams without a limit, over sockets that stay open. Only their status is looked at."""
    rng, outcomes, address = random.Random(0), Counter[str](), urlsplit(server.url)
    while time.monotonic() < end:
        with ExitStack() as stack:
            for question in rng.sample(questions, _STALLED_CLIENTS):
                connection = HTTPConnection(address.netloc, timeout=_ANSWER_SECONDS)
                stack.enter_context(closing(connection))
                body = {"messages": question.messages, **_ENDLESS}
                connection.request("POST", "/v1/chat/completions", json.dumps(body))
                status = stack.enter_context(connection.getresponse()).status
                outcomes["never read" if status == 200 else f"status {status}"] += 1
            time.sleep(max(0, min(_STALL_SECONDS, end - time.monotonic())))
    return outcomes


def _alone(model: ouzel.Model, question: Question) -> str:
    options = {"max_tokens": question.max_tokens, "seed": question.seed, "temperature": 1}
    return model.chat(question.messages, schema=question.schema, **options).text


def _request(
    server: Server, rng: random.Random, question: Question, expected: str, patience: float | None
) -> str:
    ask, stream = rng.choice(PROTOCOLS), rng.random() < 0.7
    timeout = _SILENCE_SECONDS if stream else patience or _ANSWER_SECONDS
    text, end = "", time.monotonic() + (patience or _ANSWER_SECONDS)
    gave_up = "hung up" if patience else "hang"
    try:
        with closing(ask(server, question, stream, timeout)) as parts:
            for part in parts:
                text += part
                if time.monotonic() > end:
                    return gave_up if expected.startswith(text) else "wrong text"
    except (openai.APITimeoutError, anthropic.APITimeoutError):
        return "hang" if stream else gave_up
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "whole" if text == expected else "wrong text"
