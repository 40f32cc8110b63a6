"""The API's documents, as its OpenAPI description shows them. Times are seconds since 1970."""

from ipaddress import ip_interface, ip_network
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator

from sdn_guard.settings import Network

BlockState = Literal["pending", "active", "failed", "observed", "expired"]
LONGEST_MANUAL_SECONDS = 366 * 86400


def read_prefix(text: object) -> Network:
    """An address is a prefix of its full length."""
    try:
        given = ip_interface(str(text).strip())
    except ValueError:
        raise ValueError(f"{text} is neither an IP address nor a prefix") from None
    if int(given) != int(given.network.network_address):
        raise ValueError(f"{text} has host bits set: give {given.ip} or {given.network}")
    return ip_network((given.packed, given.network.prefixlen))  # without an IPv6 zone


Prefix = Annotated[Network, PlainValidator(read_prefix, json_schema_input_type=str)]


class Condition(BaseModel):
    feature: str
    value: float | None
    relation: Literal["<=", ">"]
    threshold: float | None


class StoredBlock(BaseModel):
    """A block as the history holds it. The first release wrote none of the fields with defaults."""

    id: int
    state: BlockState
    action: Literal["limit", "drop", "meter"] = Field(
        default="drop",
        description="A limit becomes a drop unless its sender slows. A meter shares a full link",
    )
    source: str = Field(description="An address, or `any` for a rule against untracked sources")
    switch: int
    port: int
    victim: str | None
    attack: str | None
    kind: str | None = Field(description="If the model tells kinds of attack apart")
    drops: str = Field(description="The packets that its rule covers")
    whole_source: bool = Field(default=False, description="It covers all IP packets of its source")
    meter_kbps: int | None = None
    passes: int = Field(default=0, description="Answered services and connections that it lets by")
    reason: str
    conditions: list[Condition]
    packet_rate: float | None
    manual: bool
    awaits_approval: bool
    since: float
    until: float
    packets_dropped: int = Field(description="Not counted for a meter")


class Block(StoredBlock):
    seconds_left: float
    effect: str = Field(description="What it does to traffic, in a sentence")
    has_sample: bool = Field(description="Whether there is a pcap of its packets")
    took_effect: bool | None = Field(default=None, description="Of an expired block")
    ending: str | None = Field(default=None, description="Why it expired")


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


class StoredAllowance(BaseModel):
    prefix: str
    note: str
    until: float | None
    fixed: bool = Field(description="It comes from the settings")


class StoredManualBlock(BaseModel):
    address: str = Field(description="Or a prefix")
    note: str
    until: float


class Orders(BaseModel):
    allowances: list[StoredAllowance]
    manual_blocks: list[StoredManualBlock]
    total_allowances: int
    total_manual_blocks: int


class _Command(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    note: str = Field(
        default="",
        max_length=200,
        pattern=r"^[^\p{C}]*$",
        description="If empty, any earlier stays",
    )


class ManualBlock(_Command):
    address: Prefix = Field(description="Or a prefix")
    seconds: int = Field(default=3600, ge=1, le=LONGEST_MANUAL_SECONDS)


class Allowance(_Command):
    prefix: Prefix
    seconds: int | None = Field(default=None, ge=1, le=LONGEST_MANUAL_SECONDS)
    end_manual_blocks: bool = Field(
        default=True, description="If false, the request is refused where it would end any"
    )


class Done(BaseModel):
    saved: bool = Field(description="False if the database cannot be written just now")
    blocks: list[Block] = Field(default=[], description="The manual ones of its subject")
    ended_manual_blocks: list[str] = Field(default=[], description="Those that an allowance ended")
