"""Run a scenario's services, each of which can stop and return by itself."""

import os
import signal
import subprocess

from sdn_guard.errors import UserError
from sdn_guard.lab.generators import GENERATOR
from sdn_guard.lab.network import Host
from sdn_guard.lab.parts import Service
from sdn_guard.lab.sandbox import SCRATCH, Arguments, Sandbox, child_of, wait_for
from sdn_guard.lab.scenario import Scenario
from traffic_gen import services

_NGINX = """
daemon off; master_process off; pid {stem}.pid;
events {{ worker_connections 1000; }}
http {{
    access_log off;
    client_body_temp_path {stem}.tmp; proxy_temp_path {stem}.tmp; fastcgi_temp_path {stem}.tmp;
    uwsgi_temp_path {stem}.tmp; scgi_temp_path {stem}.tmp;
    server {{ listen [::]:{port} ipv6only=off; return 200 "{page}"; }}
}}
"""
_HAPROXY = """
global
    nbthread 1
    maxconn 400
listen site
    mode http
    bind :::{port} v4v6
    balance roundrobin
    option http-server-close
    option redispatch 1
    retries 3
    timeout connect 5s
    timeout client 30s
    timeout server 30s
{servers}
"""


class Daemon:
    def __init__(self, sandbox: Sandbox, host: Host, scenario: Scenario, service: Service) -> None:
        self._host, self._service = host, service
        stem = SCRATCH / f"{host.name}-{service.program}"
        self._command, configuration = _recipe(scenario, service, str(stem))
        sandbox.outside_path(stem).write_text(configuration)
        self._log = sandbox.outside_path(stem.with_suffix(".log"))
        self._process: subprocess.Popen[str] | None = None

    def start(self) -> None:
        """Return once the service is listening."""
        name = f"{self._service.program} on {self._host.name}"
        with self._log.open("w") as log:
            self._process = process = self._host.place.start(self._command, stdout=log)

        def listeners() -> str:
            if process.poll() is not None:
                raise UserError(f"{name} did not start: {self._log.read_text().strip()}")
            return self._host.run("ss", "-Hltun", f"sport = :{self._service.port}")

        wait_for(listeners, f"{name} to listen", 20)

    def stop(self) -> None:
        assert self._process
        os.kill(child_of(self._process.pid), signal.SIGKILL)
        self._process.wait(10)


def _recipe(scenario: Scenario, service: Service, stem: str) -> tuple[Arguments, str]:
    """The service's command, and what the file at `stem` must hold."""
    port = service.port
    if service.program == "nginx":
        configuration = _NGINX.format(stem=stem, port=port, page="x" * 600)
        return ["nginx", "-e", "stderr", "-c", stem], configuration
    if service.program == "haproxy":
        servers = "\n".join(
            f"    server {name} {scenario.address_of(name)}:{services.NGINX} check"
            for name in service.backends
        )
        return ["haproxy", "-db", "-f", stem], _HAPROXY.format(port=port, servers=servers)
    if service.program == "dnsmasq":
        record = f"host-record={services.LOOKED_UP},{scenario.address_of(service.host)}"
        lines = [f"port={port}", "no-resolv", "no-hosts", record]
        return ["dnsmasq", "--no-daemon", f"--conf-file={stem}"], "\n".join(lines)
    if service.program == "iperf3":
        return ["iperf3", "--server", "--port", port], ""
    return [*GENERATOR, service.program], ""
