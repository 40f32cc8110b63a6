"""Which framework to run on, decided before either is imported."""

import importlib
import os
from importlib.metadata import version
from importlib.util import find_spec
from typing import Any

_DISTRIBUTION = os.environ.get("SDN_GUARD_FRAMEWORK") or ("ryu" if find_spec("ryu") else "os-ken")
PACKAGE = _DISTRIBUTION.lower().replace("-", "_")
if PACKAGE not in ("ryu", "os_ken") or not find_spec(PACKAGE):
    raise SystemExit(
        f"sdn_guard: SDN_GUARD_FRAMEWORK is {_DISTRIBUTION}: "
        "it must be ryu or os-ken, and that package must be installed"
    )
TITLE = f"{'Ryu' if PACKAGE == 'ryu' else 'os-ken'} {version(PACKAGE)}"


def module(name: str) -> Any:
    """One of the framework's modules, such as `lib.hub`."""
    return importlib.import_module(f"{PACKAGE}.{name}")
