"""The chat in a browser, with a scripted model."""

import json
from dataclasses import replace

import pytest
from markdown_it import MarkdownIt

from ouzel.errors import ContextError, OuzelError
from ouzel.llm.results import Progress
from tests.server.browsing import INSECURE_HOST, expect, visit
from tests.server.calling import eventually
from tests.server.hostile import HOSTILE
from tests.server.scripted import MODEL, Wait, activity, answer, text, thought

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
    tab.page.keyboard.press("Escape")
    expect(tab.answer).to_contain_text("Stopped")
    eventually(lambda: server.service.streams[0].closings)


def test_copying_works_on_a_page_from_another_machine_without_tls(server, browser):
    server.reset(is_loopback=False)
    server.service.plan(answer("Run *this*:\n```\nls 🦦\n```"))
    with visit(browser, f"http://{INSECURE_HOST}:{server.port}") as tab:
        assert tab.page.evaluate("[isSecureContext, 'clipboard' in navigator]") == [False, False]
        tab.ask("Hi")
        tab.button("Copy code").click()
        assert tab.clipboard() == "ls 🦦"
        tab.button("Copy message").click()
        assert tab.clipboard() == "Run *this*:\n```\nls 🦦\n```"


def test_reasoning_can_be_unfolded_while_it_streams_and_is_folded_after_a_reload(server, tab):
    server.service.plan(answer(thought("Let me *think*"), Wait()))
    tab.send("2+2?")
    summary, reasoning = tab.answer.locator("summary"), tab.answer.locator("details em")
    expect(summary).to_have_text("Reasoning…")
    summary.press("Enter")
    expect(reasoning).to_be_visible()
    tab.stop()
    expect(summary).to_have_text("Reasoning")
    expect(reasoning).to_be_visible()
    tab.page.reload()
    expect(summary).to_be_visible()
    expect(tab.answer.get_by_text("Let me")).to_be_hidden()


def test_reasoning_is_folded_and_goes_back_with_the_history(server, tab):
    server.service.plan(answer(thought("Let me *think*"), "Four"))
    tab.ask("2+2?")
    expect(tab.answer.get_by_text("Let me")).to_be_hidden()
    tab.answer.locator("summary").click()
    expect(tab.answer.locator("details em")).to_have_text("think")
    tab.ask("Sure?")
    assert server.service.last.messages[1]["reasoning_content"] == "Let me *think*"


def test_hostile_text_is_shown_and_never_run(server, tab):
    bad = "\n\n".join([*HOSTILE.values(), r"$\text{</mtext></math><img src=x onerror=pwned=1>}$"])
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
    expect(tab.text.locator("em")).to_have_count(1500, timeout=60_000)
    expect(tab.text.locator(".plain")).to_contain_text("> > end")
    # While a block is being rendered, a line may lie half in it and half in the plain rest.
    eventually(lambda: tab.text.inner_text().count("a line of code") == 1000, 20)


def test_a_prompt_shows_its_progress_and_the_time_left(server, tab):
    server.service.plan(answer(Progress(800, 2000), Wait(0.5), Progress(1000, 2000), Wait()))
    tab.send("Hi")
    expect(tab.answer).to_contain_text("1,000 of 2,000 tokens · about")
    expect(tab.answer.get_by_role("progressbar")).to_have_attribute("value", "0.5")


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


def test_a_full_context_is_explained_and_loses_no_text(server, tab):
    server.service.plan(answer("Kept"), [ContextError("", 9000, 8192)])
    tab.ask("Hi")
    tab.button("Regenerate").click()
    expect(tab.answer).to_contain_text("9000 tokens > 8192 maximum. Shorten")
    tab.button("Previous version").click()
    expect(tab.text).to_have_text("Kept")


def test_the_context_shows_how_full_it_is_and_one_letter_is_not_called_too_long(server, tab):
    server.service.doing = replace(activity(2, 4), context=1000)
    server.service.plan(answer("One"), answer(*"x" * 98), [ContextError("", 1011, 1000)])
    context = tab.page.locator("#context")
    tab.ask("Hi")
    expect(context).to_contain_text("Context: 902 of 1,000 tokens, 90% full. Start a new chat")
    expect(context.get_by_role("progressbar")).to_have_attribute("value", "0.902")
    tab.ask("More")
    tab.ask("a")
    expect(tab.answer).to_contain_text("This conversation has filled the context. Start a new chat")
    expect(tab.answer).not_to_contain_text("Shorten")
    expect(context).to_contain_text("999 of 1,000 tokens")
    tab.button("New chat").click()
    expect(context).to_have_text("")


def test_a_refused_message_is_marked_as_not_sent_and_does_not_block_the_next(server, tab):
    server.service.plan([ContextError("", 9000, 8192)], answer("Fine"))
    tab.ask("Far too long")
    tab.ask("Short")
    expect(tab.text).to_have_text("Fine")
    assert contents(server.service.last) == ["Short"]
    tab.page.reload()
    marked = tab.page.locator(".question", has_text="Not sent").locator(".bubble")
    expect(marked).to_have_text(["Far too long"])


def test_no_request_ends_with_an_answer_which_the_model_would_continue(server, tab):
    server.service.plan(answer("Half", Wait()), answer("More", OuzelError("the disk is gone")))
    tab.send("Hi")
    expect(tab.text).to_have_text("Half")
    tab.stop()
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


def test_sums_names_paths_and_prices_lose_no_character_while_they_stream(server, tab):
    written = "2*3*4 = 24 in __init__.py\n\nC:\\Users\\me\\.ssh costs $5 or $10"
    server.service.plan(answer(*written, "\n\n**End**"))
    tab.ask("Hi")
    expect(tab.text.locator("strong").last).to_have_text("End")
    assert tab.text.inner_text().strip() == f"{written}\n\nEnd"


def test_tex_that_streams_is_laid_out_as_mathematics_and_copies_as_tex(server, tab):
    written = "If \\(x^2\\) is $y$:\n\n$$\n\\frac{a}{b}\n=\nc\n$$\n\n**End**"
    server.service.plan(answer(written[:28], Wait(0.3), written[28:]))
    tab.ask("Hi")
    expect(tab.text.locator("strong")).to_have_text("End")
    expect(tab.text.locator("math")).to_have_count(3)
    above, below = (part.bounding_box() for part in tab.text.locator("mfrac > *").all())
    assert above["y"] + above["height"] <= below["y"]
    tab.button("Copy message").click()
    assert tab.clipboard() == written


def test_a_conversation_is_exported_as_json_and_as_markdown(server, tab):
    server.service.plan(answer(thought("Hm"), "Déjà vu"))
    tab.configure(system="Be brief.")
    tab.ask("Hi")
    messages = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Hi"},
        {"role": "assistant", "content": "Déjà vu", "reasoning_content": "Hm", "model": MODEL},
    ]
    expected = {"format": "ouzel-chat", "version": 1, "messages": messages}
    assert json.loads(tab.export("JSON")) == expected
    ending = f"## User\n\nHi\n\n## Assistant\n\n> Hm\n\nDéjà vu\n\n*By {MODEL}*\n"
    assert tab.export("Markdown").endswith(ending)


def test_an_export_closes_the_code_that_an_answer_was_cut_in_and_marks_the_cut(server, tab):
    cut = [
        "```py\nx = (",
        "~~~\n```\n",
        "````md\n```\na\n```",
        "1. Do:\n   ```\n   a",
        "```\na\n```",
    ]
    server.service.plan(*(answer(words, reason="length") for words in cut))
    for _ in cut:
        tab.ask("Go on")
    html = MarkdownIt().render(tab.export("Markdown"))
    assert html.count("<h2>User</h2>") == html.count("<pre>") == len(cut)
    assert html.count(f"<em>By {MODEL} · Cut at the token limit</em>") == len(cut)
