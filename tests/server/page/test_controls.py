"""The page's controls: the model, settings, Send and Stop, Escape and Back."""

import json

import pytest

from tests.server.browsing import PHONE, expect, visit
from tests.server.calling import eventually
from tests.server.scripted import ScriptedService, Wait, activity, answer

pytestmark = pytest.mark.slow


def offer(server, tab, *names):
    server.reset(ScriptedService(names))
    expect(tab.page.locator("#model option")).to_have_text(names)


def choose(tab, name):
    tab.page.get_by_label("Model", exact=True).select_option(name)


def test_the_model_and_the_settings_are_sent_and_remembered(server, tab):
    offer(server, tab, "one", "two")
    choose(tab, "two")
    tab.configure(system="Be brief.", temperature=0, top_k=5)
    tab.page.reload()
    tab.ask("Hi")
    request = server.service.last
    assert (request.model, request.options) == ("two", {"temperature": 0, "top_k": 5})
    assert request.messages[0] == {"role": "system", "content": "Be brief."}


def test_each_answer_and_export_names_its_model_and_one_that_is_gone_is_announced(server, tab):
    offer(server, tab, "one", "two")
    tab.ask("Hi")
    choose(tab, "two")
    tab.ask("And you?")
    offer(server, tab, "<b>_three_")
    expect(tab.notices).to_have_text("two is no longer served, so <b>_three_ will answer.")
    tab.ask("And you?")
    expect(tab.notices).to_be_empty()

    tab.page.reload()
    names = ["one", "two", "<b>_three_"]
    expect(tab.page.locator(".answer .model")).to_have_text(names)
    assert [turn["model"] for turn in json.loads(tab.export("JSON"))["messages"][1::2]] == names
    notes = [line for line in tab.export("Markdown").splitlines() if line.startswith("*By")]
    assert notes == ["*By one*", "*By two*", r"*By \<b>\_three\_*"]


def test_a_phone_shows_the_end_of_a_long_models_name(server, browser, url):
    names = [f"unsloth/Qwen3-Coder-30B-A3B-Instruct-GGUF:UD-Q{bits}_K_XL" for bits in (4, 6)]
    with visit(browser, url, **PHONE) as tab:
        offer(server, tab, *names)
        label = tab.page.locator("#model-name")
        for name in names:
            choose(tab, name)
            expect(label).to_have_text(name)
            expect(label).to_be_in_viewport(ratio=0.99)  # edges fall between pixels
            assert label.evaluate("one => one.scrollWidth <= one.clientWidth")
        expect(tab.button("Live view")).to_be_in_viewport(ratio=1)


def test_a_decimal_comma_is_read_and_a_bad_setting_keeps_its_dialog_open(server, tab):
    tab.button("Settings").click()
    tab.page.get_by_label("Temperature").press_sequentially("0,7")
    for name, bad in [("top_p", "7"), ("max_tokens", "1,000"), ("min_p", "0.1.2"), ("seed", "x")]:
        field = tab.page.locator(f"#settings [name={name}]")
        field.press_sequentially(bad)
        tab.button("Done").click()
        expect(field).to_be_focused()
        assert field.evaluate("field => field.validationMessage").startswith("Enter ")
        field.clear()
    tab.button("Done").click()
    tab.ask("Hi")
    assert server.service.last.options == {"temperature": 0.7}


@pytest.mark.parametrize("place", [".answer .markdown", "#map"])
def test_escape_stops_after_a_click_anywhere(server, tab, place):
    server.service.doing = activity(2, 4)
    server.service.plan(answer("Half", Wait()))
    tab.send("Hi")
    expect(tab.text).to_have_text("Half")
    tab.button("Settings").click()
    tab.page.keyboard.press("Escape")  # which only closes the dialog
    tab.page.locator(place).last.click()
    expect(tab.answer).to_have_attribute("aria-busy", "true")
    tab.page.keyboard.press("Escape")
    expect(tab.answer).to_contain_text("Stopped")
    eventually(lambda: server.service.streams[0].closings)


def test_the_view_follows_after_a_click_and_has_a_way_back_to_the_end(server, tab):
    lines = "A line.\n\n" * 40
    server.service.plan(answer(lines, Wait(2), lines, "**End**", Wait()))
    tab.send("Hi")
    tab.text.locator("p:not(.plain)").nth(39).click()
    end, to_end = tab.text.locator("strong"), tab.button("Go to the end")
    expect(end).to_be_in_viewport()
    expect(to_end).to_be_hidden()
    tab.questions.scroll_into_view_if_needed()
    expect(end).not_to_be_in_viewport()
    to_end.click()
    expect(end).to_be_in_viewport()
    expect(to_end).to_be_hidden()


def test_a_double_click_on_send_or_stop_is_one_action(server, tab):
    server.service.plan(answer("Half", Wait()))
    tab.draft.fill("Hi")
    tab.button("Send").dblclick()
    expect(tab.text).to_have_text("Half")
    expect(tab.answer).to_have_attribute("aria-busy", "true")
    tab.draft.fill("My draft")
    tab.button("Stop").dblclick()
    expect(tab.answer).to_contain_text("Stopped")
    expect(tab.draft).to_have_value("My draft")
    expect(tab.questions).to_have_text(["Hi"])


def test_back_and_forward_go_through_the_conversations_that_were_opened(tab):
    tab.ask("One")
    tab.button("New chat").click()
    tab.ask("Two")
    tab.open("One")
    for step, question in [("back", "Two"), ("back", "One"), ("forward", "Two")]:
        tab.page.evaluate(f"history.{step}()")
        expect(tab.questions).to_have_text([question])


def test_back_closes_a_drawer_and_never_opens_one_that_was_closed(browser, url):
    with visit(browser, url, **PHONE) as tab:
        live = tab.page.locator("#live")
        tab.ask("One")
        tab.button("Live view").click()
        expect(live).to_be_visible()
        tab.page.evaluate("history.back()")
        expect(live).to_be_hidden()
        expect(tab.questions).to_have_text(["One"])

        tab.button("Live view").click()
        tab.button("Close the live view").click()
        tab.button("Conversations").click()
        tab.button("New chat").click()
        expect(tab.questions).to_have_count(0)
        tab.page.evaluate("history.back()")
        expect(tab.questions).to_have_text(["One"])
        expect(tab.page.locator(".drawer:visible")).to_have_count(0)
