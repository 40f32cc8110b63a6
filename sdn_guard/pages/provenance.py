"""What a reader needs to make a report's results again."""

import hashlib
import os
import platform
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from sdn_guard import __version__
from sdn_guard.output.text import counted


@dataclass(frozen=True)
class InputFile:
    role: str
    path: Path
    size: int | None = None
    sha256: str | None = None

    @classmethod
    def read(cls, role: str, path: Path) -> InputFile:
        if not path.is_file():  # a pipe cannot be read twice
            return cls(role, path)
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cls(role, path, path.stat().st_size, digest)


@dataclass(frozen=True)
class Provenance:
    command: str
    files: list[InputFile]
    software: Mapping[str, str]  # versions, beside those of sdn_guard and Python
    began: datetime = field(default_factory=lambda: datetime.now().astimezone())

    @property
    def date(self) -> str:
        return self.began.strftime("%Y-%m-%d %H:%M UTC%:z")

    @property
    def versions(self) -> dict[str, str]:
        return {"sdn_guard": __version__, "Python": platform.python_version(), **self.software}

    @property
    def machine(self) -> str:
        system = f"{platform.system()} {platform.release()}, {platform.machine()}"
        return f"{system}, {counted(os.process_cpu_count() or 1, 'core')}"


def as_settings(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())
