"""The JSON API, the metrics and the dashboard's files."""

import asyncio
import io
import ipaddress
import time
from collections import Counter as Tally
from pathlib import Path
from typing import Annotated, Any, Literal

import dpkt
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi import Path as InPath
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import IPvAnyAddress, IPvAnyNetwork

from sdn_guard import __version__
from sdn_guard.service import schemas, store
from sdn_guard.service.authentication import Authentication
from sdn_guard.service.link import Message
from sdn_guard.service.metrics import registry_for
from sdn_guard.service.state import State

MAX_PAGE = 100_000
_CONFIRMATION_SECONDS = 2.0
_SEARCHED = ("source", "victim", "reason")


async def _state(request: Request) -> State:
    state: State = request.app.state.guard
    return state


Ours = Annotated[State, Depends(_state)]
BlockId = Annotated[int, InPath(ge=0, lt=2**53)]
reading = APIRouter(prefix="/api/v1")
# Authentication checks the token. This only puts it in the OpenAPI description.
changing = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])


def _timed(block: Message) -> Message:
    return {**block, "seconds_left": round(max(block["until"] - time.time(), 0), 1)}


@reading.get("/status")
async def status(state: Ours) -> dict[str, Any]:
    """Mode, model, topology, top talkers, five minutes of traffic, and counts of blocks."""
    blocks = state.blocks.values()
    ports = {(b["switch"], b["port"]) for b in blocks if b["state"] == "active"}
    return {
        **state.status,
        "age_seconds": time.time() - state.status.get("time", 0),
        "traffic": list(state.traffic),
        "blocks": Tally(block["state"] for block in blocks),
        "victims": sorted({block["victim"] for block in blocks if block["victim"]})[:1000],
        "blocked_ports": sorted(ports)[:1000],
        "history_fault": state.history.fault,
    }


@reading.get("/blocks", response_model=schemas.Blocks)
async def blocks(
    ours: Ours,
    state: schemas.BlockState | Literal["current", "all"] = "current",
    search: Annotated[str, Query(max_length=100)] = "",
    offset: Annotated[int, Query(ge=0)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = MAX_PAGE,
) -> Response:
    """The newest first. `current` is all but the expired ones."""
    found = [*reversed(ours.blocks.values()), *reversed(ours.expired.values())]
    if state != "all":
        found = [
            b
            for b in found
            if b["state"] == state or (state == "current" and b["id"] in ours.blocks)
        ]
    if text := search.strip().lower():
        found = [b for b in found if any(text in (b[key] or "").lower() for key in _SEARCHED)]
    page = list(map(_timed, found[offset : offset + limit]))
    return JSONResponse({"blocks": page, "total": len(found)})


@reading.get("/blocks/{block_id}", response_model=schemas.Block)
async def block(state: Ours, block_id: BlockId) -> Message:
    if not (found := state.blocks.get(block_id) or state.expired.get(block_id)):
        raise HTTPException(404, f"there is no block {block_id}")
    return _timed(found)


@reading.get("/blocks/{block_id}/pcap", response_class=Response)
async def sampled_headers(state: Ours, block_id: BlockId) -> Response:
    """A few of the flood's packets, without their payloads."""
    if not (headers := await asyncio.to_thread(store.read_sample, state.history.path, block_id)):
        raise HTTPException(404, f"block {block_id} has no sampled packets")
    file = io.BytesIO()
    dpkt.pcap.Writer(file, snaplen=65535)
    for at, size, data in headers:
        seconds, microseconds = divmod(round(at * 1e6), 10**6)
        header = dpkt.pcap.LEPktHdr(
            tv_sec=seconds, tv_usec=microseconds, caplen=len(data) // 2, len=size
        )
        file.write(bytes(header) + bytes.fromhex(data))
    naming = {"Content-Disposition": f'attachment; filename="block-{block_id}.pcap"'}
    return Response(file.getvalue(), headers=naming, media_type="application/vnd.tcpdump.pcap")


@reading.get("/events", response_model=schemas.Events)
async def events(
    state: Ours,
    since: float | None = None,
    until: float | None = None,
    event: str | None = None,
    address: IPvAnyAddress | None = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> Message:
    filters = since, until, event, str(address) if address else None, limit
    return {"events": await asyncio.to_thread(store.read_events, state.history.path, *filters)}


@reading.get("/orders")
async def orders(state: Ours) -> dict[str, list[dict[str, Any]]]:
    """The allow-list, and the manual blocks, also those whose address has not been seen yet."""
    stored = await asyncio.to_thread(store.read_commands, state.history.path)
    return {
        "allowances": [
            *(
                {"prefix": str(prefix), "note": "", "fixed": True}
                for prefix in state.settings.allow
            ),
            *(
                {"prefix": o.subject, "note": o.note, "fixed": False}
                for o in stored
                if o.kind == "allow"
            ),
        ],
        "manual_blocks": [
            {"address": o.subject, "note": o.note, "until": o.until}
            for o in stored
            if o.kind == "block"
        ],
    }


async def _command(state: State, event: str, subject: str, detail: str, **command: Any) -> bool:
    try:
        reply = await state.ask(**command)
    except TimeoutError:
        raise HTTPException(503, "the controller does not answer") from None
    if "error" in reply:
        raise HTTPException(404 if reply["is_unknown"] else 409, reply["error"])
    state.note(event, subject, detail)
    return await state.history.flush()


@changing.post("/blocks", response_model=schemas.Done)
async def block_an_address(state: Ours, command: schemas.ManualBlock) -> Message:
    """Drop all that it sends, at every port where it is seen, now or later."""
    address, deadline = (
        str(ipaddress.ip_address(command.address.packed)),
        time.monotonic() + _CONFIRMATION_SECONDS,
    )
    asked = {"do": "block", "address": address, "seconds": command.seconds, "note": command.note}
    detail = f"for {command.seconds} s. {command.note}".strip()
    saved = await _command(state, "ordered", address, detail, **asked)
    while True:
        placed = [b for b in state.blocks.values() if b["source"] == address and b["manual"]]
        if all(b["state"] != "pending" for b in placed) or time.monotonic() > deadline:
            return {"saved": saved, "blocks": list(map(_timed, placed))}
        await asyncio.sleep(0.05)


@changing.delete("/blocks/{target}", response_model=schemas.Done)
async def unblock(state: Ours, target: Annotated[str, InPath(max_length=64)]) -> Message:
    """By a block's id, or every block of an address. The source is then pardoned for a while."""
    which: Message = {"id": int(target)} if target.isdecimal() else {}
    try:
        which = which or {"address": str(ipaddress.ip_address(target))}
    except ValueError:
        raise HTTPException(422, f"{target} is neither a block's id nor an IP address") from None
    source = which.get("address") or state.blocks.get(which["id"], {}).get("source", "")
    return {"saved": await _command(state, "unblocked", source, "", do="unblock", **which)}


@changing.post("/blocks/{block_id}/approve", response_model=schemas.Done)
async def approve(state: Ours, block_id: BlockId) -> Message:
    source = state.blocks.get(block_id, {}).get("source", "")
    return {"saved": await _command(state, "approved", source, "", do="approve", id=block_id)}


@changing.post("/allowances", response_model=schemas.Done)
async def allow(state: Ours, command: schemas.Allowance) -> Message:
    """Never drop traffic from this address or prefix, and lift its blocks."""
    prefix = str(command.prefix)
    asked = {"do": "allow", "prefix": prefix, "note": command.note}
    return {"saved": await _command(state, "allowed", prefix, command.note, **asked)}


@changing.delete("/allowances/{prefix:path}", response_model=schemas.Done)
async def disallow(state: Ours, prefix: IPvAnyNetwork) -> Message:
    text = str(prefix)
    return {"saved": await _command(state, "disallowed", text, "", do="disallow", prefix=text)}


async def _unreadable(_: Request, error: Exception) -> Response:
    return JSONResponse({"detail": f"cannot read the history: {error}"}, 503)


async def _invalid(_: Request, error: Exception) -> Response:
    assert isinstance(error, RequestValidationError)
    fault = error.errors()[0]
    return JSONResponse({"detail": f"{fault['loc'][-1]}: {fault['msg']}"}, 422)


def make_app(state: State, token: str) -> Authentication:
    # FastAPI's own documentation pages would load scripts from outside.
    app = FastAPI(title="sdn_guard", version=__version__, docs_url=None, redoc_url=None)
    app.state.guard, registry = state, registry_for(state)

    @app.get("/metrics", response_class=Response)
    async def metrics() -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    for router in (reading, changing):
        app.include_router(router)
    for fault in store.FAULTS:
        app.add_exception_handler(fault, _unreadable)
    app.add_exception_handler(RequestValidationError, _invalid)
    app.mount("/", StaticFiles(directory=Path(__file__).parent / "dashboard", html=True))
    return Authentication(app, state.settings, token)
