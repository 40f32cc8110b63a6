"""Helpers for tests of the controller's service, which is inside the sealed lab."""

import json
import subprocess
import sys
from contextlib import contextmanager

from sdn_guard.lab.sandbox import SCRATCH, wait_for
from tests.lab.conftest import SCRIPTS

STATE = SCRATCH / "state"
_FETCH = """
import http.client, sys
link = http.client.HTTPConnection("127.0.0.1", 8470, timeout=20)
link.request("GET", sys.argv[1], headers=dict(each.split("=") for each in sys.argv[2:]))
print(link.getresponse().read().decode("latin-1").encode("unicode_escape").decode())
"""


def fetch(lab, path, *headers):
    said = lab.sandbox.run(sys.executable, "-S", "-c", _FETCH, path, *headers)
    return said.rstrip("\n").encode().decode("unicode_escape").encode("latin-1")


def blocks(lab, state):
    return json.loads(fetch(lab, f"/api/v1/blocks?state={state}"))["blocks"]


def until_blocks(lab, state, test=bool):
    return wait_for(lambda: test(found := blocks(lab, state)) and found, f"{state} blocks", 30)


def command(lab, *arguments, check=True):
    return lab.sandbox.run(SCRIPTS / "sdn-guard", *arguments, check=check)


def stays(condition, times=4):
    return all(condition() for _ in range(times))


def token(sandbox):
    return sandbox.outside_path(STATE / "token").read_text()


@contextmanager
def browsing(sandbox, visit, link, before=()):
    """Gives the visit's output, and then waits for it to succeed."""
    script = [sys.executable, "-m", "tests.lab.browse", visit, link, token(sandbox)]
    visitor = sandbox.start([*before, *script], stderr=subprocess.PIPE)
    try:
        yield visitor.stdout
    finally:
        _, complaint = visitor.communicate(timeout=120)
        assert visitor.returncode == 0, complaint
