"""Today's page, in a browser whose storage the first release's page filled."""

import json
import re
import shutil

import pytest

import ouzel
from tests.released.using import FILES, serving
from tests.server.browsing import expect, launch, visit

pytestmark = pytest.mark.slow

STORAGE = json.loads((FILES / "page-storage.json").read_bytes())
KEY = "ouzel.chat.2nlhe6lbtdayg"
REFUSED = "Too long. " * 30
SAMPLING = {
    "temperature": 2.5, "top_p": 0.9, "top_k": 40, "min_p": 0.01, "repetition_penalty": 1.1,
    "max_tokens": 49, "seed": 7,
}  # fmt: skip


@pytest.fixture(scope="module", params=["chromium", "firefox"])
def browser(request):
    with launch(request.param) as browser:
        yield browser


@pytest.fixture(scope="module")
def url(thin_gguf, fixed_folder, tmp_path_factory):
    """The conversations chose the second of two models."""
    chosen = shutil.copy(thin_gguf, tmp_path_factory.mktemp("served") / "thinking.gguf")
    with serving(fixed_folder, chosen) as url:
        yield url


@pytest.fixture
def tab(browser, url):
    with visit(browser, url) as tab:
        tab.store(STORAGE)
        tab.page.locator("#chat-list").get_by_text("Name a river bird.").click()
        yield tab


def assert_settings(tab):
    expect(tab.page.get_by_label("Model", exact=True)).to_have_value("thinking")
    tab.button("Settings").click()
    for name, value in {"system": "Be brief.", "reasoning_effort": "high", **SAMPLING}.items():
        expect(tab.page.locator(f"#settings [name={name}]")).to_have_value(str(value))
    tab.button("Done").click()


def test_every_conversation_shows_with_every_turn_version_and_setting(tab):
    answers = tab.page.locator(".answer")
    texts = answers.locator("> .markdown")
    expect(tab.page.locator("#chat-list li")).to_have_text(["Name a river bird.", "Hi"])
    expect(tab.page.get_by_label("Theme")).to_have_value("dark")
    assert_settings(tab)

    questions = ["Name a river bird.", "Where does it live? 🦦", REFUSED, "Go on."]
    expect(tab.questions).to_have_text(questions)
    expect(texts).to_have_text(
        ["A dipper.", "By rivers, in 日本 too.", "", "It dives. " * 4 + "It dives"]
    )
    expect(answers.nth(2)).to_contain_text("prompt is too long: 396 tokens")
    expect(answers.nth(3)).to_contain_text(re.compile("Cut.* 49 tokens at 1,?887/s.* 100%"))
    for at, reasoning in enumerate(["Second thought.", "Fast water."]):
        answers.nth(at).get_by_text("Reasoning").click()
        expect(answers.nth(at).get_by_text(reasoning)).to_be_visible()
    assert tab.page.evaluate("({...localStorage})").items() >= STORAGE.items()

    tab.button("Previous version").click()
    expect(tab.questions).to_have_text(["Name a river bird.", "What does it eat?"])
    expect(texts).to_have_text(["A dipper.", "Insects."])
    answers.first.get_by_role("button", name="Previous version").click()
    expect(texts).to_have_text(["A heron."])

    tab.page.locator("#chat-list").get_by_text("Hi", exact=True).click()
    expect(texts).to_have_text(["Hello."])
    tab.button("New chat").click()
    assert_settings(tab)  # a new conversation starts with the latest
    expect(tab.notices).to_be_empty()


def test_a_conversation_exports_as_it_did_and_goes_on_with_its_settings(tab, thin_gguf):
    exported = json.loads((FILES / "page-export.json").read_bytes())
    assert json.loads(tab.export("JSON")) == exported
    markdown = (FILES / "page-export.md").read_text(encoding="utf-8")
    assert tab.export("Markdown") == f"{markdown}\n*Cut at the token limit*\n"

    tab.ask("More.")
    stored = json.loads(tab.page.evaluate("key => localStorage.getItem(key)", KEY))
    *old, question, answer = stored["messages"]
    assert old == json.loads(STORAGE[KEY])["messages"]
    sent = [turn for turn in exported["messages"] if turn["content"] != REFUSED]
    with ouzel.load(thin_gguf) as model:
        expected = model.chat([*sent, question], **SAMPLING)
    assert answer["stats"]["prompt_tokens"] == expected.stats.prompt_tokens
    assert answer["content"] == expected.text
