"""Which framework to run on, decided and prepared before either is imported."""

import importlib
import os
import warnings
from importlib.metadata import version
from importlib.util import find_spec

_DISTRIBUTION = os.environ.get("SDN_GUARD_FRAMEWORK") or ("ryu" if find_spec("ryu") else "os-ken")
PACKAGE = _DISTRIBUTION.lower().replace("-", "_")
if PACKAGE not in ("ryu", "os_ken") or not find_spec(PACKAGE):
    raise SystemExit(
        f"sdn_guard: SDN_GUARD_FRAMEWORK is {_DISTRIBUTION}: "
        "it must be ryu or os-ken, and that package must be installed"
    )
TITLE = f"{'Ryu' if PACKAGE == 'ryu' else 'os-ken'} {version(PACKAGE)}"

if PACKAGE == "ryu":
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # eventlet announces its own deprecation
        # Ryu imports this name, which eventlet has dropped.
        vars(importlib.import_module("eventlet.wsgi")).setdefault("ALREADY_HANDLED", object())
