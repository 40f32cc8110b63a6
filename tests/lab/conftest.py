"""These tests need root and Open vSwitch. They fail, and never skip, without them."""

import sys
from pathlib import Path

import pytest

from sdn_guard.lab.sandbox import sealed

SCRIPTS = Path(sys.executable).parent
CHECKOUT = Path(__file__).parents[2]


@pytest.fixture
def sandbox():
    with sealed() as sandbox:
        yield sandbox


@pytest.fixture(params=["ryu", "os-ken"])
def framework(request):
    return request.param
