import logging

import pytest


@pytest.fixture(autouse=True)
def usual_log_level():
    """`scan` silences the controller's log, and here its process goes on."""
    logging.getLogger("sdn_guard").setLevel(logging.NOTSET)
