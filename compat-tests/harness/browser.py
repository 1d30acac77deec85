"""A headless Chromium, and the console as a person meets it there."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Literal, Self

from playwright.sync_api import Browser, ConsoleMessage, Locator, expect, sync_playwright

from harness.net import Address
from harness.waiting import PATIENCE

CHROMIUM = next(filter(None, map(shutil.which, ["chromium", "chromium-browser"])), None)
# Without these it calls its makers at every start.
QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
WIDE, NARROW = 1280, 360


@contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=PATIENCE * 1000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


class Console:
    """One tab. On leaving, it fails if a script has failed or a request has gone elsewhere."""

    def __init__(
        self,
        browser: Browser,
        admin: Address,
        width: int = WIDE,
        scheme: Literal["light", "dark"] = "light",
    ) -> None:
        self.origin = f"http://{admin}/"
        self.page = browser.new_page(
            viewport={"width": width, "height": 800}, color_scheme=scheme, timezone_id="UTC"
        )
        self.page.set_default_timeout(PATIENCE * 1000)
        self.main = self.page.locator("main")
        self.requested: list[str] = []
        self.errors: list[str] = []
        self.page.on("request", lambda request: self.requested.append(request.url))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("console", self._note)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.page.close()
        assert self.errors == []
        assert [url for url in self.requested if not url.startswith(self.origin)] == []

    def _note(self, message: ConsoleMessage) -> None:
        """Breaches of the content security policy arrive here, as does every 401 and 503."""
        is_of_api = message.location["url"].startswith((f"{self.origin}api", f"{self.origin}ready"))
        if message.type == "error" and not is_of_api:
            self.errors.append(message.text)

    def open(self, address: str = "/") -> None:
        self.page.goto(f"{self.origin}#{address}")

    def follow(self, link: str) -> None:
        """Of two links with that name, the page's own wins over the menu's."""
        self.page.get_by_role("link", name=link, exact=True).last.click()

    def row(self, text: str) -> Locator:
        return self.main.get_by_role("row").filter(has_text=text).first

    def shows(self, *texts: str) -> None:
        for text in texts:
            expect(self.main).to_contain_text(text)

    def tab_to(self, text: str) -> None:
        """Presses Tab until the focus is on something with this text."""
        expect(self.page.get_by_text(text, exact=True).first).to_be_attached()
        for _ in range(60):
            self.page.keyboard.press("Tab")
            if self.page.evaluate("document.activeElement.textContent") == text:
                return
        raise AssertionError(f"the keyboard does not reach {text!r}")

    def overflow(self) -> int:
        """By how many pixels the page, or a table in it, is wider than the screen."""
        boxes = self.page.locator("html, .card > .scroll, .records > .scroll, .map")
        widest = "boxes => Math.max(...boxes.map(it => it.scrollWidth - it.clientWidth))"
        return int(boxes.evaluate_all(widest))
