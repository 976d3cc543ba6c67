"""The page around the chat: the key, the live view, themes, phones and the keyboard."""

from dataclasses import replace

import pytest

from ouzel.backends.base import Helper
from ouzel.engine.throughput import Throughput
from ouzel.memory import Spending
from tests.server.browsing import PHONE, expect, visit
from tests.server.calling import eventually
from tests.server.scripted import MODEL, activity, answer

pytestmark = pytest.mark.slow

RUNS_OF_COLOUR = """canvas => Array.from({ length: canvas.height }, (_, y) => {
  const { data } = canvas.getContext("2d").getImageData(0, y, canvas.width, 1);
  const row = new Uint32Array(data.buffer);
  return row.filter((colour, x) => colour !== row[x - 1]).length;
})"""


def test_the_page_asks_for_the_key_until_it_is_right(server, browser, url):
    server.reset(api_key="sesame")
    with visit(browser, url) as tab:
        tab.page.get_by_label("API key").fill("wrong")
        tab.button("Connect").click()
        expect(tab.page.get_by_text("refused that key")).to_be_visible()
        tab.page.get_by_label("API key").fill(" sesame ")  # as it is often pasted
        tab.button("Connect").click()
        tab.ask("Hi")
        tab.page.reload()
        expect(tab.text.locator("p:not(.plain)")).to_have_text("Hello")


@pytest.mark.parametrize(("layers", "experts"), [(24, 32), (60, 512)])
def test_the_live_view_shows_rates_the_budget_and_every_expert(server, tab, layers, experts):
    server.service.doing = activity(layers, experts)
    live = tab.page.get_by_role("complementary")
    expect(live).to_contain_text(f"{layers} layers × {experts} · {layers * experts // 2:,} cached")
    expect(live.get_by_role("heading", name=MODEL)).to_be_visible()
    expect(live).to_contain_text("Experts600 MiB")
    server.service.doing = activity(layers, experts, tokens=10)
    expect(live).to_contain_text("Hit rate50%")

    box = live.locator("canvas").bounding_box()
    live.locator("canvas").hover(position={"x": box["width"] - 1, "y": box["height"] - 3})
    expect(live).to_contain_text(f"layer {layers - 1}, expert {experts - 1}: on disk")


def test_a_model_without_experts_has_no_map(server, tab):
    server.service.doing = activity(2, 4)
    expect(tab.page.locator("#map-legend")).to_be_visible()
    server.service.doing = activity(0, 0)
    expect(tab.page.locator("#map-legend")).to_be_hidden()
    expect(tab.page.locator("#budget-legend")).to_be_visible()


def test_a_map_of_512_experts_paints_each_in_a_cell_of_its_own_on_a_phone(server, browser, url):
    server.service.doing = activity(60, 512)
    with visit(browser, url, **PHONE) as tab:
        tab.button("Live view").click()
        expect(tab.page.locator("#map-caption")).to_contain_text("60 layers × 512")
        rows = tab.page.locator("#map").evaluate(RUNS_OF_COLOUR)
        assert tab.page.locator("#engine").evaluate("one => one.scrollWidth <= one.clientWidth")
    # Every other expert is cached, so each is a run. A layer folds into 4 rows, 2 pixels high.
    assert [runs for runs in rows if runs > 1] == [512 // 4] * 60 * 4 * 2


def test_a_one_word_answer_shows_its_real_speeds_which_stay_on_show(server, tab):
    server.service.doing = idle = activity(2, 4)
    state, speeds = tab.page.locator("#state"), tab.page.locator("#gauges :is(.speed, .prefill) dd")
    expect(speeds).to_have_text(["–", "–"])
    server.service.doing = replace(idle, throughput=Throughput(30, 0.2, 1, 0.04))
    expect(speeds).to_have_text(["25.0", "150"])
    expect(state).to_have_text("Idle")
    assert speeds.all_text_contents() == ["25.0", "150"]
    server.service.doing = replace(idle, throughput=Throughput(30, 0.2, 2, 0.14))
    expect(speeds).to_have_text(["10.0", "150"])


def test_trunk_and_hit_rate_explain_themselves_wherever_they_appear(server, browser, url):
    spending = Spending(0, 1 << 30, 2 << 30, 0, 0)
    server.service.doing = replace(activity(2, 4), gpu_spending=spending, gpu_budget_bytes=4 << 30)
    with visit(browser, url, **PHONE) as tab:

        def assert_explains(term, words):
            term.click()
            expect(tab.page.locator("#meaning")).to_contain_text(words)
            expect(tab.page.locator("#meaning")).to_be_in_viewport(ratio=1)
            tab.page.keyboard.press("Escape")
            expect(tab.page.locator("#meaning")).to_be_hidden()

        tab.ask("Hi")
        assert_explains(tab.button("100% hit rate"), "already in memory")
        tab.button("Live view").click()
        assert_explains(tab.button("Hit rate"), "already in memory")
        for legend in ("#budget-legend", "#gpu-budget-legend"):
            assert_explains(tab.page.locator(legend).get_by_text("Trunk"), "every token uses")


def test_a_gpu_has_a_bar_of_its_own(server, tab):
    server.service.doing = doing = activity(2, 4)
    bar = tab.page.locator("#gpu-budget")
    expect(tab.page.get_by_role("complementary")).to_contain_text("Experts600 MiB")
    expect(bar).to_be_hidden()
    spending = Spending(0, 1 << 30, 2 << 30, 0, 0)
    server.service.doing = replace(doing, gpu_spending=spending, gpu_budget_bytes=4 << 30)
    expect(bar).to_be_visible()
    expect(bar).to_contain_text("a budget of 4.00 GiB")
    expect(bar).to_contain_text("Trunk1.00 GiBExperts2.00 GiB")
    experts = bar.locator("#gpu-budget-bar .experts")
    half = bar.bounding_box()["width"] / 2
    eventually(lambda: abs(experts.bounding_box()["width"] - half) < 1, 10)


def test_a_gpu_that_helps_is_named_until_it_is_left_out(server, tab):
    server.service.doing = doing = activity(2, 4)
    backend, helper = tab.page.locator("#backend"), tab.page.locator("#helper")
    expect(backend).to_have_text("cpu-avx2")
    expect(helper).to_be_hidden()
    server.service.doing = replace(doing, backend="cpu-neon+metal", helper=Helper("Apple M5"))
    expect(backend).to_have_text("cpu-neon+metal")
    expect(helper).to_be_visible()
    expect(helper).to_have_text("The Apple M5 helps with prompts and batches.")
    server.service.doing = replace(doing, helper=Helper("Apple M5", is_left_out=True))
    expect(helper).to_have_text("The Apple M5 has failed, and is left out.")


def test_the_theme_follows_the_system_unless_one_is_chosen(browser, tab):
    def background():
        return tab.page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = background()
    if browser.browser_type.name == "chromium":
        tab.page.emulate_media(color_scheme="dark")
    else:  # whose system's theme Playwright cannot set
        tab.page.get_by_label("Theme").select_option("dark")
    assert background() != light
    tab.page.get_by_label("Theme").select_option("light")
    tab.page.reload()
    assert background() == light


def test_nothing_is_wider_than_a_phone_and_the_panels_are_drawers(server, browser, url):
    wide = "w" * 300
    server.service.plan(answer(f"{wide}\n\n```\n{wide}\n```\n\n|{wide}|\n|-|\n"))
    with visit(browser, url, **PHONE) as tab:
        tab.page.set_viewport_size({"width": 375, "height": 700})
        tab.ask(wide)
        expect(tab.text.locator("table")).to_be_visible()
        assert tab.page.locator("#scroller").evaluate("one => one.scrollWidth") <= 375
        can_tap = browser.browser_type.name == "chromium"  # Playwright cannot tap in Firefox
        for name in ("Live view", "Close the live view", "Conversations", "New chat"):
            (tab.button(name).tap if can_tap else tab.button(name).click)()
        expect(tab.page.get_by_role("navigation")).to_be_hidden()
        expect(tab.questions).to_have_count(0)


def test_the_keyboard_alone_writes_sends_and_regenerates(server, tab):
    server.service.plan(answer("One"), answer("Two"))
    for key in ("a", "Shift+Enter", "b", "Enter"):
        tab.page.keyboard.press(key)
    tab.wait_for_end()
    for key in (*["Shift+Tab"] * 3, "Enter"):  # past Attach and the hit rate
        tab.page.keyboard.press(key)
    expect(tab.text).to_have_text("Two")
    expect(tab.draft).to_be_focused()
    assert server.service.last.messages == [{"role": "user", "content": "a\nb"}]


def test_a_dense_models_answer_shows_no_hit_rate(server, tab):
    *steps, last = answer("One", "Two")
    server.service.plan([*steps, replace(last, stats=replace(last.stats, has_experts=False))])
    tab.ask("Hi")
    expect(tab.page.get_by_text("tokens at")).to_be_visible()
    expect(tab.button("100% hit rate")).to_be_hidden()
