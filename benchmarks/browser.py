"""The dashboard in headless Chromium. `python -m benchmarks.browser LINK` keeps it open."""

import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from playwright.sync_api import Page, expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
LONGEST_SECONDS = 600


@contextmanager
def dashboard(link: str) -> Iterator[Page]:
    """The page must raise no error, and load nothing from elsewhere."""
    faults: list[str] = []
    origin = link.partition("#")[0].rstrip("/")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda asked: faults.extend([asked.url] * (origin not in asked.url)))
        page.goto(link)
        yield page
        browser.close()
    assert not faults, faults


if __name__ == "__main__":
    with dashboard(sys.argv[1]) as shown:
        expect(shown.locator("#about")).to_contain_text("mode")
        print("open", flush=True)
        shown.wait_for_timeout(LONGEST_SECONDS * 1000)
