"""The page while its server is stopped or suspended, and when it comes back."""

import json
import threading
from contextlib import ExitStack

import pytest

from ouzel.errors import OuzelError
from ouzel.protocols.failures import HttpError
from tests.server.browsing import expect, visit
from tests.server.calling import Server
from tests.server.scripted import activity, answer, listening

pytestmark = pytest.mark.slow

SILENT = "The server does not answer"


class FickleServer(Server):
    """It can stop and start on one port. Suspended, it takes connections and answers none."""

    def __init__(self):
        self._listening = ExitStack()
        self._is_awake = threading.Event()
        self.suspend, self.resume = self._is_awake.clear, self._is_awake.set
        self.reset()

    async def __call__(self, scope, receive, send):
        self._is_awake.wait()  # which holds the whole event loop
        await super().__call__(scope, receive, send)

    def start(self):
        self.resume()
        self.port = self._listening.enter_context(listening(self, self.port))

    def stop(self):
        self.resume()
        self._listening.close()


@pytest.fixture
def server():
    server = FickleServer()
    server.start()
    yield server
    server.stop()


def sent(server):
    return "\n\n".join(message["content"] for message in server.service.last.messages)


def test_without_the_server_text_is_kept_icons_show_and_it_can_be_sent_again(server, tab):
    server.stop()
    tab.ask("Anyone?")
    expect(tab.answer).to_contain_text(SILENT)
    expect(tab.notices).to_contain_text(SILENT)
    assert tab.button("Regenerate").locator("use").evaluate("use => use.getBBox().width") > 10
    server.start()
    tab.button("Regenerate").click()
    expect(tab.text).to_have_text("Hello")
    expect(tab.notices).to_be_empty()
    assert sent(server) == "Anyone?"


def test_a_message_that_the_server_failed_to_answer_is_sent_with_the_next(server, tab):
    server.service.plan(answer(OuzelError("the disk is gone")), [HttpError(429, "it is busy")])
    server.stop()
    tab.ask("A document")
    server.start()
    tab.ask("Another")
    tab.ask("A third")
    tab.page.reload()
    tab.ask("Summarize them")
    assert sent(server) == "A document\n\nAnother\n\nA third\n\nSummarize them"
    expect(tab.page.get_by_text("Not sent")).to_have_count(0)


def test_a_suspended_server_is_announced_and_sixty_turns_show_without_it(server, browser, url):
    written = [f"Answer **{turn}**" for turn in range(60)]
    messages = []
    for content in written:
        messages.append({"role": "user", "content": "Long"})
        messages.append({"role": "assistant", "content": content, "ending": "stop"})
    record = {"format": "ouzel-page-chat", "version": 1, "id": "a", "updated": 1, "settings": {}}
    server.service.doing = activity(2, 4)
    with visit(browser, url) as tab:
        tab.store({"ouzel.chat.a": json.dumps(record | {"messages": messages})})
        state, texts = tab.page.locator("#state"), tab.page.locator(".answer > .markdown")
        expect(state).to_have_text("Idle")
        server.suspend()
        tab.open("Long")
        assert texts.all_text_contents() == written  # without waiting
        expect(tab.notices).to_contain_text(SILENT)
        expect(state).to_have_text("Offline")
        expect(tab.page.locator("#gauges")).to_be_hidden()

        server.resume()
        expect(texts.locator("strong")).to_have_count(60)
        expect(tab.notices).to_be_empty()
        expect(state).to_have_text("Idle")
