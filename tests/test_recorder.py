"""The recording is written by another process, which the controller never waits for."""

import os
import resource
import signal

import pandas as pd

from sdn_guard.core.guard import Listeners
from sdn_guard.core.identities import TCP, UDP
from sdn_guard.lab.sandbox import wait_for
from sdn_guard.service import recorder as recorder_module
from sdn_guard.service.recorder import Recorder
from tests.simulation import HOMES, A, N, Simulation, V
from tests.traffic import Traffic

FLOOD = Traffic(HOMES[A], A, V, TCP, requests=3000)
CHATTER = [Traffic(HOMES[N], f"10.1.0.{n}", V, UDP, plain=40) for n in range(1, 41)]


def recording(path, counted):
    recorder = Recorder(path)

    def record(window, is_suppressed):
        counted.append(len(window))
        recorder.record(window, is_suppressed)

    return recorder, Simulation(listeners=Listeners(on_window=record))


def test_a_stalled_disk_delays_no_block_and_loses_no_row(tmp_path, monkeypatch):
    monkeypatch.setattr(recorder_module, "_PIPE_BYTES", 4096)
    recorder, simulation = recording(tmp_path / "rows.csv", counted := [])
    os.kill(recorder._writer.pid, signal.SIGSTOP)
    simulation.run(1, FLOOD, *CHATTER)
    assert simulation.blocked() == {(HOMES[A], A)}
    os.kill(recorder._writer.pid, signal.SIGCONT)
    recorder.close()
    assert len(pd.read_csv(tmp_path / "rows.csv")) == sum(counted) > 200


def test_rows_that_cannot_be_held_are_left_out_and_counted(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(recorder_module, "_PIPE_BYTES", 4096)
    monkeypatch.setattr(recorder_module, "MAX_UNSENT_BYTES", 4096)
    recorder, simulation = recording(tmp_path / "rows.csv", counted := [])
    os.kill(recorder._writer.pid, signal.SIGSTOP)
    simulation.run(1, *CHATTER)
    os.kill(recorder._writer.pid, signal.SIGCONT)
    recorder.close()
    assert f"lacks {sum(counted) - len(pd.read_csv(tmp_path / 'rows.csv'))} rows" in caplog.text


def test_a_file_that_cannot_grow_stops_the_recording_and_nothing_else(tmp_path, caplog):
    recorder, simulation = recording(tmp_path / "rows.csv", [])
    resource.prlimit(recorder._writer.pid, resource.RLIMIT_FSIZE, (2000, 2000))
    simulation.run(1, *CHATTER)
    wait_for(lambda: recorder.tick() or "has stopped: File too large" in caplog.text, "the error")
    simulation.run(1, FLOOD)
    assert simulation.blocked() == {(HOMES[A], A)}
