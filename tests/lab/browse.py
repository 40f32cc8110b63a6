"""Drives the dashboard, inside the lab. Prints what it saw as JSON."""

import json
import sys

from playwright.sync_api import expect

from benchmarks.browser import dashboard


def main(link, screenshot):
    with dashboard(link) as page:
        row = page.locator("#blocks tr", has_text="10.0.0.3").first
        row.get_by_role("button", name="Approve").click()
        expect(row.locator(".state")).to_have_text("active")
        expect(row.locator("td").nth(5)).not_to_have_text("0")
        expect(page.locator("#topology line.blocked")).to_have_count(1)
        expect(page.locator("#topology circle.attacked")).to_have_count(1)
        expect(page.locator("#traffic polygon")).to_have_count(2)
        page.wait_for_timeout(3000)  # for the picture's graph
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
