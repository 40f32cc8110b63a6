"""Drives the dashboard from inside the lab: `python -m tests.lab.browse VISIT LINK TOKEN`.

A visit that needs something done to the lab prints a word, and the test then does it.
"""

import re
import sys

from playwright.sync_api import expect

from benchmarks.browser import chromium, dashboard
from tests.page import act, button, confirm, headline, open_tab, row_of, rows

VICTIM, ATTACKER = "10.0.0.1", "10.0.0.3"


def during_a_flood(page, token):
    row = row_of(page, ATTACKER)
    headline(page).to_have_text(f"Under attack: {VICTIM} · not stopped")
    assert token not in page.url
    act(page, row, "Approve")
    headline(page).to_have_text(f"Under attack: {VICTIM} · stopped")
    expect(row).to_contain_text(re.compile(f"s3-eth1.*Drops SYN to {VICTIM}.*unfinished_rate"))
    expect(page.locator("#traffic polygon")).to_have_count(2)
    with page.expect_download() as download:
        button(row, "Packets").click()
    assert download.value.suggested_filename.endswith(".pcap")
    block_id = row.locator("small").first.inner_text()

    print("restart", flush=True)
    headline(page).to_contain_text("No news since")
    headline(page).to_have_text(f"Under attack: {VICTIM} · stopped")
    expect(rows(page)).to_have_text([re.compile(f"Dropping{block_id}.*unfinished_rate")])

    act(page, row, "Unblock")
    expect(page.locator("#now")).to_contain_text("Not stopped: its source is pardoned")
    open_tab(page, "Top talkers")
    expect(rows(page).first.locator("b")).to_have_text(ATTACKER)
    open_tab(page, "History")
    expect(rows(page).first).to_contain_text(f"unblocked{block_id}")


def from_afar(page, token):
    headline(page).to_have_text("The token is needed")
    page.click("#sign-in")
    page.get_by_label("Token or link").fill(token)
    confirm(page)
    headline(page).to_have_text("No switch is connected")
    open_tab(page, "Allow-list")
    act(page, page, "Allow an address", subject="10.1.0.0/16")
    act(page, row_of(page, "10.1.0.0/16"), "Remove")
    expect(page.locator("#empty")).to_have_text("The allow-list is empty.")
    print("stop", flush=True)
    expect(page.locator("#now")).to_contain_text("The service cannot be reached")


if __name__ == "__main__":
    visit, link, token = sys.argv[1:]
    with chromium() as browser, dashboard(browser, link, hurry=True) as opened:
        {"during_a_flood": during_a_flood, "from_afar": from_afar}[visit](opened, token)
