import json

import pytest

from ouzel.llm.results import Logprob
from ouzel.server.streams import Accepted
from tests.server.calling import CHAT, HI, IMAGE_NOTE, RESPONSES, ROUTES, body_for, eventually
from tests.server.scripted import Wait, answer, text

MIB = 1 << 20  # the scripted server allows 24


def is_too_large(result):
    return result.status == 413 and "--memory" in result.error and "MiB" in result.error


@pytest.mark.parametrize("route", ROUTES)
def test_a_full_queue_answers_429_until_a_place_is_free(server, route):
    server.reset(queue=2)
    server.service.plan([Wait()])
    with server.begin(CHAT, body_for(CHAT), missing_bytes=1), server.begin(CHAT, body_for(CHAT)):
        eventually(lambda: server.service.streams)
        result = server.ask(route)
        assert (result.status, result.headers["retry-after"]) == (429, "5")
        assert server.send("GET", "/health").status == 200
    eventually(lambda: server.ask(route).status == 200)


def test_a_declared_length_over_32_mib_is_refused_before_the_body_is_sent(server):
    server.reset(request_memory_bytes=1 << 30)
    result = server.send("POST", CHAT, headers={"Content-Length": str(33 * MIB)})
    assert (result.status, "32 MiB" in result.error) == (413, True)


def test_a_chunked_body_is_refused_once_it_passes_the_limit(server):
    assert is_too_large(server.send("POST", CHAT, iter([b" " * MIB] * 3)))


def test_a_body_at_the_limit_is_served_though_its_strings_are_all_punctuation(server):
    prompt = '[{",:\\' * (2 * MIB // 8 - 10)
    assert 2 * MIB - 100 < len(json.dumps(body_for(CHAT, prompt))) <= 2 * MIB
    assert server.request_for(CHAT, prompt=prompt).messages[0]["content"] == prompt


@pytest.mark.parametrize("item", [[], {}, 0])
def test_a_small_body_that_would_grow_hugely_is_refused(server, item):
    assert is_too_large(server.ask(CHAT, extra=[item] * 300_000))


def test_a_request_that_does_not_fit_beside_others_gets_429(server):
    server.service.plan([Accepted(300_000), Wait()])  # 14 MB of token ids
    with server.begin(CHAT, body_for(CHAT, stream=True)) as connection:
        connection.recv(1)
        assert server.ask(CHAT, prompt="a" * MIB).status == 429
        assert server.ask(CHAT).status == 200
    eventually(lambda: server.ask(CHAT, prompt="a" * MIB).status == 200)


def test_an_image_is_let_go_once_it_is_translated(server):
    image = [{"type": "image_url", "image_url": {"url": "data:," + "A" * (2 * MIB - 200)}}]
    messages = [{"role": "user", "content": image}, {"role": "assistant", "content": "Yes."}, *HI]
    server.service.plan([Wait()])
    with server.begin(CHAT, {"messages": messages}):
        eventually(lambda: server.service.streams)
        assert server.request_for(CHAT, messages=messages).messages[0]["content"] == IMAGE_NOTE


def test_an_answer_is_bounded_only_if_it_is_held(server):
    server.reset(request_memory_bytes=2 * MIB)
    one = Logprob(token=1, bytes=b"a", logprob=-1)
    piece = text("a", logprob=Logprob(token=1, bytes=b"a", logprob=-1, top=(one,) * 20))
    server.service.plan(*[answer(*[piece] * 200)] * 3)
    assert is_too_large(server.ask(CHAT, top_logprobs=20))
    assert server.ask(RESPONSES, top_logprobs=20, stream=True).types[-1] == "failed"
    last = server.ask(CHAT, top_logprobs=20, stream=True).events[-1]
    assert last["choices"][0]["finish_reason"] == "stop"


def test_refused_requests_give_everything_back(server):
    server.reset(queue=1, request_memory_bytes=MIB)
    for _ in range(30):
        assert server.ask(CHAT, prompt="a" * 50_000, n=0).status == 400
