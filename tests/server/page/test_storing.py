"""What a browser keeps of conversations: through a reload, in two tabs, and when it is full."""

import json

import pytest

from tests.server.browsing import expect
from tests.server.calling import eventually
from tests.server.scripted import Wait, answer

pytestmark = pytest.mark.slow

FILL_STORAGE = """() => {
  for (let size = 1 << 22, count = 0; size; ) {
    try { localStorage.setItem(`filler${count++}`, "x".repeat(size)); } catch { size >>= 1; }
  }
}"""


def stored(tab):
    records = tab.page.evaluate("({...localStorage})")
    return [json.loads(text) for key, text in records.items() if key.startswith("ouzel.chat.")]


def stored_texts(tab):
    return sorted([message["content"] for message in chat["messages"]] for chat in stored(tab))


def test_a_reload_in_mid_answer_keeps_the_answer_and_the_draft(server, tab):
    server.service.plan(answer("Half an", Wait()))
    tab.send("Hi")
    expect(tab.text).to_have_text("Half an")
    tab.draft.fill("My next")
    tab.page.reload()
    expect(tab.text).to_have_text("Half an")
    expect(tab.answer).to_contain_text("Unfinished")
    expect(tab.draft).to_have_value("My next")
    assert [(chat["format"], chat["version"]) for chat in stored(tab)] == [("ouzel-page-chat", 1)]


def test_two_tabs_take_turns_in_one_conversation(tab):
    tab.ask("One")
    other = tab.another()
    other.ask("Two")
    expect(tab.questions).to_have_text(["One", "Two"])
    expect(tab.text).to_have_text("Hello")
    assert stored_texts(tab) == [["One", "Hello", "Two", "Hello"]]


def test_two_tabs_that_write_at_once_both_keep_their_text(server, tab):
    server.service.plan(answer("Slow", Wait()), answer("Quick"))
    tab.send("One")
    other = tab.another()
    expect(other.text).to_have_text("Slow")
    other.ask("Two")
    tab.stop()
    expect(tab.page.locator("#chat-list li")).to_have_text(["One", "Copy: One"])
    assert stored_texts(tab) == [["One", "Slow"], ["One", "Slow", "Two", "Quick"]]


def test_an_unfinished_edit_outlasts_another_conversation_and_a_reload(tab):
    tab.ask("One")
    tab.button("New chat").click()
    tab.ask("Two")
    tab.button("Edit").click()
    editor = tab.page.get_by_label("Edited message")
    editor.fill("Two, better")
    tab.open("One")
    expect(tab.questions).to_have_text(["One"])
    tab.open("Two")
    expect(editor).to_have_value("Two, better")
    tab.page.reload()
    expect(editor).to_have_value("Two, better")
    tab.button("Cancel").click()
    tab.page.reload()
    expect(tab.questions).to_have_text(["Two"])


def test_a_conversation_stays_deleted_though_another_tab_was_answering_in_it(server, tab):
    server.service.plan(answer("Slow", Wait()))
    tab.send("One")
    tab.draft.fill("My next")
    other = tab.another()
    other.page.once("dialog", lambda dialog: dialog.accept())
    other.button("Delete One").press("Enter")
    expect(tab.notices).to_have_text("“One” was deleted in another tab.")
    eventually(lambda: server.service.streams[0].closings)
    tab.page.reload()  # which saves whatever is being answered
    expect(tab.draft).to_have_value("My next")
    expect(other.page.locator("#chat-list li")).to_have_count(0)
    assert stored(tab) == []


def test_full_storage_is_announced_until_deleting_makes_room(tab):
    tab.ask("Old " * 500)
    tab.button("New chat").click()
    tab.page.evaluate(FILL_STORAGE)
    tab.ask("New")
    expect(tab.notices).to_contain_text("storage is full")
    assert "New" in tab.export("JSON")

    tab.page.once("dialog", lambda dialog: dialog.accept())
    tab.page.get_by_role("button", name="Delete Old").press("Enter")
    expect(tab.notices).to_be_empty()
    assert stored_texts(tab) == [["New", "Hello"]]


def test_a_conversation_that_the_first_release_stored_opens_and_shows_what_is_sent(server, tab):
    messages = [
        {"role": "user", "content": "Failed"},
        {"role": "assistant", "content": "", "ending": "error", "error": "Error: too long."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Half", "ending": "length"},
    ]
    old = {"format": "ouzel-page-chat", "version": 1, "id": "a", "updated": 1, "revision": "b"}
    record = json.dumps(old | {"settings": {}, "messages": messages})
    tab.store({"ouzel.chat.a": record})
    tab.page.locator("#chat-list").get_by_text("Failed").click()
    expect(tab.page.locator(".question").first).to_contain_text("Not sent")
    tab.ask("More")
    assert [turn["content"] for turn in server.service.last.messages] == ["Hi", "Half", "More"]
    assert stored(tab)[0]["messages"][:4] == messages


def test_a_conversation_of_a_newer_version_is_left_alone(tab):
    newer = {"format": "ouzel-page-chat", "version": 3, "settings": {}, "messages": []}
    tab.store({"ouzel.chat.a": json.dumps(newer)})
    expect(tab.notices).to_contain_text("newer Ouzel")
    tab.ask("Hi")
    assert newer in stored(tab)
