"""A scenario: a topology and the traffic in it. docs/lab.md describes the file."""

import inspect
import re
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from sdn_guard.errors import UserError, describe_invalid, suggest
from topologies import networks
from topologies.networks import LAYOUTS, UPLINK, Layout
from traffic_gen import services
from traffic_gen.stream import ATTACKS, MAX_SECONDS, Refused, Stream

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SHIPPED = Path(__file__).parent / "scenarios"
MAX_FILE_BYTES = 64 * 1024
MAX_STREAMS = 256
PORTS = {
    "closed": services.CLOSED,
    "http": services.HTTP,
    "stalled": services.STALLED,
    "dns": services.DNS,
    "silent": services.VIDEO,
}
# Destinations that are no host, over IPv4 and IPv6.
_NOT_HOSTS = {
    "broadcast": ("10.255.255.255", "ff02::1"),
    "group": ("239.1.1.1", "ff15::1"),
    "unused": ("10.99.0.1", "fd00::63:1"),
}

Names = Annotated[list[str], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Word = Annotated[str, AfterValidator(str.lower)]
_STRICT = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


class Traffic(BaseModel):
    model_config = _STRICT

    kind: Word
    senders: Names = Field(alias="from", min_length=1)
    to: Names = []
    rate: float = 100
    size: int | None = None
    start: float = 0
    seconds: float | None = None
    shape: Word = "steady"
    period: float = 1
    port: Annotated[int | None, BeforeValidator(lambda v: PORTS.get(str(v), v))] = None
    source_port: int | None = None
    source: Names = []
    via: Names = []
    mac: str | None = None
    vlan: int | None = None


@dataclass(frozen=True)
class Planned:
    """A stream and the host that sends it."""

    host: str
    stream: Stream


class Scenario(BaseModel):
    model_config = _STRICT

    description: str = ""
    topology: str = "single"
    link_mbps: float | None = Field(None, gt=0, le=1000)
    seconds: float = Field(8, ge=1, le=MAX_SECONDS)
    victim: str = "h1"
    ipv6: bool = False
    traffic: list[Traffic] = Field(min_length=1, max_length=MAX_STREAMS)

    @model_validator(mode="after")
    def _check(self) -> "Scenario":
        self._host(self.victim, "victim")
        if len(self.plan(seed=0)) > MAX_STREAMS:
            raise ValueError(f"a scenario has at most {MAX_STREAMS} streams")
        return self

    @cached_property
    def layout(self) -> Layout:
        return parse_topology(self.topology)

    def address_of(self, host: str) -> str:
        number = self.layout.hosts.index(host) + 1
        return (networks.ipv6_of_host if self.ipv6 else networks.ipv4_of_host)(number)

    def hosts_by_address(self) -> dict[str, str]:
        outside = range(1, self.layout.outside_addresses + 1)
        return {
            **{networks.outside_address(number, self.ipv6): UPLINK for number in outside},
            **{self.address_of(host): host for host in self.layout.hosts},
        }

    def plan(self, seed: int) -> list[Planned]:
        planned: list[Planned] = []
        for number, traffic in enumerate(self.traffic, 1):
            try:
                for host in _expand(traffic.senders):
                    stream = self._stream(traffic, host, seed * MAX_STREAMS + len(planned))
                    planned.append(Planned(host, stream))
            except (ValueError, Refused) as error:
                raise ValueError(f"traffic {number} ({traffic.kind}): {error}") from error
        return planned

    def _stream(self, traffic: Traffic, host: str, seed: int) -> Stream:
        own = self.address_of(self._host(host, "from"))
        if traffic.start >= self.seconds or traffic.start + (traffic.seconds or 0) > self.seconds:
            raise ValueError(f"it runs past the scenario's {self.seconds:g} seconds")
        default = {"multicast": "group", "dhcp": "broadcast"}.get(traffic.kind, self.victim)
        targets = tuple(t for t in self._addresses(traffic.to or [default], "to") if t != own)
        if not targets:
            raise ValueError(f"{host} would only send to itself")
        sources = self._addresses(traffic.source, "source")
        owners = self.hosts_by_address()
        if traffic.kind not in ATTACKS and any(owners.get(each) != host for each in sources):
            raise ValueError("only an attack may forge its source")
        if (traffic.kind == "multicast") != (targets == self._addresses(["group"], "to")):
            raise ValueError("multicast, and nothing else, goes to `group`")
        return Stream(
            **traffic.model_dump(exclude={"senders", "to", "seconds", "source", "via", "mac"}),
            targets=targets,
            seconds=self.seconds - traffic.start if traffic.seconds is None else traffic.seconds,
            sources=sources,
            via=self._addresses(traffic.via, "via"),
            mac=self._addresses([traffic.mac], "mac")[0] if traffic.mac else None,
            seed=seed,
        )

    def _addresses(self, names: list[str], field: str) -> tuple[str, ...]:
        addresses: list[str] = []
        for name in _expand(names):
            outside = re.fullmatch(r"o(\d+)", name)
            if outside and 1 <= int(outside[1]) <= self.layout.outside_addresses:
                addresses.append(networks.outside_address(int(outside[1]), self.ipv6))
            elif name == "all":
                addresses += map(self.address_of, self.layout.hosts)
            elif field in ("source", "mac") and name == "random":
                addresses.append(name)
            elif field == "to" and name in _NOT_HOSTS:
                addresses.append(_NOT_HOSTS[name][self.ipv6])
            else:
                addresses.append(self.address_of(self._host(name, field)))
        return tuple(addresses)

    def _host(self, name: str, field: str) -> str:
        hosts = self.layout.hosts
        if name not in hosts:
            raise ValueError(
                f"`{field}` names {name!r}, but {self.topology} has {hosts[0]} to {hosts[-1]}"
            )
        return name


def _expand(names: list[str]) -> list[str]:
    """Spell out ranges such as h2-h5."""
    expanded = []
    for name in names:
        span = re.fullmatch(r"([ho])(\d{1,4})-\1(\d{1,4})", name)
        numbers = range(int(span[2]), int(span[3]) + 1) if span else ()
        expanded += [f"{name[0]}{number}" for number in numbers] or [name]
    return expanded


def parse_topology(spec: str) -> Layout:
    """Read `NAME,SIZE,KEY=SIZE` as mn does."""
    name, *parameters = spec.split(",")
    if name not in LAYOUTS:
        raise ValueError(f"there is no topology {name!r}{suggest(name, LAYOUTS)}")
    signature = inspect.signature(LAYOUTS[name])
    try:
        sizes = [int(each) for each in parameters if "=" not in each]
        named = {k: int(v) for k, v in (each.split("=") for each in parameters if "=" in each)}
        signature.bind(*sizes, **named)
    except (TypeError, ValueError) as error:
        wanted = ", ".join(signature.parameters)
        raise ValueError(f"topology {name} takes whole numbers for {wanted}: {spec!r}") from error
    return LAYOUTS[name](*sizes, **named)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.toml"))


def load_scenario(name: str) -> Scenario:
    """A shipped scenario by its name, or any other by its path."""
    path = SHIPPED / f"{name}.toml" if name in shipped_names() else Path(name)
    if not path.is_file():
        raise UserError(
            f"{name} is neither a file nor a shipped scenario{suggest(name, shipped_names())}"
        )
    suffix = path.suffix.lower()
    if suffix not in (".toml", ".yaml", ".yml"):
        raise UserError(f"scenario {path} must end in .toml, .yaml or .yml")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise UserError(f"scenario {path} is larger than the limit of {MAX_FILE_BYTES >> 10} KiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
        document: Any = tomllib.loads(text) if suffix == ".toml" else yaml.safe_load(text)
        return Scenario.model_validate(document)
    except ValidationError as error:
        raise UserError(f"scenario {path}: {describe_invalid(error)}") from error
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        raise UserError(f"cannot read scenario {path}: {error}") from error
