"""`--scheduler`, on two local Dask workers."""

import json
import socket
from pathlib import Path

import pytest
from distributed import Client, LocalCluster

from sdn_guard.cli.main import main
from sdn_guard.evaluation import cluster as cluster_module
from tests.manual import lines
from tests.tables import ahuja_like

LOOPBACK_ONLY = {
    "host": "127.0.0.1",
    "dashboard_address": "127.0.0.1:0",
    "scheduler_kwargs": {"dashboard": False},
}


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, **LOOPBACK_ONLY) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = ahuja_like()
    rows.loc[::7, "label"] = 1  # so that folds and candidates differ
    rows.to_csv("rows.csv", index=False)


def tasks_done(cluster):
    with Client(cluster, set_as_default=False) as client:
        return sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values())


@pytest.mark.parametrize("detector", ["gdt", "modified-cart", "gmm", "modular"])
def test_results_are_identical_and_come_from_the_workers(cluster, detector, capsys):
    def results(*flags):
        chosen = "rows.csv", "--detector", detector, *["--set=budget=2"] * (detector == "modular")
        counts = [tasks_done(cluster)]
        main(["evaluate", *chosen, "--folds", "3", "--json", *flags])
        (scores,) = json.loads(capsys.readouterr().out)["results"]
        counts.append(tasks_done(cluster))
        main(["train", *chosen, "-o", "model.json", "--overwrite", *flags])
        capsys.readouterr()
        for facts in (scores, scores["spread"], *scores["folds"]):
            del facts["training_seconds"], facts["throughput"]
        was_spread = counts[1] > counts[0], tasks_done(cluster) > counts[1]
        return (scores, Path("model.json").read_text()), was_spread

    here, there = results(), results("--scheduler", cluster.scheduler_address)
    assert here[0] == there[0]
    assert (here[1], there[1]) == ((False, False), (True, True))


def test_an_absent_or_empty_cluster_is_named(monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.3)
    line = ["train", "rows.csv", "-o", "model.json", "--scheduler"]
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        for address in (f"tcp://127.0.0.1:{unused.getsockname()[1]}", "odd://127.0.0.1:port"):
            with pytest.raises(SystemExit, match="no Dask scheduler answers"):
                main([*line, address])
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 10)
    with (
        LocalCluster(n_workers=0, **LOOPBACK_ONLY) as empty,
        pytest.raises(SystemExit, match="has no workers"),
    ):
        main([*line, empty.scheduler_address])
    assert not Path("model.json").exists()


def test_the_manuals_example(cluster, capsys):
    ahuja_like(runs=3).to_csv("dataset_sdn.csv", index=False)
    (line,) = (each for each in lines("evaluation.md", "sdn-guard ") if "--scheduler" in each)
    main([*line.split()[1:-1], cluster.scheduler_address])
    assert "gdt" in capsys.readouterr().out
