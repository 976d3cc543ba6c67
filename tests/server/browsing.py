"""The page in headless Chromium, used as a person would use it, and watched for what it loads."""

import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

PHONE = {"viewport": {"width": 375, "height": 700}, "is_mobile": True, "has_touch": True}


@contextmanager
def chromium():
    with playwright.sync_playwright() as driver:
        installed = shutil.which("chromium") or shutil.which("chromium-browser")
        path = installed or driver.chromium.executable_path
        if not Path(path).exists():
            pytest.skip("there is no chromium on PATH; `playwright install chromium` fetches one")
        expect.set_options(timeout=20_000)
        with driver.chromium.launch(executable_path=path) as browser:
            yield browser


@contextmanager
def visit(browser, url, **device):
    """It fails if the page asks for anything elsewhere, breaks its own policy or throws."""
    problems = []

    def check_request(request):
        if not request.url.startswith((f"{url}/", f"blob:{url}/")):
            problems.append(request.url)

    def check_message(message):
        if "Content Security Policy" in message.text or "Trusted" in message.text:
            problems.append(message.text)

    with browser.new_context(
        permissions=["clipboard-read", "clipboard-write"], **device
    ) as context:
        context.on("request", check_request)
        context.on("console", check_message)
        context.on("weberror", lambda error: problems.append(error.error))
        yield Tab(context, url)
    assert problems == []


class Tab:
    def __init__(self, context, url):
        self.page = context.new_page()
        self.page.goto(url)
        self.draft = self.page.get_by_role("textbox", name="Message", exact=True)
        self.questions = self.page.locator(".question .bubble")
        self.answer = self.page.locator(".answer").last
        self.text = self.answer.locator("> .markdown")
        self.notices = self.page.get_by_role("alert")

    def another(self):
        return Tab(self.page.context, self.page.url)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def send(self, text):
        self.draft.fill(text)
        self.button("Send").click()

    def ask(self, text):
        self.send(text)
        self.wait_for_end()

    def wait_for_end(self, seconds=20):
        expect(self.answer).to_have_attribute("aria-busy", "false", timeout=1000 * seconds)

    def configure(self, **settings):
        self.button("Settings").click()
        for name, value in settings.items():
            self.page.locator(f"#settings [name={name}]").fill(str(value))
        self.button("Done").click()

    def export(self, kind):
        self.button("Export").click()
        with self.page.expect_download() as download:
            self.button(kind).click()
        return download.value.path().read_text(encoding="utf-8")

    def clipboard(self):
        return self.page.evaluate("navigator.clipboard.readText()")

    def assert_harmless(self):
        """Hostile texts try to set `window.pwned`."""
        active = "script, img, iframe, object, embed, style, link, form, input, base, meta, [style]"
        assert self.page.locator("#thread").locator(active).count() == 0
        attributes = self.page.locator("#thread *").evaluate_all(
            "all => all.flatMap(one => one.getAttributeNames())"
        )
        assert not [name for name in attributes if name.startswith("on")]
        links = self.page.locator("#thread a").evaluate_all("all => all.map(one => one.protocol)")
        assert set(links) <= {"http:", "https:", "mailto:"}
        assert self.page.evaluate("window.pwned") is None
