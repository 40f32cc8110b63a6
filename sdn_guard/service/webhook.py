"""Tell another system about each block and release."""

import logging
import queue
import threading
from contextlib import suppress
from typing import Any

log = logging.getLogger("sdn_guard")

EVENTS = ("limited", "blocked", "released", "proposed", "observed")
TIMEOUT_SECONDS, RETRIES, MAX_WAITING = 5.0, 4, 10_000


class Webhook:
    def __init__(self) -> None:
        self._waiting: queue.Queue[tuple[str, dict[str, Any]]] = queue.Queue(MAX_WAITING)
        self.failures = 0
        threading.Thread(target=self._deliver, daemon=True).start()

    def announce(self, url: str | None, event: dict[str, Any]) -> None:
        if url and event["event"] in EVENTS:
            self.failures += self._waiting.full()
            with suppress(queue.Full):
                self._waiting.put_nowait((url, event))

    def _deliver(self) -> None:
        is_failing = False
        while True:
            url, event = self._waiting.get()
            fault = _post(url, event)
            self.failures += bool(fault)
            if fault and not is_failing:
                log.error("the webhook failed: %s", fault)
            is_failing = bool(fault)


def _post(url: str, event: dict[str, Any]) -> str | None:
    import urllib3

    retries = urllib3.Retry(
        RETRIES,
        allowed_methods=None,
        status_forcelist=(429, *range(500, 600)),
        backoff_factor=0.5,
        respect_retry_after_header=False,
    )
    options: dict[str, Any] = {"retries": retries, "redirect": False, "preload_content": False}
    try:
        reply = urllib3.request("POST", url, json=event, timeout=TIMEOUT_SECONDS, **options)
    except urllib3.exceptions.HTTPError as error:
        # The address may hold a secret, and is not for the log.
        return type(getattr(error, "reason", error)).__name__
    reply.close()
    return None if reply.status < 300 else f"it answered {reply.status}"
