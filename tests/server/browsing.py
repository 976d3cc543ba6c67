"""The page in a headless browser, used as a person would use it, and watched for what it loads."""

import shutil
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.server.calling import eventually

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect

PHONE = {"viewport": {"width": 390, "height": 700}, "has_touch": True}
INSECURE_HOST = "ouzel.test"  # the browsers take it for loopback, and look up no other name

_DOWNLOADS = TemporaryDirectory()
_FIREFOX_PREFERENCES = {
    "network.dns.disabled": True,
    "network.dns.localDomains": INSECURE_HOST,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.trr.mode": 5,  # no DNS over HTTPS
    "browser.download.alwaysOpenPanel": False,  # which would take the keyboard
    "browser.region.network.url": "",
    "dom.push.connection.enabled": False,
    "dom.ipc.processPrelaunch.enabled": False,
    "ui.primaryPointerCapabilities": 6,  # a mouse, which a machine without a screen lacks
    "ui.allPointerCapabilities": 6,
}


@contextmanager
def launch(name):
    with playwright.sync_playwright() as driver:
        expect.set_options(timeout=20_000)
        with {"chromium": _chromium, "firefox": _firefox}[name](driver) as browser:
            yield browser


def _chromium(driver):
    installed = shutil.which("chromium") or shutil.which("chromium-browser")
    path = installed or driver.chromium.executable_path
    if not Path(path).exists():
        pytest.skip("there is no chromium on PATH; `playwright install chromium` fetches one")
    names = f"MAP {INSECURE_HOST} 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
    flags = ["--no-proxy-server", f"--host-resolver-rules={names}"]
    return driver.chromium.launch(executable_path=path, args=flags, downloads_path=_DOWNLOADS.name)


def _firefox(driver):
    """Mozilla's own build, which Playwright drives through WebDriver BiDi."""
    if not (path := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("there is no firefox on PATH")
    return driver.firefox.launch(
        channel="moz-firefox",
        executable_path=path,
        firefox_user_prefs=_FIREFOX_PREFERENCES,
        downloads_path=_DOWNLOADS.name,
    )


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

    with browser.new_context(**device) as context:
        context.on("request", check_request)
        context.on("console", check_message)
        context.on("weberror", lambda error: problems.append(error.error))
        yield Tab(context, url)
    assert not problems, problems


def _finished_downloads():
    """Both browsers write to a file of another suffix first, and Firefox keeps an empty one."""
    files = Path(_DOWNLOADS.name).iterdir()
    whole = (file for file in files if file.suffix not in (".crdownload", ".part"))
    return [file for file in whole if file.stat().st_size]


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

    def store(self, entries):
        """Opens the page again, with these entries in the browser's local storage."""
        self.page.evaluate("entries => void Object.assign(localStorage, entries)", entries)
        self.page.reload()

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def send(self, text):
        self.draft.fill(text)
        self.button("Send").click()

    def ask(self, text):
        self.send(text)
        self.wait_for_end()

    def stop(self):
        expect(self.button("Stop")).to_be_visible()
        self.page.wait_for_timeout(500)  # or it would be the second half of a double click
        self.button("Stop").click()

    def open(self, title):
        self.page.locator("#chat-list").get_by_text(title, exact=True).click()

    def wait_for_end(self, seconds=20):
        expect(self.answer).to_have_attribute("aria-busy", "false", timeout=1000 * seconds)

    def configure(self, **settings):
        self.button("Settings").click()
        for name, value in settings.items():
            self.page.locator(f"#settings [name={name}]").fill(str(value))
        self.button("Done").click()

    def export(self, kind):
        """The file is awaited on disk, since Playwright hears of no download from Firefox."""
        self.button("Export").click()
        self.button(kind).click()
        eventually(_finished_downloads, 20)
        (file,) = _finished_downloads()
        text = file.read_text(encoding="utf-8")
        file.unlink()
        return text

    def clipboard(self):
        """By pasting it, which needs neither a permission nor TLS."""
        self.draft.fill("")
        self.draft.press("ControlOrMeta+v")
        expect(self.draft).not_to_be_empty()
        return self.draft.input_value()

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
