"""The Ryu application: events in, messages out. Run it with `ryu-manager sdn_guard.app`."""

import gc
import logging
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sdn_guard import __version__
from sdn_guard.core.detection.detector import load_live_model
from sdn_guard.core.flows.polling import TICK_SECONDS
from sdn_guard.core.guard import Guard
from sdn_guard.datasets.recording import Recorder
from sdn_guard.detectors.model import Model
from sdn_guard.errors import UserError
from sdn_guard.openflow import framework, hangup
from sdn_guard.openflow.dispatch import Dispatcher
from sdn_guard.openflow.framework import App, events, handler, hub, ofp
from sdn_guard.openflow.registry import ConnectionRegistry
from sdn_guard.output import logs
from sdn_guard.service.bridge import ServiceBridge
from sdn_guard.settings import NEED_A_RESTART, SECTION, Settings, parse_settings, read_sections

log = logging.getLogger("sdn_guard")

_CONNECTION_STATES = [
    handler.HANDSHAKE_DISPATCHER,
    handler.MAIN_DISPATCHER,
    handler.DEAD_DISPATCHER,
]


class SdnGuard(App):
    """The clock, the event loop and each connection have a thread, and take turns at the state."""

    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        try:
            settings, self._model = _read_settings_and_model()
            framework.listen_safely(self._announce)
            recorder = Recorder(settings.record) if settings.record else None
        except UserError as error:
            raise SystemExit(f"sdn_guard: {error}") from None
        logs.set_format(settings.log_format)
        hangup.listen()
        self._guard = Guard(settings, self._model, recorder)
        self._bridge = ServiceBridge(self._guard, self._about())
        self._switches = ConnectionRegistry()
        self._dispatcher = Dispatcher(self._guard, self._switches)
        self._is_listening = False
        self._lock = hub.Semaphore()
        framework.divert_messages(self._sift)

    def start(self) -> None:
        super().start()
        # A poll's objects die young and by themselves. Looking for cycles among them, and then
        # among all that a large network keeps, would stop the polls for tenths of a second.
        gc.freeze()
        gc.set_threshold(50_000)
        self.threads.append(hub.spawn(self._keep_time))

    def _announce(self, where: str) -> None:
        self._is_listening = True
        ready = f"sdn_guard {__version__} is ready on {framework.TITLE}, listening on {where}"
        log.info("%s, %s", ready, self._in_force())

    def _in_force(self) -> str:
        settings = self._guard.settings
        return f"in {settings.mode} mode, with model {settings.model} ({self._about()['model']})"

    def _about(self) -> dict[str, str]:
        return {"version": __version__, "model": f"{self._model.detector}, {self._model.size}"}

    def _reload(self, now: float) -> None:
        try:
            settings, model = _read_settings_and_model()
            for key in NEED_A_RESTART:
                if getattr(settings, key) != getattr(self._guard.settings, key):
                    raise UserError(f"a change of {key} needs a restart")
        except UserError as error:
            log.error("NOT RELOADED, so the old settings and model stay: %s", error)
            return
        logs.set_format(settings.log_format)
        self._model = model
        self._switches.queue(self._guard.reconfigure(settings, model, now))
        self._bridge.about = self._about()
        self._bridge.settings_changed()
        log.info("RELOADED: %s", self._in_force())

    @contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            try:
                yield
                self._switches.flush()
            except Exception:  # one fault must not end a connection, or stop the clock
                log.exception("internal error")

    def _keep_time(self) -> None:
        while self.is_active:
            hub.sleep(TICK_SECONDS - time.monotonic() % TICK_SECONDS)
            with self._turn():
                self._tick(time.monotonic())

    def _tick(self, now: float) -> None:
        self._switches.queue(self._guard.tick(now))
        self._switches.tick(now)
        if hangup.has_come():
            self._reload(now)
        if self._is_listening:  # a second controller, about to exit, must not start a service
            self._switches.queue(self._bridge.tick(now))

    def _sift(self, datapath: Any, messages: deque[bytes]) -> bytes | None:
        with self._turn():
            return self._dispatcher.sift(datapath, messages)
        return None  # after a fault

    @handler.set_ev_cls(events.EventOFPStateChange, _CONNECTION_STATES)
    def _on_state_change(self, event: Any) -> None:
        with self._turn():
            self._dispatcher.state_changed(event.datapath, event.state)

    @handler.set_ev_cls(events.EventOFPPortStatus, handler.MAIN_DISPATCHER)
    def _on_port_status(self, event: Any) -> None:
        with self._turn():
            self._dispatcher.port_changed(event.msg)


def _read_settings_and_model() -> tuple[Settings, Model]:
    settings = parse_settings(read_sections(framework.config_files())[SECTION])
    return settings, load_live_model(settings.model, settings.services, settings.categories)
