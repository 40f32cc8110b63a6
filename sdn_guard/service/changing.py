"""The API's requests that carry an operator's commands."""

import asyncio
import time
from ipaddress import ip_address
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, HTTPException, Path
from fastapi.security import HTTPBearer
from pydantic import Field, IPvAnyAddress

from sdn_guard.core.identities import MAC_PATTERN
from sdn_guard.core.mitigation.manual_blocks import subject_text
from sdn_guard.service import schemas
from sdn_guard.service.block_list import as_shown
from sdn_guard.service.link import Message
from sdn_guard.service.parameters import BlockId, Ours
from sdn_guard.service.search import Search
from sdn_guard.service.state import State

_CONFIRMATION_SECONDS = 2.0

# Authentication checks the token. This only puts it in the OpenAPI description.
router = APIRouter(prefix="/api/v1", dependencies=[Depends(HTTPBearer(auto_error=False))])


async def _ask(state: State, **command: Any) -> Message:
    try:
        reply = await state.ask(**command)
    except TimeoutError:
        raise HTTPException(503, "the controller does not answer: nothing was changed") from None
    if "error" in reply:
        raise HTTPException(404 if reply["is_unknown"] else 409, reply["error"])
    return reply


async def _record(
    state: State, event: str, subject: str, detail: str = "", block_id: int | None = None
) -> Message:
    state.note(event, subject, detail, block_id)
    return {"saved": await state.history.flush()}


def _terms(seconds: int | None, note: str) -> str:
    return f"for {seconds} s. {note}".strip() if seconds else note


def _manual_blocks_of(state: State, subject: str) -> list[Message]:
    search, blocks = Search.parse(subject), state.blocks.current.values()
    return [b for b in blocks if b["manual"] and search.finds(None, b["source"], None, "")]


def _source_of(state: State, block_id: int) -> str:
    return str(state.blocks.current.get(block_id, {}).get("source", ""))


@router.post("/blocks", response_model=schemas.Done)
async def block(state: Ours, command: schemas.ManualBlock) -> Message:
    """Drop all that an address or a prefix sends, at every port where it is seen, now or later."""
    subject, deadline = subject_text(command.address), time.monotonic() + _CONFIRMATION_SECONDS
    await _ask(state, do="block", subject=subject, seconds=command.seconds, note=command.note)
    done = await _record(state, "ordered", subject, _terms(command.seconds, command.note))
    while True:
        placed = _manual_blocks_of(state, subject)
        if all(each["state"] != "pending" for each in placed) or time.monotonic() > deadline:
            return {**done, "blocks": list(map(as_shown, placed))}
        await asyncio.sleep(0.05)


@router.delete("/blocks/{target:path}", response_model=schemas.Done)
async def unblock(state: Ours, target: Annotated[str, Path(max_length=64)]) -> Message:
    """By a block's id, or all blocks of an address or a prefix. They are then pardoned a while."""
    if target.isdecimal():
        block_id, subject = int(target), _source_of(state, int(target))
        await _ask(state, do="unblock", id=block_id)
    else:
        try:
            block_id, subject = None, subject_text(schemas.read_prefix(target))
        except ValueError as error:
            raise HTTPException(422, str(error)) from None
        await _ask(state, do="unblock", subject=subject)
    done = await _record(state, "unblocked", subject, block_id=block_id)
    left = _manual_blocks_of(state, subject) if subject else []
    return {**done, "blocks": list(map(as_shown, left))}


@router.post("/blocks/{block_id}/approve", response_model=schemas.Done)
async def approve(state: Ours, block_id: BlockId) -> Message:
    source = _source_of(state, block_id)
    await _ask(state, do="approve", id=block_id)
    return await _record(state, "approved", source, block_id=block_id)


@router.post("/allowances", response_model=schemas.Done)
async def allow(state: Ours, command: schemas.Allowance) -> Message:
    """Never drop traffic from this address or prefix, and lift its blocks."""
    prefix = str(command.prefix)
    terms = command.model_dump(exclude={"prefix"})
    ended = (await _ask(state, do="allow", subject=prefix, **terms))["ended_manual_blocks"]
    for subject in ended:
        state.note("unblocked", subject, f"as {prefix} is now allowed")
    done = await _record(state, "allowed", prefix, _terms(command.seconds, command.note))
    return {**done, "ended_manual_blocks": ended}


@router.delete("/allowances/{prefix:path}", response_model=schemas.Done)
async def disallow(state: Ours, prefix: schemas.Prefix) -> Message:
    await _ask(state, do="disallow", subject=str(prefix))
    return await _record(state, "disallowed", str(prefix))


@router.delete("/pardons/{source}", response_model=schemas.Done)
async def end_pardon(
    state: Ours,
    source: IPvAnyAddress | Literal["any"] | Annotated[str, Field(pattern=MAC_PATTERN)],
    switch: int | None = None,
    port: int | None = None,
) -> Message:
    """At one port, or at all. `any` stands for untracked sources."""
    if (switch is None) != (port is None):
        raise HTTPException(422, "give both switch and port, or neither")
    text = source if isinstance(source, str) else str(ip_address(source.packed))
    await _ask(state, do="end_pardon", source=text, port=None if port is None else (switch, port))
    detail = "" if port is None else f"at switch {switch} port {port}"
    return await _record(state, "unpardoned", text, detail)


@router.delete("/lost-switches/{switch}", response_model=schemas.Done)
async def dismiss_lost_switch(state: Ours, switch: int) -> Message:
    """Stop warning of a switch that is not meant to come back."""
    if not state.trends.dismiss(switch):
        raise HTTPException(404, f"switch {switch} is not missing")
    return {"saved": True}
