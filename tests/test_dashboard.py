"""The dashboard in Chromium, with the real service and simulated switches."""

import itertools
import json
import re
import signal
import sqlite3
import time
from contextlib import closing, contextmanager

import pytest
from playwright.sync_api import expect

from benchmarks.browser import chromium, dashboard
from benchmarks.lone_service import running
from sdn_guard.cli.main import main
from sdn_guard.core.commands import RateLimit
from sdn_guard.core.identities import TCP, UDP, Port
from sdn_guard.lab.sandbox import wait_for
from sdn_guard.service import store
from tests.frames import arp, mac_of
from tests.page import (
    act,
    button,
    confirm,
    fill_in,
    headline,
    headlines_from_now,
    open_tab,
    row_of,
    rows,
)
from tests.served_simulation import served
from tests.simulation import HOMES, A, Fabric, N, V
from tests.traffic import Traffic

FLOOD, OTHER_FLOOD = (Traffic(HOMES[host], host, V, TCP, requests=2000) for host in (A, N))
STOPPED, NOT_STOPPED = f"Under attack: {V} · stopped", f"Under attack: {V} · not stopped"
PHONE = {"width": 390, "height": 844}


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def watching(browser, tmp_path):
    @contextmanager
    def watch(*traffic, **settings):
        with served(tmp_path, **settings) as controller:
            controller.traffic = traffic
            with dashboard(browser, controller.link, hurry=True) as page:
                yield controller, page

    return watch


def test_a_restart_loses_neither_the_attack_nor_what_is_known_of_any_block(watching):
    with watching(FLOOD, OTHER_FLOOD) as (controller, page):
        expect(row_of(page, N)).to_contain_text("Dropping")
        controller.traffic = [FLOOD]
        expect(row_of(page, N)).to_contain_text("Ended as its sender has stopped")
        (before,) = controller.ask("GET", "blocks")["blocks"]
        controller.ask("POST", "blocks", {"address": "10.7.0.0/16", "note": "a"})
        controller.ask("POST", "allowances", {"prefix": "10.8.0.0/16", "seconds": 99, "note": "b"})
        shown = headlines_from_now(page)

        controller.stop()
        stopped_at = time.time()
        headline(page).to_contain_text("No news since")
        expect(row_of(page, A).locator(".chip")).to_have_text("Unknown")
        expect(button(row_of(page, A), "Unblock")).to_be_disabled()
        controller.start()
        headline(page).to_have_text(STOPPED)
        assert "No attack" not in shown()
        expect(row_of(page, A)).to_contain_text(re.compile(f"Dropping.*SYNs a second to {V}:80"))
        expect(button(row_of(page, A), "Packets")).to_be_visible()
        expect(row_of(page, N)).to_contain_text("Ended as its sender has stopped")
        expect(rows(page)).to_have_count(2)
        (adopted,) = wait_for(lambda: controller.events("event=adopted"), "the history")
        after = adopted["block"]
        assert after["packets_dropped"] >= before["packets_dropped"] > 0
        for key in ("id", "victim", "reason", "conditions"):
            assert after[key] == before[key]
        assert after["since"] < stopped_at
        assert controller.ask("POST", "blocks", {"address": "10.8.0.1"})["code"] == 409
        assert controller.ask("DELETE", "blocks/10.7.0.0/16")["saved"]


def test_an_unblocked_flood_is_still_an_attack_and_its_pardon_can_be_ended(watching, capsys):
    with watching(FLOOD) as (controller, page):
        headline(page).to_have_text(STOPPED)
        shown = headlines_from_now(page)
        act(page, row_of(page, A), "Unblock")
        headline(page).to_have_text(NOT_STOPPED)
        expect(page.locator("#now")).to_contain_text("Not stopped: its source is pardoned")
        main(["status", "--state-directory", str(controller.folder)])
        assert f"Not stopped (pardoned): {A} floods {V}" in capsys.readouterr().out
        open_tab(page, "Pardons")
        expect(row_of(page, A)).to_contain_text(re.compile(r"\d min"))
        act(page, row_of(page, A), "End pardon")
        headline(page).to_have_text(STOPPED)
        assert "No attack" not in shown()
        assert controller.blocked() == {A}

        # A block by hand outlasts the flood, and the alarm must not.
        open_tab(page, "Blocks")
        act(page, row_of(page, A), "Block address", amount="24", note="ticket 7")
        manual = rows(page).filter(has_text="ticket 7")
        expect(manual).to_contain_text(re.compile(r"every IP packet.*23 h 59 min leftsince \d\d:"))
        controller.traffic = [Traffic(HOMES[A], A, V, UDP, plain=100)]
        headline(page).to_have_text("No attack")
        expect(manual).to_contain_text("Dropping")


def test_a_row_says_what_its_rule_does_in_each_mode(watching, capsys):
    with watching(FLOOD, mode="observe") as (controller, page):
        covered = f"SYN to {V} on port 80."
        expect(row_of(page, A)).to_contain_text(f"nothing in observe mode. Would drop {covered}")
        headline(page).to_have_text(NOT_STOPPED)
        expect(button(page, "Block an address")).to_have_count(0)
        main(["status", "--state-directory", str(controller.folder)])
        assert "Stops nothing in observe mode" in capsys.readouterr().out

        controller.reconfigure(mode="approve")
        expect(row_of(page, A)).to_contain_text(f"nothing until approved. Would drop {covered}")
        expect(rows(page).last).to_contain_text("Stopped nothing.")
        assert not controller.blocked()
        act(page, row_of(page, A), "Approve")
        expect(row_of(page, A)).to_contain_text(
            f"Drops {covered} This rule spares its other packets"
        )
        assert controller.blocked() == {A}

        controller.traffic = []
        controller.reconfigure(mode="block")
        headline(page).to_have_text("No attack")
        with controller.turn:
            fabric, video = controller.fabric, Traffic(HOMES[N], N, V, UDP).flow
            block = fabric.guard.blocks.open_rate_limit(
                RateLimit(video, 0, 4000), "", 9, fabric.now
            )
            fabric.obey(fabric.guard.blocks.send(block, fabric.now, 60))
        expect(row_of(page, N)).to_contain_text(f"Holds UDP to {V} at 4 Mbit/s")
        headline(page).to_have_text("No attack")


def test_a_click_acts_on_the_row_that_was_aimed_at(watching):
    with watching(FLOOD, OTHER_FLOOD) as (controller, page):
        page.select_option("#filter", "current")
        expect(rows(page)).to_have_count(2)
        upper, lower = rows(page).locator("b").all_inner_texts()
        button(rows(page).first, "Unblock").dblclick()
        expect(page.locator("#question")).to_contain_text(f"Unblock {upper} at")
        assert controller.blocked() == {A, N}
        page.dblclick("#confirm")
        expect(rows(page)).to_have_count(1)
        expect(page.locator("#dialog")).to_be_hidden()
        assert controller.blocked() == {lower}

        aimed_at = button(row_of(page, lower), "Allow")
        aimed_at.hover()
        place, newcomer = aimed_at.bounding_box(), "10.0.0.4"
        controller.traffic += (Traffic(Port(1, 4), newcomer, V, TCP, requests=2000),)
        expect(row_of(page, newcomer)).to_be_visible()
        assert aimed_at.bounding_box()["y"] == place["y"]
        page.mouse.down()
        page.mouse.up()
        confirm(page)
        assert controller.blocked() == {newcomer}


def test_an_address_or_a_prefix_is_blocked_or_allowed_and_nothing_is_lost_unasked(watching):
    with watching(Traffic(HOMES[A], A, V, UDP, plain=40)) as (controller, page):
        with controller.turn:
            controller.fabric.send(HOMES[N], arp(N))
        act(page, page, "Block an address", subject="10.0.0.0/31", unit="days", note="abuse")
        assert controller.blocked() == {A}
        act(page, page, "Allow an address", subject=N, unit="minutes", amount="30", note="scanner")
        open_tab(page, "Allow-list")
        expect(row_of(page, f"{N}/32")).to_contain_text(re.compile("(29|30) min.*scanner"))
        open_tab(page, "Hosts")
        act(page, row_of(page, N), "Allow")
        open_tab(page, "Allow-list")
        expect(row_of(page, f"{N}/32")).to_contain_text("until removedscanner")

        button(page, "Allow an address").click()
        for subject, refusal in (("10.0.0.1/24", "host bits"), ("10.0.0.0/24", "10.0.0.0/31")):
            fill_in(page, subject=subject)
            page.click("#confirm")
            expect(page.locator("#refusal")).to_contain_text(refusal)
            expect(page.locator("#refusal")).to_be_in_viewport()
        assert controller.blocked() == {A}
        page.get_by_label("End the manual blocks").check()
        confirm(page)
        assert controller.blocked() == set()
        open_tab(page, "History")
        expect(row_of(page, "10.0.0.0/31")).to_contain_text("as 10.0.0.0/24 is now allowed")

        # A program that says nothing of manual blocks ends them, as the manual promises.
        controller.ask("POST", "blocks", {"address": "10.5.0.1"})
        answer = controller.ask("POST", "allowances", {"prefix": "10.5.0.0/24"})
        assert answer["ended_manual_blocks"] == ["10.5.0.1"]


def test_a_controller_that_becomes_the_standby_says_so_and_misses_no_switch(browser, tmp_path):
    with running(tmp_path) as service:
        with dashboard(browser, f"http://127.0.0.1:{service.port}/", hurry=True) as page:
            for acting_on, standby_for, text in (([1], [], "No attack"), ([], [1], "Standby")):
                service.status |= {"acting_on": acting_on, "standby_for": standby_for}
                service.report(age_seconds=-60)  # so that it stays fresh on a slow machine
                headline(page).to_have_text(text)
        assert json.loads(service.ask("/api/v1/status")[1])["lost_switches"] == []
        assert "sdn_guard_standby_switches 1" in service.ask("/metrics")[1]


def test_a_warning_comes_and_goes_with_its_cause(watching):
    with watching(FLOOD) as (controller, page):
        now = expect(page.locator("#now"))
        headline(page).to_have_text(STOPPED)
        with controller.turn:
            controller.fabric.disconnect(1)
        headline(page).to_contain_text("1 switch has disconnected")
        expect(row_of(page, A)).to_contain_text("Its switch is not connected")
        with controller.turn:
            controller.fabric.connect(1)
            controller.fabric.disconnect(2)
        now.not_to_contain_text("Switch 1")
        act(page, page.locator("#now"), "Dismiss")
        headline(page).to_have_text(STOPPED)
        wait_for(lambda: controller.events("search=switch+1&event=reconnected"), "the history")

        with closing(sqlite3.connect(controller.folder / "events.sqlite")) as database:
            database.execute("BEGIN IMMEDIATE")
            act(page, page, "Allow an address", subject=N)
            expect(page.locator("#toast")).to_contain_text("not saved yet")
            now.to_contain_text("The history is not being written")
            assert controller.ask("GET", "orders")["total_allowances"] == 1
        now.not_to_contain_text("history")

        controller.service.send_signal(signal.SIGSTOP)
        try:
            headline(page).to_contain_text("No news since")
            now.to_contain_text("has not answered")
        finally:
            controller.service.send_signal(signal.SIGCONT)
        headline(page).to_have_text(STOPPED)


def test_long_lists_are_searched_exactly_and_paged_and_markup_stays_text(browser, tmp_path):
    later = time.time() + 3600
    commands = [store.StoredCommand("block", f"10.2.0.{n}", later, "") for n in range(60)]
    store.write(tmp_path / "events.sqlite", map(store.adding_command, commands))
    with running(tmp_path) as service:
        service.tell_of_blocks(10_000, "<img src=x>")
        service.report(age_seconds=-600)
        with dashboard(browser, f"http://127.0.0.1:{service.port}/", hurry=True) as page:
            pager = expect(page.locator("#page"))
            pager.to_contain_text("50 of 10,000")
            button(page, "Next").click()
            pager.to_contain_text("100 of 10,000")
            for typed, found in (("10.1.0.2", 1), ("10.1.0.0/29", 8), ("20", 1), ("<IMG", 50)):
                page.fill("#search", typed)
                expect(rows(page)).to_have_count(found)
            expect(rows(page).first).to_contain_text("<img src=x>")

            page.fill("#search", "")
            open_tab(page, "Manual blocks")
            button(page, "Next").click()
            expect(rows(page)).to_have_count(10)
            open_tab(page, "History")
            expect(rows(page).first).to_contain_text("id 9999")
            button(page, "Next").click()
            expect(rows(page).first).to_contain_text("id 9949")
            page.fill("#search", "10.1.0.2")
            expect(rows(page)).to_have_count(1)

            # Without the token nothing looks usable, and the page says what is missing.
            open_tab(page, "Blocks")
            expect(button(page, "Unblock")).to_be_disabled()
            expect(button(page, "Allow an address")).to_be_disabled()
            page.click("#sign-in")
            page.get_by_label("Token or link").fill("wrong")
            page.click("#confirm")
            expect(page.locator("#refusal")).to_contain_text("not this controller's token")
            page.get_by_label("Token or link").fill((tmp_path / "token").read_text())
            confirm(page)
            expect(button(page, "Unblock")).to_be_enabled()

            service.report(age_seconds=60)
            expect(page.locator("#now")).to_contain_text("controller has been silent for 1 min")
        assert len(json.loads(service.ask("/api/v1/blocks")[1])["blocks"]) == 10_000
        assert len(service.ask("/metrics")[1].splitlines()) < 50


def tree_of_27_hosts():
    """The last switch has an id that JavaScript's numbers cannot hold."""
    fabric, ids = Fabric(), [*range(1, 13), 2**64 - 1]
    for at, switch in enumerate(ids[1:]):
        fabric.cable(Port(ids[at // 3], 1 + at % 3), Port(switch, 4))
    for switch in ids:
        fabric.connect(switch, range(1, 5) if switch > 1 else range(1, 4))
    fabric.run(0.5)
    return fabric, [Port(switch, number) for switch in ids[4:] for number in (1, 2, 3)]


def test_27_hosts_can_be_read_and_acted_on_from_a_phone(watching):
    fabric, ports = tree_of_27_hosts()
    with watching(fabric=fabric) as (controller, page):
        page.set_viewport_size(PHONE)
        open_tab(page, "Hosts")
        expect(rows(page)).to_have_count(27)
        expect(rows(page).first).to_contain_text("Address not known yets5-eth1")
        expect(rows(page).last).to_contain_text(f"switch {2**64 - 1} port 3")
        with controller.turn:
            for number, port in enumerate(ports, 1):
                fabric.send(port, arp(f"10.0.0.{number}"))
        spoofer = {"sender": mac_of("10.0.0.7")}
        controller.traffic = [Traffic(ports[6], "10.0.0.20", V, TCP, requests=2000, macs=spoofer)]
        expect(row_of(page, "10.0.0.7")).to_contain_text("flooding")
        page.fill("#search", V)
        expect(rows(page)).to_have_text([re.compile("under attack")])
        page.fill("#search", "")

        open_tab(page, "Map")
        labels = page.locator("#map text")
        expect(labels).to_have_count(27 + 13)
        boxes = boxes_of(page, "#map text")
        assert all(box["height"] >= 12 and box["right"] <= PHONE["width"] for box in boxes)
        assert not any(itertools.starmap(overlap, itertools.combinations(boxes, 2)))

        open_tab(page, "Blocks")
        expect(row_of(page, "10.0.0.20")).to_contain_text("port's own address is 10.0.0.7")
        assert max(box["right"] for box in boxes_of(page, "button")) <= PHONE["width"]
        button(row_of(page, "10.0.0.20"), "Block address").click()
        expect(page.locator("#details")).to_contain_text("cuts off the host at switch 11 port 2")
        expect(page.locator("#confirm")).to_be_in_viewport(ratio=1)


def boxes_of(page, selector):
    """In one step, since the page may replace the elements between finding and measuring them."""
    script = "css => [...document.querySelectorAll(css)].map(e => e.getBoundingClientRect())"
    return page.evaluate(script, selector)


def overlap(one, other):
    sides = (("left", "right"), ("top", "bottom"))
    return all(one[low] < other[high] and other[low] < one[high] for low, high in sides)
