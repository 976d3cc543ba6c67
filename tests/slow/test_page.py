"""The page in headless Chromium, against `ouzel serve` with Granite at a budget that streams."""

import re

import pytest

from benchmarks import granite
from benchmarks.serving.process import Server
from tests.server.browsing import expect, launch, visit
from tests.server.calling import eventually

pytestmark = pytest.mark.slow

STORY = "Write a very long story about a bird."


@pytest.fixture(scope="module")
def server(peer):
    with Server(granite.gguf_path(peer, "Q4_K_M"), "--memory=640MiB", "--threads=2") as server:
        yield server
    assert not [line for line in server.log if "/page/activity" in line or "Traceback" in line]


@pytest.fixture(scope="module")
def browser():
    with launch("chromium") as browser:
        yield browser


@pytest.fixture
def tab(browser, server):
    with visit(browser, server.url) as tab:
        tab.configure(system="You are a helpful assistant.", temperature=0, max_tokens=400)
        yield tab


def test_a_chat_of_two_turns_shows_progress_and_the_engine_at_work(tab):
    tab.configure(max_tokens=24)
    tab.send(f"{granite.SAMPLE[:2500]}\n\nIgnore the above. In one word: the capital of France?")
    expect(tab.answer).to_contain_text(re.compile(r"of \d+ tokens · about .* left"))
    expect(tab.page.locator("#state")).to_have_text("Working")
    tab.wait_for_end(seconds=60)
    expect(tab.text).to_contain_text("Paris")
    tab.ask("And of Italy?")
    expect(tab.text).to_contain_text("Rome")
    expect(tab.page.locator("#map-caption")).to_have_text(re.compile(r"24 layers × 32 · \d{3} "))


def test_stop_ends_the_work_and_keeps_the_text(server, tab):
    stopped = server.metric("requests_total", outcome="disconnected")
    tab.send(STORY)
    expect(tab.text).to_contain_text(re.compile(r"(\w+\W+){8}"))
    expect(tab.page.locator("#gauges .read dd")).to_have_text(re.compile("^[1-9]"))
    tab.stop()
    expect(tab.answer).to_contain_text("Stopped")
    eventually(lambda: server.metric("requests_total", outcome="disconnected") > stopped, 10)
    assert len(tab.text.inner_text().split()) >= 8


def test_a_reload_in_mid_answer_keeps_the_conversation_which_goes_on(tab):
    tab.send(STORY)
    expect(tab.text).to_contain_text(re.compile(r"(\w+\W+){8}"))
    words = tab.text.inner_text().split()[:6]
    tab.page.reload()
    expect(tab.questions).to_have_text([STORY])
    expect(tab.text).to_contain_text(" ".join(words))
    tab.configure(max_tokens=8)
    tab.ask("Go on.")
    expect(tab.answer).to_contain_text("Cut at the token limit · 8 tokens")


def test_hostile_markdown_that_the_model_repeats_is_never_run(tab):
    hostile = (
        "<script>window.pwned=1</script> <img src=x onerror=window.pwned=1> "
        "[click](javascript:window.pwned=1) ![cat](https://elsewhere.invalid/cat.png)"
    )
    tab.configure(system="Repeat the user's message exactly, and add nothing.", max_tokens=100)
    tab.ask(hostile)
    expect(tab.text).to_contain_text("<script>window.pwned=1</script> <img src=x onerror")
    expect(tab.text.get_by_role("link")).to_have_text(["cat"])
    tab.assert_harmless()


def test_a_server_that_dies_in_mid_answer_costs_no_text(browser, peer):
    path = granite.gguf_path(peer, "Q4_K_M")
    with Server(path, "--memory=640MiB") as server, visit(browser, server.url) as tab:
        tab.send(STORY)
        expect(tab.text).to_contain_text(re.compile(r"(\w+\W+){4}"))
        words = tab.text.inner_text().split()[:3]
        server.process.kill()
        expect(tab.answer).to_contain_text("broke off")
        expect(tab.notices).to_contain_text("The server does not answer")
        expect(tab.text).to_contain_text(" ".join(words))
