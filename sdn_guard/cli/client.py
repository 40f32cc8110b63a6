"""Find the running controller, and call its API."""

import argparse
import http.client
import json
from contextlib import closing, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from sdn_guard import places
from sdn_guard.errors import UserError
lazy from sdn_guard.settings import SECTION, parse_settings, read_sections

_TIMEOUT_SECONDS = 20
_OF_THE_SYSTEMD_UNIT = Path("/var/lib/sdn_guard")


def state_directory(options: argparse.Namespace) -> Path:
    if options.config_file:
        settings = parse_settings(read_sections([options.config_file])[SECTION])
        if "state_directory" in settings.model_fields_set:
            return settings.state_directory
    usual = places.default_state_directory()
    is_deployed = not usual.exists() and _OF_THE_SYSTEMD_UNIT.exists()
    return options.state_directory or (_OF_THE_SYSTEMD_UNIT if is_deployed else usual)


class Client:
    def __init__(self, options: argparse.Namespace) -> None:
        self._folder = state_directory(options)
        address = self._read(places.ADDRESS)
        self.url = address or f"http://{places.DEFAULT_HTTP}"
        self._token = address and self._read(places.TOKEN)

    @property
    def link(self) -> str:
        return f"{self.url}/#token={self._token}" if self._token else f"{self.url}/"

    def call(self, method: str, path: str, body: dict[str, Any] | None = None) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        try:
            with closing(
                http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=_TIMEOUT_SECONDS)
            ) as link:
                link.request(method, f"/api/v1/{path}", json.dumps(body) if body else None, headers)
                reply = link.getresponse()
                answer = json.load(reply)
        except TimeoutError as error:
            raise UserError(f"{self.url} has not answered in {_TIMEOUT_SECONDS} s") from error
        except (OSError, ValueError, http.client.HTTPException) as error:
            cause = getattr(error, "strerror", None) or "that is not sdn_guard"
            raise UserError(f"no controller answers at {self.url}: {cause}") from error
        if reply.status == 401:
            raise UserError(
                f"this needs the controller's token, and {self._folder / places.TOKEN} does not "
                "give it: run as the controller's user, or give --state-directory"
            )
        if reply.status >= 400:
            raise UserError(answer.get("detail", reply.reason))
        return answer

    def _read(self, name: str) -> str | None:
        with suppress(OSError):
            return (self._folder / name).read_text().strip()
        return None
