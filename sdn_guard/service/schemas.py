"""The API's documents, as its OpenAPI description shows them. Times are seconds since 1970."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, IPvAnyAddress, IPvAnyNetwork

BlockState = Literal["pending", "active", "failed", "observed", "expired"]
LONGEST_MANUAL_SECONDS = 366 * 86400


class Condition(BaseModel):
    feature: str
    value: float | None
    relation: Literal["<=", ">"]
    threshold: float | None


class Block(BaseModel):
    id: int
    state: BlockState
    action: Literal["limit", "drop", "meter"] = Field(
        description="A limit becomes a drop unless its sender slows. A meter shares a full link"
    )
    source: str = Field(description="An address, or `any` for a rule against untracked sources")
    switch: int
    port: int
    victim: str | None
    attack: str | None
    kind: str | None = Field(description="If the model tells kinds of attack apart")
    drops: str
    reason: str
    conditions: list[Condition]
    packet_rate: float | None
    manual: bool
    awaits_approval: bool
    since: float
    until: float
    seconds_left: float
    packets_dropped: int


class Blocks(BaseModel):
    blocks: list[Block]
    total: int = Field(description="How many match, on all pages")


class Event(BaseModel):
    id: int
    time: float
    event: str
    block_id: int | None
    source: str | None
    victim: str | None
    detail: str
    block: dict[str, Any] | None


class Events(BaseModel):
    events: list[Event]


class _Command(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    note: str = Field(default="", max_length=200, pattern=r"^[^\p{C}]*$")


class ManualBlock(_Command):
    address: IPvAnyAddress
    seconds: int = Field(default=3600, ge=1, le=LONGEST_MANUAL_SECONDS)


class Allowance(_Command):
    prefix: IPvAnyNetwork


class Done(BaseModel):
    saved: bool = Field(description="False if the database cannot be written just now")
    blocks: list[Block] = Field(default=[], description="Those that a manual block has led to")
