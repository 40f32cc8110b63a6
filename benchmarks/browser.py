"""The dashboard in headless Chromium. `python -m benchmarks.browser LINK` keeps it open."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from playwright.sync_api import Browser, Page, expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
LONGEST_SECONDS = 600
# Makes the page refresh five times as often, so that a test need not wait.
_HURRY = """{
  const wait = setTimeout;
  window.setTimeout = (then, ms) => wait(then, ms === 1000 ? 200 : ms);
}"""


@contextmanager
def chromium() -> Iterator[Browser]:
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextmanager
def dashboard(browser: Browser, link: str, hurry: bool = False, **options: Any) -> Iterator[Page]:
    """The page must raise no error, and load nothing from elsewhere."""
    faults: list[str] = []
    home = link.partition("#")[0]
    options.setdefault("viewport", {"width": 1280, "height": 900})
    with browser.new_page(**options) as page:
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda asked: None if home in asked.url else faults.append(asked.url))
        if hurry:
            page.add_init_script(_HURRY)
        page.goto(link)
        yield page
    assert not faults, faults


if __name__ == "__main__":
    with chromium() as opened, dashboard(opened, sys.argv[1]) as shown:
        expect(shown.locator("#about")).to_contain_text("mode")
        print("open", flush=True)
        shown.wait_for_timeout(LONGEST_SECONDS * 1000)
