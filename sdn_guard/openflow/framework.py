"""The one import of Ryu, or of its fork os-ken where Ryu is absent, and their differences."""

import functools
import importlib
import logging
import os
import socket
from collections import deque
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any

from sdn_guard.openflow import tls
from sdn_guard.openflow.choice import PACKAGE, TITLE
from sdn_guard.openflow.message_filter import MessageFilter

log = logging.getLogger(__name__)


def module(name: str) -> Any:
    return importlib.import_module(f"{PACKAGE}.{name}")


hub = module("lib.hub")
app_manager = module("base.app_manager")
handler = module("controller.handler")
events = module("controller.ofp_event")
ofp = module("ofproto.ofproto_v1_3")
parser = module("ofproto.ofproto_v1_3_parser")
App = app_manager.RyuApp if PACKAGE == "ryu" else app_manager.OSKenApp
CONF = module("cfg").CONF
_controller = module("controller.controller")

# Stands in for a connection wherever a message is only being encoded.
PROTOCOL = module("ofproto.ofproto_protocol").ProtocolDesc(ofp.OFP_VERSION)

_MAX_REMEMBERED_COMPLAINTS = 256
# mn tests our port with telnet, and reads our hello as its shell's output. A byte above 127 can
# crash it, and a 1 or a 127 can hang it.
_ASCII_XID = int.from_bytes(b"0000", "big")


def config_files() -> list[str]:
    paths = [*CONF.config_file]
    for folder in CONF.config_dirs:
        paths += sorted(os.path.join(folder, f) for f in os.listdir(folder) if f.endswith(".conf"))
    return paths


def listen_safely(on_ready: Callable[[str], None]) -> None:
    """Listen on one loopback port by default, share it with nobody, and exit if it is taken."""
    context = tls.server_context(CONF.ctl_privkey, CONF.ctl_cert, CONF.ca_certs)
    if context and (ciphers := getattr(CONF, "ciphers", None)):
        context.set_ciphers(ciphers)
    CONF.set_default("ofp_listen_host", "127.0.0.1")
    CONF.set_default("ofp_tcp_listen_port", 6653)
    CONF.set_default("ofp_ssl_listen_port", CONF.ofp_tcp_listen_port)
    if PACKAGE == "ryu":
        hub.eventlet.listen = functools.partial(hub.eventlet.listen, reuse_port=False)
    else:
        _end_sender_with_receiver()

    def open_server(address: tuple[str, int], handle: tls.Handler, **_: Any) -> Any:
        where = f"{address[0]}:{address[1]}"
        try:
            server = hub.StreamServer(address, tls.secured(handle, context) if context else handle)
        except (OSError, OverflowError) as error:
            log.error("cannot listen on %s: %s. Is another controller running?", where, error)
            os._exit(1)  # this is a worker thread, whose exceptions the framework swallows
        on_ready(where + " with TLS" * bool(context))
        return server

    _controller.StreamServer = open_server
    _explain_version_mismatch()


def divert_messages(sift: Callable[[Any, deque[bytes]], bytes | None]) -> None:
    """Offer each connection's messages to `sift`, and parse only those that it returns."""
    serve = _controller.Datapath.serve

    def serve_through_a_sieve(datapath: Any) -> None:
        datapath.xid = _ASCII_XID
        # os-ken's threads are real ones, and take turns unasked.
        give_way = functools.partial(hub.sleep, 0) if PACKAGE == "ryu" else lambda: None
        with closing(datapath.socket) as link:  # the framework leaves that to garbage collection
            datapath.socket = MessageFilter(link, functools.partial(sift, datapath), give_way)
            serve(datapath)
            datapath.socket = link

    _controller.Datapath.serve = serve_through_a_sieve


def hang_up(datapath: Any) -> None:
    with suppress(OSError):
        datapath.socket.shutdown(socket.SHUT_RDWR)


def has_other_apps() -> bool:
    ourselves_and_the_handshake = 2
    return len(app_manager.SERVICE_BRICKS) > ourselves_and_the_handshake


def _explain_version_mismatch() -> None:
    handshake = module("controller.ofp_handler").OFPHandler

    @functools.lru_cache(_MAX_REMEMBERED_COMPLAINTS)  # the switch retries for ever
    def complain(host: str) -> None:
        log.error(
            "a switch at %s does not speak OpenFlow 1.3, which sdn_guard needs. Enable it with: "
            "ovs-vsctl set bridge BRIDGE protocols=OpenFlow13",
            host,
        )

    def refuse(_: Any, datapath: Any, reason: str) -> None:
        complain(datapath.address[0])
        error = parser.OFPErrorMsg(
            datapath, ofp.OFPET_HELLO_FAILED, ofp.OFPHFC_INCOMPATIBLE, reason.encode()
        )
        datapath.send_msg(error, close_socket=True)

    handshake._hello_failed = refuse


def _end_sender_with_receiver() -> None:
    """os-ken cannot kill a thread, so a closed connection would wait on its sender for ever."""
    receive = _controller.Datapath._recv_loop

    def receive_then_wake_sender(datapath: Any) -> None:
        try:
            receive(datapath)
        finally:
            with suppress(AttributeError):  # the sender has just gone by itself
                datapath.send(b"", close_socket=True)

    _controller.Datapath._recv_loop = receive_then_wake_sender


__all__ = ["CONF", "PROTOCOL", "TITLE", "App", "events", "handler", "hub", "ofp", "parser"]
