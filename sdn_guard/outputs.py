"""Check a file that a long job will write, before the job starts."""

import os
from pathlib import Path

from sdn_guard.errors import UserError


def check_writable(*paths: Path, overwrite: bool) -> None:
    for path in paths:
        if path.is_dir() or (path.exists() and not overwrite):
            raise UserError(f"{path} exists already: choose another name, or give --overwrite")
    for path in paths:
        if not os.access(path.parent, os.W_OK):
            raise UserError(f"cannot write to the folder {path.parent}")
