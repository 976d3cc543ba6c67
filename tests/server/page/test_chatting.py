"""The chat in a browser, with a scripted model."""

import json

import pytest

from ouzel.errors import ContextError, OuzelError
from ouzel.llm.results import Progress
from ouzel.protocols.failures import HttpError
from tests.server.browsing import expect
from tests.server.calling import eventually
from tests.server.hostile import HOSTILE
from tests.server.scripted import ScriptedService, Wait, answer, text, thought

pytestmark = pytest.mark.slow


def contents(request):
    return [message["content"] for message in request.messages]


def test_markdown_is_rendered_while_it_streams_and_its_code_copies(server, tab):
    code = ["```python\n", "if a < b:\n", Wait(0.3), "    print('🦦')\n"]
    server.service.plan(answer("Some **bo", Wait(0.3), "ld**\n\n", *code, Wait()))
    tab.send("Hi")
    expect(tab.text.locator("strong")).to_have_text("bold")
    expect(tab.text.locator("pre")).to_contain_text("🦦")
    tab.button("Copy code").click()
    assert tab.clipboard() == "if a < b:\n    print('🦦')"
    tab.page.evaluate("navigator.clipboard.writeText = undefined")  # as on a page without TLS
    tab.page.locator(".question").get_by_label("Copy message").click()
    assert tab.clipboard() == "Hi"
    tab.page.keyboard.press("Escape")
    expect(tab.answer).to_contain_text("Stopped")
    eventually(lambda: server.service.streams[0].closings)


def test_reasoning_is_folded_and_goes_back_with_the_history(server, tab):
    server.service.plan(answer(thought("Let me *think*"), "Four"))
    tab.ask("2+2?")
    expect(tab.answer.get_by_text("Let me")).to_be_hidden()
    tab.answer.locator("summary").click()
    expect(tab.answer.locator("details em")).to_have_text("think")
    tab.ask("Sure?")
    assert server.service.last.messages[1]["reasoning_content"] == "Let me *think*"


def test_hostile_text_is_shown_and_never_run(server, tab):
    bad = "\n\n".join(HOSTILE.values())
    server.service.plan(answer(thought(bad), *(bad[i : i + 9] for i in range(0, len(bad), 9))))
    tab.ask(bad)
    tab.answer.locator("summary").click()
    expect(tab.answer.locator("table")).to_have_count(2)
    expect(tab.text).to_contain_text(HOSTILE["script"])
    tab.assert_harmless()


def test_a_long_answer_is_rendered_and_what_is_too_complex_stays_plain(server, tab):
    code = "```\n" + "a line of code\n" * 1000 + "```\n"
    server.service.plan(
        answer("A *paragraph* 🦦 of words.\r\n\r\n" * 1500, code, "> " * 30 + "end")
    )
    tab.ask("Hi")
    expect(tab.text.locator(".plain")).to_contain_text("> > end")
    assert tab.text.locator("em").count() == 1500
    assert tab.text.inner_text().count("a line of code") == 1000


def test_a_prompt_shows_its_progress_and_the_time_left(server, tab):
    server.service.plan(answer(Progress(800, 2000), Wait(0.5), Progress(1000, 2000), Wait()))
    tab.send("Hi")
    expect(tab.answer).to_contain_text("1,000 of 2,000 tokens · about")
    expect(tab.page.get_by_role("progressbar")).to_have_attribute("value", "0.5")


def test_editing_and_regenerating_keep_the_other_versions(server, tab):
    server.service.plan(*map(answer, ["One", "Two", "Three"]))
    tab.ask("First")
    tab.button("Regenerate").click()
    expect(tab.text).to_have_text("Two")
    tab.button("Edit").click()
    tab.page.get_by_label("Edited message").fill("Second")
    tab.page.keyboard.press("Enter")
    expect(tab.text).to_have_text("Three")
    assert list(map(contents, server.service.requests)) == [["First"], ["First"], ["Second"]]

    tab.page.reload()
    tab.button("Previous version").click()
    expect(tab.questions).to_have_text(["First"])
    expect(tab.text).to_have_text("Two")
    tab.button("Previous version").click()
    expect(tab.text).to_have_text("One")


def test_the_model_and_the_settings_are_sent_and_remembered(server, tab):
    server.reset(ScriptedService(["one", "two"]))
    tab.page.reload()
    tab.page.get_by_label("Model", exact=True).select_option("two")
    tab.configure(system="Be brief.", temperature=0, top_k=5)
    tab.page.reload()
    tab.ask("Hi")
    request = server.service.last
    assert (request.model, request.options) == ("two", {"temperature": 0, "top_k": 5})
    assert request.messages[0] == {"role": "system", "content": "Be brief."}


def test_a_bad_setting_keeps_its_dialog_open(tab):
    tab.configure(top_p=7)
    expect(tab.page.locator("#settings[open] :invalid[name]")).to_have_attribute("name", "top_p")


def test_a_full_context_is_explained_and_loses_no_text(server, tab):
    server.service.plan(answer("Kept"), [ContextError("", 9000, 8192)])
    tab.ask("Hi")
    tab.button("Regenerate").click()
    expect(tab.answer).to_contain_text("9000 tokens > 8192 maximum. Shorten")
    tab.button("Previous version").click()
    expect(tab.text).to_have_text("Kept")


def test_a_refused_message_is_marked_as_not_sent_and_does_not_block_the_next(server, tab):
    server.service.plan([ContextError("", 9000, 8192)], answer("Fine"))
    tab.ask("Far too long")
    tab.ask("Short")
    expect(tab.text).to_have_text("Fine")
    assert contents(server.service.last) == ["Short"]
    tab.page.reload()
    marked = tab.page.locator(".question", has_text="Not sent").locator(".bubble")
    expect(marked).to_have_text(["Far too long"])


def test_a_message_that_the_server_failed_to_answer_is_sent_with_the_next(server, tab):
    server.service.plan(answer(OuzelError("the disk is gone")), [HttpError(429, "it is busy")])
    tab.page.context.set_offline(True)
    tab.ask("A document")
    tab.page.context.set_offline(False)
    tab.ask("Another")
    tab.ask("A third")
    tab.page.reload()
    tab.ask("Summarize them")
    sent = "\n\n".join(contents(server.service.last))
    assert sent == "A document\n\nAnother\n\nA third\n\nSummarize them"
    expect(tab.page.get_by_text("Not sent")).to_have_count(0)


def test_no_request_ends_with_an_answer_which_the_model_would_continue(server, tab):
    server.service.plan(answer("Half", Wait()), answer("More", OuzelError("the disk is gone")))
    tab.send("Hi")
    expect(tab.text).to_have_text("Half")
    tab.button("Stop").click()
    tab.button("Regenerate").click()
    expect(tab.answer).to_contain_text("the disk is gone")
    tab.ask("Go on")
    tab.button("Regenerate").click()
    eventually(lambda: len(server.service.requests) == 4)
    assert {request.messages[-1]["role"] for request in server.service.requests} == {"user"}


def test_an_answer_that_the_context_cuts_says_so_with_the_remedy(server, tab):
    notice = "the answer was cut, as the context of 9 tokens is full; use --context 18"
    server.service.plan(answer(text("Half", notice=notice), reason="length"))
    tab.ask("Hi")
    tab.page.reload()
    expect(tab.answer).to_contain_text(notice)


def test_sums_names_paths_and_tex_lose_no_character_while_they_stream(server, tab):
    written = "2*3*4 = 24 in __init__.py\n\nC:\\Users\\me\\.ssh \\(a\\)\n\n$$\na\n=\nb\n$$"
    server.service.plan(answer(*written, "\n\n**End**"))
    tab.ask("Hi")
    expect(tab.text.locator("strong").last).to_have_text("End")
    assert tab.text.inner_text().strip() == f"{written}\n\nEnd"


def test_without_the_server_text_is_kept_and_can_be_sent_again(server, tab):
    tab.page.context.set_offline(True)
    tab.ask("Anyone?")
    expect(tab.answer).to_contain_text("The server does not answer")
    expect(tab.notices).to_contain_text("The server does not answer")
    tab.page.context.set_offline(False)
    tab.button("Regenerate").click()
    expect(tab.text).to_have_text("Hello")
    expect(tab.notices).to_be_empty()
    assert contents(server.service.last) == ["Anyone?"]


def test_a_conversation_is_exported_as_json_and_as_markdown(server, tab):
    server.service.plan(answer(thought("Hm"), "Déjà vu"))
    tab.configure(system="Be brief.")
    tab.ask("Hi")
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Déjà vu", "reasoning_content": "Hm"},
    ]
    expected = {"format": "ouzel-chat", "version": 1, "messages": messages}
    assert json.loads(tab.export("JSON")) == expected
    assert tab.export("Markdown").endswith("## User\n\nHi\n\n## Assistant\n\n> Hm\n\nDéjà vu\n")
