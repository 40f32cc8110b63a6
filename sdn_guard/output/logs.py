"""The form of the controller's log lines."""

import json
import logging
from datetime import UTC, datetime


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return json.dumps(
            {
                "time": datetime.fromtimestamp(record.created, UTC).isoformat(),
                "level": record.levelname.lower(),
                "logger": record.name,
                "message": super().format(record),
            }
        )


class _Text(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(message)s")


def set_format(name: str) -> None:
    """Text leaves alone any output that the framework's flags have given a form."""
    for output in logging.getLogger().handlers:
        if name == "json":
            output.setFormatter(_Json())
        elif output.formatter is None or isinstance(output.formatter, _Json):
            output.setFormatter(_Text())
