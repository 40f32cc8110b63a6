import json
from contextlib import suppress

import pandas as pd
import pytest

from benchmarks import public_data
from sdn_guard.core.guard import Listeners
from sdn_guard.core.identities import TCP, UDP, Port
from sdn_guard.datasets import ahuja
from sdn_guard.datasets.meanings import MEANINGS
from sdn_guard.datasets.writer import DatasetWriter, card_path
from sdn_guard.errors import UserError
from sdn_guard.lab.generators import Sent
from sdn_guard.lab.labelling import label_rows
from sdn_guard.lab.scenario import Scenario
from sdn_guard.service.recorder import Recorder
from tests.simulation import Simulation
from tests.traffic import Traffic
from traffic_gen.stream import Outcome

PUBLISHED = public_data.FOLDER / public_data.AHUJA
SCENARIO = Scenario.model_validate({"traffic": [{"kind": "syn", "from": "h2", "seconds": 2}]})


def recorded(tmp_path, seconds, **settings):
    """h2 floods h1, which resets; h2 also makes a call."""
    recorder = Recorder(tmp_path / "rows.csv")
    simulation = Simulation(
        listeners=Listeners(on_window=recorder.record), mode="observe", **settings
    )
    simulation.run(
        seconds,
        Traffic(Port(1, 2), "10.0.0.2", "10.0.0.1", TCP, requests=1000),
        Traffic(Port(1, 1), "10.0.0.1", "10.0.0.2", TCP, plain=1000),
        Traffic(Port(1, 2), "10.0.0.2", "10.0.0.1", UDP, plain=200, size=214),
    )
    recorder.close()
    rows = pd.read_csv(tmp_path / "rows.csv")
    return rows.assign(dt=rows["dur"])


def labelled(rows):
    (planned,) = SCENARIO.plan(0)
    return label_rows(rows, SCENARIO, [Sent(planned.host, planned.stream, Outcome(1.0, 3.0))])


def test_a_recording_has_the_features_and_no_label(tmp_path):
    rows = recorded(tmp_path, 2)
    call = rows[rows["Protocol"] == UDP].iloc[-1]
    assert call["pktrate"] == pytest.approx(200)
    assert call["pktcount"] == pytest.approx(200 * call["window"])
    assert (call["bytes_per_packet"], call["Pairflow"], call["flows"]) == (180, 0, 3)
    assert 3 <= rows["packetins"].max() <= call["total_packetins"]
    assert "label" not in rows
    first = (tmp_path / "rows.csv").read_text()
    for number in (2, 3):  # as after a restart
        Recorder(tmp_path / "rows.csv").close()
        assert (tmp_path / f"rows-{number}.csv").read_text() == first.splitlines(True)[0]
    assert (tmp_path / "rows.csv").read_text() == first


def test_only_the_floods_own_flow_is_an_attack_and_only_while_it_is_sent(tmp_path):
    rows = labelled(recorded(tmp_path, 4))
    assert {*rows.columns, "run_id"} == set(MEANINGS)
    is_flood = (rows["src"] == "10.0.0.2") & (rows["Protocol"] == TCP)
    is_during = (rows["dt"] > 1) & (rows["dt"] - rows["window"] < 3)
    assert rows["label"].tolist() == (is_flood & is_during).tolist()
    assert set(rows["attack_kind"]) == {"syn", "benign"}


def test_the_ahuja_columns_keep_their_published_meanings(tmp_path):
    pace = {f"{speed}_poll_seconds": 30 for speed in ("fast", "busy", "idle")}
    rows = ahuja.published_columns(labelled(recorded(tmp_path, 95, **pace)), 30, starts_at=0)
    call = rows[rows["Protocol"] == "UDP"]
    assert call["pktperflow"].tolist() == [0, 6000, 6000]
    assert call["pktrate"].tolist() == [0, 200, 200]
    assert call["pktcount"].diff().tolist()[1:] == [6000, 6000]
    assert (rows["tot_dur"] == rows["dur"] * 10**9 + rows["dur_nsec"]).all()
    assert set(rows["flows"]) == {4}


@pytest.mark.skipif(not PUBLISHED.exists(), reason="the published Ahuja dataset is not here")
def test_the_ahuja_header_is_the_published_one():
    assert list(ahuja.MEANINGS) == list(pd.read_csv(PUBLISHED, nrows=1))


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_a_dataset_is_whole_after_each_run_and_never_overwritten_unasked(tmp_path, name, read):
    path = tmp_path / name
    writer = DatasetWriter(path)
    for run in range(3):
        writer.append(pd.DataFrame({"run_id": [run]}), {"rows": run + 1})
        assert read(path)["run_id"].tolist() == list(range(run + 1))
    assert json.loads(card_path(path).read_text()) == {
        "format": "sdn_guard dataset",
        "version": 1,
        "rows": 3,
    }
    with pytest.raises(UserError, match="--overwrite"):
        DatasetWriter(path)
    DatasetWriter(path, overwrite=True)
    assert len(read(path)) == 3


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_a_large_dataset_is_copied_ever_less_often_and_ctrl_c_loses_no_run(
    tmp_path, monkeypatch, name, read
):
    monkeypatch.setattr("sdn_guard.datasets.writer.LARGE_ROWS", 5)
    path, sizes = tmp_path / name, set()
    with suppress(KeyboardInterrupt), DatasetWriter(path) as writer:
        for run in range(100):
            writer.append(pd.DataFrame({"run_id": [run]}), {"rows": run + 1})
            sizes.add(json.loads(card_path(path).read_text())["rows"])
        raise KeyboardInterrupt
    assert len(sizes) < 25
    assert read(path)["run_id"].tolist() == list(range(100))
    assert json.loads(card_path(path).read_text())["rows"] == 100


@pytest.mark.parametrize(("name", "read"), [("a.csv", pd.read_csv), ("a.parquet", pd.read_parquet)])
def test_a_columns_type_widens_with_later_runs(tmp_path, name, read):
    with DatasetWriter(tmp_path / name) as writer:
        writer.append(pd.DataFrame(columns=["rate", "kind"]), {})
        for rate, kind in ((1, None), (2.5, "syn"), (3, "udp")):
            writer.append(pd.DataFrame({"rate": [rate], "kind": [kind]}), {})
    rows = read(tmp_path / name).fillna({"kind": ""})
    assert rows.to_dict("list") == {"rate": [1, 2.5, 3], "kind": ["", "syn", "udp"]}
