import base64
import re

import pytest

from ouzel.errors import OuzelError
from ouzel.llm.results import Progress
from ouzel.server.page import rendering
from ouzel.server.page.files import page_files
from tests.server.calling import CHAT, HI, body_for, eventually
from tests.server.scripted import MODEL, Wait, activity, answer, thought

PAGE_CHAT, MARKDOWN, ACTIVITY = "/page/chat", "/page/markdown", "/page/activity"


def test_the_files_need_no_key_and_come_under_a_strict_policy(server):
    server.reset(api_key="sesame")
    for path in page_files():
        result = server.send("GET", path)
        assert result.status == 200
        assert result.headers["content-security-policy"].startswith("default-src 'none'")
        assert result.headers["x-content-type-options"] == "nosniff"
        assert "unsafe" not in result.headers["content-security-policy"]
        assert set(re.findall(r"https?://[^\"]*", result.text)) <= {"http://www.w3.org/2000/svg"}


@pytest.mark.parametrize("path", [PAGE_CHAT, MARKDOWN, ACTIVITY, "/page/../routes.py"])
def test_all_else_needs_the_key(server, path):
    server.reset(api_key="sesame")
    assert server.send("GET", path).status == 401


@pytest.mark.parametrize("path", ["/", ACTIVITY])
@pytest.mark.parametrize("header", ["Host", "Origin"])
def test_another_site_is_refused(server, path, header):
    assert server.send("GET", path, headers={header: "rebind.example"}).status == 403


@pytest.mark.parametrize("path", ["/page/../routes.py", "/page/%2e%2e/routes.py", "/page/"])
def test_no_other_file_is_served(server, path):
    assert server.send("GET", path).status == 404


def test_the_chat_streams_progress_reasoning_text_and_statistics(server):
    server.service.plan(answer(Progress(800, 900), thought("Hm"), "Hello"))
    *events, last = filter(None, server.post(PAGE_CHAT, {"messages": HI}).events)
    progress = {"done_tokens": 800, "prompt_tokens": 900}
    about = {"model": MODEL, "prompt_tokens": 900}
    assert events == [{"progress": progress}, about, {"reasoning": "Hm"}, {"text": "Hello"}]
    assert (last["finish_reason"], last["stats"]["decode_tokens"]) == ("stop", 2)


def test_the_chat_ends_with_an_error_that_comes_late(server):
    server.service.plan(answer("Hel", OuzelError("the disk is gone")))
    last = server.post(PAGE_CHAT, {"messages": HI}).events[-1]
    assert last["error"]["message"] == "the disk is gone"


def test_the_live_view_gives_totals_and_a_byte_for_each_expert(server):
    assert server.send("GET", ACTIVITY).json == {"models": [MODEL], "engine": None}
    server.service.doing = activity(layers=2, experts=2, tokens=259)
    engine = server.send("GET", ACTIVITY).json["engine"]
    totals = {"tokens": 259, "disk_bytes": 259e6, "hits": 518, "misses": 518}
    assert engine["totals"] == totals | server.service.doing.throughput._asdict()
    assert list(base64.b64decode(engine["experts"]["hits"])) == [3, 0, 3, 0]


def test_markdown_is_rendered_while_the_queue_is_full(server):
    server.reset(queue=1)
    server.service.plan([Wait()])
    with server.begin(CHAT, body_for(CHAT)):
        eventually(lambda: server.service.streams)
        assert server.post(MARKDOWN, "*🦦\ud800*").json["open"] == "<p><em>🦦\ufffd</em></p>\n"


@pytest.mark.parametrize("body", [{}, "a" * 32_769], ids=["object", "long"])
def test_markdown_must_be_a_short_string(server, body):
    result = server.post(MARKDOWN, body)
    assert (result.status, "32768 characters" in result.error) == (400, True)


def test_a_slow_text_is_given_up_and_the_next_is_rendered(server, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(rendering, "LIMIT_SECONDS", 0.01)
        assert server.post(MARKDOWN, "![" * 16_000).json is None
    assert server.post(MARKDOWN, "a").json["open"] == "<p>a</p>\n"


def test_a_past_answer_that_mentions_a_special_token_is_all_text(server):
    messages = [*HI, {"role": "assistant", "content": "Write </think>."}, *HI]
    assert server.post("/page/chat", {"messages": messages}).status == 200
    assert server.service.last.messages[1]["reasoning_content"] == ""


def test_the_real_engine_times_prefill_and_decoding_apart_and_not_while_idle(serve, mixed_gguf):
    server, answers = serve(mixed_gguf, context=512), []
    for _ in range(2):  # the second prompt is cached
        body = {"messages": HI, "max_tokens": 9, "temperature": 0}
        answers.append(server.post(PAGE_CHAT, body).events[-1]["stats"])

    def total(name):
        return sum(stats[name] for stats in answers)

    def engine():
        return server.send("GET", ACTIVITY).json["engine"]

    assert total("cached_tokens") > 0 < total("decode_tokens")
    eventually(lambda: engine()["totals"]["decode_tokens"] == total("decode_tokens"))
    totals = engine()["totals"]
    assert totals["prefill_tokens"] == total("prompt_tokens") - total("cached_tokens")
    assert totals["decode_seconds"] >= total("decode_seconds") > 0
    assert totals["prefill_seconds"] >= total("prompt_seconds") > 0
    assert engine()["totals"] == totals
    assert engine()["context"] == 512
