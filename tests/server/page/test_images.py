"""Images on the page: pasted, dropped and picked, and then stored and exported."""

import base64
import json

import pytest

from ouzel.chat.messages import images_in
from ouzel.cli.chat.saved import read_chat
from tests.images.pictures import disc, noise, saved
from tests.server.browsing import expect
from tests.server.calling import eventually

pytestmark = pytest.mark.slow

RED, BLUE = saved(disc("red")), saved(disc("blue"), "JPEG")
PHOTO = saved(noise(1500, 1300), "BMP")  # more than localStorage holds

_HAND_OVER = """([how, name, type, data, texts]) => {
  const transfer = new DataTransfer();
  const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  transfer.items.add(new File([bytes], name, { type }));
  for (const [kind, text] of Object.entries(texts)) transfer.setData(kind, text);
  const event = new Event(how, { bubbles: true, cancelable: true });
  event[how === "paste" ? "clipboardData" : "dataTransfer"] = transfer;
  return document.querySelector(how === "paste" ? "#draft" : "#scroller").dispatchEvent(event);
}"""
_COUNT_STORED = """() => new Promise((resolve) => {
  indexedDB.open("ouzel").onsuccess = ({ target: { result } }) => {
    const counting = result.transaction("images").objectStore("images").count();
    counting.onsuccess = () => resolve(counting.result);
  };
})"""


@pytest.fixture(autouse=True)
def _with_sight(server):
    server.service.has_sight = True


def hand_over(tab, how, name, data, type="image/png", texts=None):
    """Gives whether the page has left the event to the browser."""
    return tab.page.evaluate(
        _HAND_OVER, [how, name, type, base64.b64encode(data).decode(), texts or {}]
    )


def sent(server):
    return [image.open().read() for image in images_in(server.service.last.messages)]


def shown(tab, where):
    return tab.page.locator(f"{where} .thumbnails img")


def test_images_are_sent_as_they_are_and_outlast_a_reload(server, tab, tmp_path):
    (photo := tmp_path / "photo.bmp").write_bytes(PHOTO)
    assert not hand_over(tab, "paste", "red.png", RED)
    assert not hand_over(tab, "drop", "blue.JPG", BLUE, type="")
    tab.page.locator("#files").set_input_files(photo)
    expect(shown(tab, "#composer")).to_have_count(3)
    photo.unlink()
    tab.page.reload()
    tab.ask("Compare them")
    assert sent(server) == [RED, BLUE, PHOTO]
    expect(shown(tab, "#composer")).to_have_count(0)

    other = tab.another()
    expect(shown(other, ".question")).to_have_count(3)
    other.ask("And now?")
    assert sent(server) == [RED, BLUE, PHOTO]
    expect(other.notices).to_have_text("")


def test_exports_keep_the_images(tab, tmp_path):
    hand_over(tab, "paste", "red.png", RED)
    tab.ask("")
    expect(tab.page).to_have_title("red.png · Ouzel")
    (path := tmp_path / "chat.json").write_text(text := tab.export("JSON"), encoding="utf-8")
    assert json.loads(text)["version"] == 2
    assert [image.open().read() for image in read_chat(path)[0]["images"]] == [RED]
    assert f"](data:image/png;base64,{base64.b64encode(RED).decode()})" in tab.export("Markdown")


def test_an_edit_may_drop_an_image_and_deleting_frees_them_all(server, tab):
    for name, data in {"red.png": RED, "blue.png": BLUE, "wrong.png": RED}.items():
        hand_over(tab, "drop", name, data)
    tab.button("Remove wrong.png").click()
    tab.ask("Compare them")
    tab.page.locator(".question").hover()
    tab.button("Edit").click()
    tab.button("Remove red.png").click()
    tab.page.get_by_role("textbox", name="Edited message").press("Enter")
    eventually(lambda: len(server.service.requests) == 2, 20)
    tab.wait_for_end()
    assert sent(server) == [BLUE]
    tab.button("Previous version").click()
    expect(shown(tab, ".question")).to_have_count(2)

    assert tab.page.evaluate(_COUNT_STORED) == 2
    tab.page.evaluate("void (window.confirm = () => true)")
    tab.button("Delete Compare them").dispatch_event("click")
    eventually(lambda: tab.page.evaluate(_COUNT_STORED) == 0, 20)


def test_other_files_and_copied_cells_are_not_attached(tab):
    cells = {"text/plain": "1\t2", "text/html": "<table></table>"}
    assert hand_over(tab, "paste", "image.png", RED, texts=cells)
    hand_over(tab, "drop", "<b>.svg", b"<svg onload='window.pwned = 1'/>", type="image/svg+xml")
    expect(tab.notices).to_contain_text("“<b>.svg” was not attached")
    expect(tab.page.locator(".thumbnails li")).to_have_count(0)


def test_a_question_whose_image_is_refused_is_left_out_of_later_ones(server, tab):
    server.service.has_sight = False
    hand_over(tab, "paste", "red.png", RED)
    tab.ask("What is it?")
    expect(tab.answer).to_contain_text("reads text only")
    tab.ask("Hi")
    eventually(lambda: server.service.requests, 20)
    assert [message["content"] for message in server.service.last.messages] == ["Hi"]
