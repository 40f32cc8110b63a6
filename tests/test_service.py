"""The service process, with this test in the controller's place."""

import asyncio
import json
import re
import sqlite3
import time
from contextlib import closing
from pathlib import Path
from unittest.mock import AsyncMock

import pytest
from playwright.sync_api import expect
from starlette.responses import Response

from benchmarks.browser import dashboard
from benchmarks.lone_service import running
from sdn_guard.cli.main import main
from sdn_guard.errors import UserError
from sdn_guard.lab.sandbox import wait_for
from sdn_guard.service import store
from sdn_guard.service.authentication import Authentication
from sdn_guard.settings import Settings

CHECKOUT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with running(tmp_path_factory.mktemp("state")) as service:
        yield service


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {}, 200),
        ("GET", {"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ("GET", {"Host": "rebound.example"}, 403),
        ("GET", {"Origin": "http://elsewhere.example"}, 403),
        ("GET", {"Origin": "null"}, 403),
        ("POST", {}, 401),
        ("POST", {"Authorization": "Bearer wrong"}, 401),
        ("POST", {"Content-Length": "20000"}, 413),
        ("POST", {"Transfer-Encoding": "chunked"}, 411),
    ],
)
def test_who_may_ask(service, method, headers, status):
    assert service.ask("/api/v1/blocks", method, **headers)[0] == status


def test_beyond_loopback_reading_needs_the_token_too():
    authentication = Authentication(
        Response(), Settings(http="0.0.0.0:8470", http_names="guard.example"), "secret"
    )

    def status(path, token=b""):
        headers, sent = [(b"host", b"guard.example"), (b"authorization", token)], AsyncMock()
        scope = {"type": "http", "method": "GET", "path": path, "server": ("", 0)}
        asyncio.run(authentication({**scope, "headers": headers}, None, sent))
        return sent.call_args_list[0].args[0]["status"]

    assert list(map(status, ("/", "/metrics", "/api/v1/blocks"))) == [200, 401, 401]
    assert status("/metrics", b"Bearer secret") == 200


@pytest.mark.parametrize(
    "body",
    [
        '{"address": "nobody"}',
        '{"address": "10.0.0.1", "seconds": NaN}',
        "[" * 9000,
        '{"address": "10.0.0.1", "note": "a\\nb"}',
    ],
)
def test_a_bad_order_never_reaches_the_controller(service, body):
    headers = {**service.token, "Content-Type": "application/json"}
    assert service.ask("/api/v1/blocks", "POST", body, **headers)[0] in (400, 422)


def test_the_description_and_the_grafana_dashboard_agree_with_the_service(service):
    paths = json.loads(service.ask("/openapi.json")[1])["paths"]
    assert {"get", "post"} <= set(paths["/api/v1/blocks"])
    manual = (CHECKOUT / "docs/operating.md").read_text()
    assert all(path.removeprefix("/api/v1") in manual for path in paths)
    served = set(re.findall(r"^sdn_guard_\w+", service.ask("/metrics")[1], re.MULTILINE))
    plotted = set(re.findall(r"sdn_guard_\w+", (CHECKOUT / "deploy/grafana.json").read_text()))
    assert plotted == served


def test_ten_thousand_blocks_stay_usable_and_markup_stays_text(tmp_path):
    with running(tmp_path) as service:
        service.tell_of_blocks(10_000, "<img src=x>")
        with dashboard(f"http://127.0.0.1:{service.port}/") as page:
            expect(page.locator("#page")).to_contain_text("of 10,000")
            expect(page.locator("#blocks tr")).to_have_count(50)
            page.get_by_role("button", name="Next").click()
            expect(page.locator("#page")).to_contain_text("51")
            page.fill("#search", "10.1.20.255")
            expect(page.locator("#blocks tr")).to_have_count(1)
            expect(page.locator("#blocks")).to_contain_text("<img src=x>")
            page.get_by_role("button", name="Unblock").click()
            expect(page.locator("#notice")).to_contain_text("needs the token")
        assert len(json.loads(service.ask("/api/v1/blocks")[1])["blocks"]) == 10_000
        assert len(service.ask("/metrics")[1].splitlines()) < 50
    wait_for(lambda: len(store.read_events(tmp_path / "events.sqlite")) == 10_000, "the history")


def event(age, source="10.0.0.1", detail=""):
    facts = {"event": "blocked", "block_id": 1, "victim": None, "block": None}
    return store.adding_event(
        {**facts, "time": time.time() - age, "source": source, "detail": detail}
    )


def test_the_history_is_pruned_filtered_and_exported_as_text(tmp_path, capsys):
    path = tmp_path / "events.sqlite"
    events = [event(9e6), event(9000), event(8000), event(60, "10.0.0.2"), event(1, detail="=1+1")]
    store.write(path, events + store.pruning(days=30, most=100))
    assert len(store.read_events(path)) == 4
    store.write(path, store.pruning(days=30, most=3))
    assert len(store.read_events(path)) == 3
    main(f"events --state-directory {tmp_path} --since 1h --address 10.0.0.1 --csv".split())
    (_, row) = capsys.readouterr().out.splitlines()
    assert ",'=1+1," in row
    main(f"events --state-directory {tmp_path} --until 1h -o {tmp_path}/a.json".split())
    assert len(json.loads((tmp_path / "a.json").read_text())["events"]) == 1


def test_a_version_1_database_opens_and_a_newer_one_is_left_alone(tmp_path):
    path = tmp_path / "events.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript((CHECKOUT / "tests/stored/events-v1.sql").read_text())
        assert store.read_commands(path) == [("allow", "10.0.0.0/24", None, "office")]
        assert store.read_events(path)[0]["block"] == {"id": 7}
        assert store.read_sample(path, 7) == [[1.5, 60, "00ff"]]
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(UserError, match="upgrade sdn_guard"):
        store.write(path, [event(0)])
