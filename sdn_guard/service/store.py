"""The event database. docs/operating.md gives its schema."""

import itertools
import json
import sqlite3
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from sdn_guard.errors import UserError
from sdn_guard.service.search import Search

VERSION = 1
_SCHEMA = f"""
BEGIN IMMEDIATE;
CREATE TABLE IF NOT EXISTS events (
    id INTEGER PRIMARY KEY AUTOINCREMENT, time REAL NOT NULL, event TEXT NOT NULL,
    block_id INTEGER, source TEXT, victim TEXT, detail TEXT NOT NULL, block TEXT
);
CREATE INDEX IF NOT EXISTS events_by_time ON events (time);
CREATE TABLE IF NOT EXISTS samples (
    block_id INTEGER PRIMARY KEY, time REAL NOT NULL, headers TEXT NOT NULL
);
CREATE TABLE IF NOT EXISTS orders (
    kind TEXT NOT NULL, subject TEXT NOT NULL, until REAL, note TEXT NOT NULL,
    PRIMARY KEY (kind, subject)
);
PRAGMA user_version = {VERSION};
COMMIT;
"""
_PATIENCE_SECONDS = 1.0
FAULTS = (sqlite3.Error, OSError, UserError)
Statement = tuple[str, tuple[Any, ...]]


class StoredCommand(NamedTuple):
    """An operator's command that outlasts a restart: a row of the table `orders`."""

    kind: str  # block or allow
    subject: str  # an address, or a prefix
    until: float | None  # None is for good. One that is withdrawn has passed, and is pruned
    note: str


@contextmanager
def _opened(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(path, timeout=_PATIENCE_SECONDS)) as database:
        (version,) = database.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise UserError(
                f"{path} has schema version {version}, and this release reads up to {VERSION}: "
                "upgrade sdn_guard"
            )
        if not version:
            database.executescript(_SCHEMA)
        with database:
            yield database


def write(path: Path, statements: Iterable[Statement]) -> None:
    """All of them, or none."""
    path.parent.mkdir(0o700, parents=True, exist_ok=True)
    path.touch(0o600)
    with _opened(path) as database:
        for statement in statements:
            database.execute(*statement)


def _read(
    path: Path, query: str, values: tuple[Any, ...] = (), searches: Sequence[Search] = ()
) -> list[Any]:
    if not path.exists():
        return []
    with _opened(path) as database:
        for number, search in enumerate(searches):
            database.create_function(f"finds_{number}", 4, search.finds)
        return database.execute(query, values).fetchall()


def adding_event(event: dict[str, Any]) -> Statement:
    block = event["block"]
    facts = (event[key] for key in ("time", "event", "block_id", "source", "victim", "detail"))
    return "INSERT INTO events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)", (
        *facts,
        block and json.dumps(block),
    )


def adding_sample(block_id: int, headers: list[Any]) -> Statement:
    return "REPLACE INTO samples VALUES (?, ?, ?)", (block_id, time.time(), json.dumps(headers))


def adding_command(command: StoredCommand) -> Statement:
    return "REPLACE INTO orders VALUES (?, ?, ?, ?)", command


def pruning(days: float, most: int) -> list[Statement]:
    now = time.time()
    return [
        ("DELETE FROM events WHERE time < ?", (now - days * 86400,)),
        ("DELETE FROM events WHERE id <= (SELECT max(id) FROM events) - ?", (most,)),
        ("DELETE FROM samples WHERE time < coalesce((SELECT min(time) FROM events), ?)", (now,)),
        ("DELETE FROM orders WHERE until <= ?", (now,)),
    ]


def read_commands(path: Path) -> list[StoredCommand]:
    current = "SELECT * FROM orders WHERE until IS NULL OR until > ? ORDER BY rowid"
    return [StoredCommand(*row) for row in _read(path, current, (time.time(),))]


def read_sample(path: Path, block_id: int) -> list[Any]:
    found = _read(path, "SELECT headers FROM samples WHERE block_id = ?", (block_id,))
    return list(json.loads(found[0][0])) if found else []


def read_sampled_blocks(path: Path) -> set[int]:
    return {block_id for (block_id,) in _read(path, "SELECT block_id FROM samples")}


def read_events(
    path: Path,
    since: float | None = None,
    until: float | None = None,
    event: str | None = None,
    searches: Sequence[Search] = (),
    limit: int | None = None,
    before: int | None = None,
) -> list[dict[str, Any]]:
    """The newest first. `before` is an event's id."""
    bounds = {"time >= ?": since, "time <= ?": until, "event = ?": event, "id < ?": before}
    conditions: list[Statement] = [(sql, (v,)) for sql, v in bounds.items() if v is not None]
    conditions += itertools.starmap(_finding, enumerate(searches))
    where = " AND ".join(sql for sql, _ in conditions) or "TRUE"
    values = [value for _, values in conditions for value in values]
    query = f"SELECT * FROM events WHERE {where} ORDER BY id DESC LIMIT ?"
    return list(map(_event, _read(path, query, (*values, limit or -1), searches)))


def read_last_events_of_blocks(path: Path, among: int) -> list[dict[str, Any]]:
    """Of each block that so many of the latest events tell of, its last event. Oldest first."""
    query = """SELECT * FROM events WHERE id IN (
        SELECT max(id) FROM events
        WHERE block IS NOT NULL AND id > (SELECT max(id) FROM events) - ? GROUP BY block_id
    ) ORDER BY id"""
    return list(map(_event, _read(path, query, (among,))))


def _finding(number: int, search: Search) -> Statement:
    """The condition for a search: in SQL alone where it can be, which is faster."""
    if search.block_id is not None:
        return "block_id = ?", (search.block_id,)
    if spellings := tuple(search.spellings):
        marks = ", ".join("?" for _ in spellings)
        return f"(source IN ({marks}) OR victim IN ({marks}))", (*spellings, *spellings)
    return f"finds_{number}(block_id, source, victim, detail)", ()


def _event(row: tuple[Any, ...]) -> dict[str, Any]:
    keys = ("id", "time", "event", "block_id", "source", "victim", "detail", "block")
    return dict(zip(keys, (*row[:-1], row[-1] and json.loads(row[-1])), strict=True))
