"""The `[sdn_guard]` section of the config file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sdn_guard.errors import UserError, describe_invalid

SHIPPED_MODEL = Path(__file__).parent / "detectors" / "shipped_model.json"


class Settings(BaseModel):
    """docs/controller.md explains each setting."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    mode: Literal["block", "observe"] = "block"
    model: Path = SHIPPED_MODEL
    block_seconds: int = Field(default=10, ge=4, le=65535)
    fast_poll_seconds: float = Field(default=0.05, ge=0.05, le=300)
    busy_poll_seconds: float = Field(default=0.2, ge=0.05, le=300)
    idle_poll_seconds: float = Field(default=1.0, ge=0.05, le=300)
    refresh_counters: bool = True
    record: Path | None = None

    @property
    def slowest_poll(self) -> float:
        return max(self.fast_poll_seconds, self.busy_poll_seconds, self.idle_poll_seconds)


def parse_settings(section: Mapping[str, str]) -> Settings:
    try:
        return Settings.model_validate(section)
    except ValidationError as error:
        raise UserError(f"bad setting in [sdn_guard]: {describe_invalid(error)}") from error
