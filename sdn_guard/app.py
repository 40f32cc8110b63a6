"""The Ryu application: events in, messages out. Run it with `ryu-manager sdn_guard.app`."""

import atexit
import gc
import logging
import os
import time
from collections import deque
from functools import partial
from typing import Any

import numpy.ma  # noqa: F401  (or np.unique would import it in the middle of the first flood)

from sdn_guard import __version__
from sdn_guard.config_file import read_settings
from sdn_guard.core.flows.polling import TICK_SECONDS
from sdn_guard.core.guard import Guard, Listeners
from sdn_guard.detectors.feature_file import load_features
from sdn_guard.detectors.model import Model
from sdn_guard.detectors.model_file import model_of
from sdn_guard.errors import UserError
from sdn_guard.openflow import framework, hangup, server
from sdn_guard.openflow.dispatch import Dispatcher
from sdn_guard.openflow.framework import App, events, handler, hub, ofp
from sdn_guard.openflow.turns import Turns
from sdn_guard.output import logs
from sdn_guard.service.bridge import (
    ServiceBridge,
    announce_block,
    announce_event,
    announce_withdrawal,
)
from sdn_guard.service.link import Link
from sdn_guard.service.model_process import ModelProcess
from sdn_guard.service.recorder import Recorder
from sdn_guard.settings import Settings, check_reload

log = logging.getLogger("sdn_guard")

_CONNECTION_STATES = [
    handler.HANDSHAKE_DISPATCHER,
    handler.MAIN_DISPATCHER,
    handler.DEAD_DISPATCHER,
]


class SdnGuard(App):
    """Joins the Guard to the switches, the clock, the service and the recorder.

    The clock, the event loop and each connection have a thread, and take turns under one lock.
    """

    OFP_VERSIONS = (ofp.OFP_VERSION,)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        try:
            settings, model = _read_settings_and_model()
            logs.set_format(settings.log_format)
            server.listen_safely(self._announce)
            server.divert_messages(self._take_messages)
            own = load_features(settings.feature_file)
            self._recorder = Recorder(settings.record, own) if settings.record else None
        except UserError as error:
            raise SystemExit(f"sdn_guard: {error}") from None
        hangup.listen()
        link = Link()
        listeners = Listeners(
            on_block=partial(announce_block, link),
            on_withdrawal=partial(announce_withdrawal, link),
            on_window=self._recorder.record if self._recorder else None,
        )
        self._model_process = ModelProcess()
        self._guard = Guard(settings, self._model_process.take_over(model), listeners)
        self._model_title = _title(model)
        self._dispatcher = Dispatcher(
            self._guard, time.monotonic, server.own_name(), partial(announce_event, link)
        )
        self._bridge = ServiceBridge(self._guard, link, self._dispatcher.port_name)
        # A worker thread's exceptions are swallowed, so only this ends the process.
        self._turns = Turns(self._dispatcher, time.monotonic, lambda: os._exit(os.EX_SOFTWARE))
        self._is_listening = False
        self._lock = hub.Semaphore()
        atexit.register(self._finish_recording)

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
        return f"in {settings.mode} mode, with model {settings.model} ({self._model_title})"

    def _about(self) -> dict[str, Any]:
        about = {"version": __version__, "model": self._model_title, "faults": self._turns.faults}
        return about | self._dispatcher.standings()

    def _reload(self, now: float) -> None:
        try:
            settings, model = _read_settings_and_model()
            dropped = check_reload(self._guard.settings, settings)
        except UserError as error:
            log.error("NOT RELOADED, so the old settings and model stay: %s", error)
            return
        logs.set_format(settings.log_format)
        self._model_title = _title(model)
        self._dispatcher.queue(
            self._guard.reconfigure(settings, self._model_process.take_over(model), now)
        )
        self._bridge.settings_changed()
        log.info("RELOADED: %s", self._in_force())
        if dropped:
            log.warning("no longer given, and so back at the default: %s", ", ".join(dropped))

    def _keep_time(self) -> None:
        while self.is_active:
            hub.sleep(TICK_SECONDS - time.monotonic() % TICK_SECONDS)
            with self._lock, self._turns.turn():
                self._tick(time.monotonic())

    def _tick(self, now: float) -> None:
        self._dispatcher.tick(now)
        self._model_process.tick(now)
        if self._recorder:
            self._recorder.tick()
        if hangup.take():
            self._reload(now)
        if self._is_listening:  # a second controller, about to exit, must not start a service
            self._dispatcher.queue(self._bridge.tick(now, self._about))

    def _finish_recording(self) -> None:
        if self._recorder:
            with self._lock:
                self._recorder.close()

    def _take_messages(self, datapath: Any, messages: deque[bytes]) -> bytes | None:
        with self._lock, self._turns.turn():
            return self._dispatcher.take(datapath, messages)
        return None  # after a fault

    @handler.set_ev_cls(events.EventOFPStateChange, _CONNECTION_STATES)
    def _on_state_change(self, event: Any) -> None:
        with self._lock, self._turns.turn():
            self._dispatcher.state_changed(event.datapath, event.state)

    @handler.set_ev_cls(events.EventOFPPortStatus, handler.MAIN_DISPATCHER)
    def _on_port_status(self, event: Any) -> None:
        with self._lock, self._turns.turn():
            self._dispatcher.port_changed(event.msg)


def _title(model: Model) -> str:
    return f"{model.detector}, {model.size}"


def _read_settings_and_model() -> tuple[Settings, Model]:
    settings = read_settings(framework.config_files())
    return settings, model_of(settings)
