"""Drives the dashboard in Chromium, inside the lab. Prints what it saw as JSON."""

import json
import shutil
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@contextmanager
def dashboard(link):
    """The page. It must raise no error, and load nothing from elsewhere."""
    faults, origin = [], link.partition("#")[0]
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        program = shutil.which("chromium") or shutil.which("chromium-browser")
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        page = browser.new_page(viewport={"width": 1280, "height": 900})
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("request", lambda asked: origin in asked.url or faults.append(asked.url))
        page.goto(link)
        yield page
        browser.close()
    assert not faults, faults


def main(link, screenshot):
    with dashboard(link) as page:
        row = page.locator("#blocks tr", has_text="10.0.0.3").first
        row.get_by_role("button", name="Approve").click()
        expect(row.locator(".state")).to_have_text("active")
        expect(row.locator("td").nth(5)).not_to_have_text("0")
        expect(page.locator("#topology line.blocked")).to_have_count(1)
        expect(page.locator("#topology circle.attacked")).to_have_count(1)
        expect(page.locator("#traffic polygon")).to_have_count(2)
        page.screenshot(path=screenshot)
        seen = {part: page.inner_text(f"#{part}") for part in ("headline", "blocks", "talkers")}
        with page.expect_download() as download:
            row.get_by_role("button", name="Packets").click()
        row.get_by_role("button", name="Unblock").click()
        expect(row.locator(".state")).to_have_text("expired")
        row.get_by_role("button", name="Allow").click()
        expect(page.locator("#orders")).to_contain_text("10.0.0.3/32")
        expect(page.locator("#history")).to_contain_text("unblocked")
        print(json.dumps({**seen, "pcap": download.value.suggested_filename, "url": page.url}))


if __name__ == "__main__":
    main(*sys.argv[1:])
