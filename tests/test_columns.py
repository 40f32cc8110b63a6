"""Which columns become features, and which labels are attacks."""

import json

import numpy as np
import pandas as pd
import pytest

from benchmarks import public_data
from sdn_guard.cli.main import main
from sdn_guard.datasets.names import reason_by_name
from sdn_guard.datasets.reader import read_table
from sdn_guard.errors import UserError
from sdn_guard.evaluation.prediction import predict_file
from sdn_guard.evaluation.training import train
from tests.tables import overlapping, read

ROWS = overlapping(400)
IS_ATTACK = (ROWS["label"] == "attack").to_numpy()
COUNT = np.arange(len(ROWS))
SHUFFLED = np.random.default_rng(0).permutation(COUNT)
CIC = ROWS.set_axis(["Flow Duration", "Flow IAT Mean", "Label"], axis=1).assign(
    **{"Fwd IAT Total": 1}
)
ORDINARY = public_data.FOLDER / "ordinary"


def with_column(tmp_path, name, values, rows=ROWS, **options):
    return read(tmp_path, rows.assign(**{name: values}).to_csv(index=False), **options)


def with_labels(tmp_path, labels, rows=CIC, **options):
    """The labels take turns."""
    rows = rows.drop(columns=["label", "Label"], errors="ignore")
    return with_column(
        tmp_path, "Label", np.resize(np.array(labels, object), len(rows)), rows, **options
    )


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setattr("sdn_guard.datasets.sheet._BATCH_BYTES", 2000)


def test_names_tell_addresses_and_ids_from_counts_of_them():
    no_features = """pkSeqID record_id seq src_ip_numeric Src_Pt ip.src_host arp.dst.proto_ipv4
    id.orig_p L4_DST_PORT IPV4_SRC_ADDR ClientIP dst_ip_int src_ip_octet3 port_dst sa dp tcp.dstport
    sport Date_first_seen frame.number"""
    features = """dst_host_count ct_src_dport_ltm N_IN_Conn_P_SrcIP is_sm_ips_ports src_bytes valid
    proto ip_proto local_orig unique_ports port_entropy resp_ip_bytes hosts FLOOD_GRID"""
    assert [name for name in no_features.split() if not reason_by_name(name)] == []
    assert [name for name in features.split() if reason_by_name(name)] == []


LEAKS = {
    "shuffled and sampled id": (SHUFFLED * 7 + IS_ATTACK * 10**4, "id"),
    "id beyond float32": (SHUFFLED + 10**12, "id"),
    "row number of joined files": (COUNT % 200, "row number"),
    "text id": ([f"k{n:x}" for n in SHUFFLED], "id"),
    "text id among zeros": ([f"k{n:x}" if n % 3 == 0 else "0" for n in SHUFFLED], "id"),
    "seconds since 1970": (1_500_000_000 + COUNT // 9, "address or timestamp"),
    "address as a number": (3221225984 + COUNT % 9 + IS_ATTACK * 2**16, "address"),
    "address among zeros": (np.where(COUNT % 50 == 49, "192.168.100.200", "0"), "address"),
    "address after many zeros": (np.where(COUNT > 390, "192.0.2.1", "0.0"), "address"),
    "date": ([f"0{1 + n % 2}/03/2018 08:47" for n in COUNT], "timestamp"),
    "label as a number": (IS_ATTACK * 1, "tells the label"),
    "label in other words": (np.where(IS_ATTACK, "bad", "Normal"), "tells the label"),
}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_told_by_its_content_and_can_be_brought_back(tmp_path, small_batches, leak):
    values, reason = LEAKS[leak]
    table = with_column(tmp_path, "x", values)
    assert (list(table.features), table.left_out["x"]) == (["rate", "size"], reason)
    assert with_column(tmp_path, "x", values, include=["x"]).features.shape[1] > 2


def test_with_no_header_ports_are_told_by_the_addresses_before_them(tmp_path):
    ends = pd.DataFrame({"a": "192.0.2.1", "b": 1024 + COUNT % 77, "c": "192.0.2.2", "d": 53})
    content = ends.join(ROWS[["size", "label"]]).to_csv(index=False, header=False)
    assert list(read(tmp_path, content, label="6").features) == ["column 5"]


def test_an_id_may_start_again_in_each_file(tmp_path):
    for name in "ab":
        ROWS.assign(x=SHUFFLED).to_csv(tmp_path / name, index=False)
    assert read_table([tmp_path / "a", tmp_path / "b"]).left_out["x"] == "id"


@pytest.mark.parametrize(
    ("name", "values", "features", "separates"),
    [
        ("byte_count", SHUFFLED * 1000, 1, False),
        ("x", SHUFFLED + 0.5, 1, False),
        ("x", np.append(SHUFFLED[1:], SHUFFLED[1]), 1, False),  # the last row repeats the first
        ("x", np.where(IS_ATTACK, 60, 1500), 1, True),
        ("x", SHUFFLED / 999 + IS_ATTACK, 1, True),
        ("syn_flag", IS_ATTACK * 1, 1, True),
        ("x", np.where(IS_ATTACK, "udp", "tcp"), 2, True),
        ("x", [f"p{n % 133}" for n in COUNT], 100, False),
        ("x", np.where(COUNT > 390, "GET", "0"), 2, False),
    ],
    ids=range(9),
)
def test_a_true_feature_stays(tmp_path, small_batches, name, values, features, separates):
    table = with_column(tmp_path, name, values)
    assert table.features.shape[1] == 2 + features
    assert table.separating == [name] * separates


def test_stray_text_in_a_known_format_is_no_feature(tmp_path):
    table = with_column(tmp_path, "day", np.where(COUNT < 150, "Monday", "Friday"), CIC)
    assert table.left_out["day"] == "text that is no part of the format"
    assert with_column(tmp_path, "day", "Monday", CIC, include=["day"]).features["day=monday"].all()


def test_all_wrong_columns_are_named_at_once(tmp_path, small_batches):
    model = train(read(tmp_path, ROWS.to_csv(index=False)), "cart")
    rows = ROWS.astype(object)
    rows.loc[3, "size"], rows.loc[380, "rate"] = "big", "fast"
    both = r"2 columns.*\n  row 5, column size: 'big'.*\n  row 382, column rate: 'fast'"
    with pytest.raises(UserError, match=both):
        read(tmp_path, rows.to_csv(index=False))
    with pytest.raises(UserError, match=both):
        list(predict_file(model, tmp_path / "rows.csv"))
    with pytest.raises(UserError, match=r"has no column (rate, size|size, rate)"):
        read(tmp_path, CIC.to_csv(index=False), features=model.features)
    with pytest.raises(UserError, match="has no column u, v"):
        read(tmp_path, CIC.to_csv(index=False), include=["u"], exclude=["v"])


@pytest.mark.parametrize(
    "benign", ["Normal Traffic", "BenignTraffic", "Non-DDoS", "no attack", "Legit"]
)
def test_benign_traffic_is_known_by_its_usual_names(tmp_path, benign):
    table = with_labels(tmp_path, [benign, "DrDoS_DNS", "Abnormal", "FTP-Patator"])
    assert table.labels.tolist() == [0, 1, 1, 1] * 100


@pytest.mark.parametrize("rows", [CIC, ROWS], ids=["CIC", "other"])
def test_an_unknown_label_is_asked_about_and_the_answer_is_followed(tmp_path, rows):
    labels = ["BENIGN", "Office", "Syn", "Zap"]
    with pytest.raises(UserError, match=r"attacks: office, zap\. .* give --benign benign$"):
        with_labels(tmp_path, labels, rows)
    assert with_labels(tmp_path, labels, rows, benign=["office"]).labels[:4].tolist() == [
        0,
        0,
        1,
        1,
    ]
    assert with_labels(tmp_path, labels, rows, benign=["benign"]).labels[:4].tolist() == [
        0,
        1,
        1,
        1,
    ]
    with pytest.raises(UserError, match="no value ofice; did you mean office"):
        with_labels(tmp_path, labels, rows, benign=["benign", "ofice"])
    for labels in (["Office", "Syn"], ["Office"], ["1", "2"], ["not normal", "Syn"]):
        with pytest.raises(UserError, match="say which is benign"):
            with_labels(tmp_path, labels, rows)


def test_numbers_and_pairs_of_labels_need_no_asking(tmp_path):
    assert with_labels(tmp_path, [0, 1, 2, 3]).labels[:4].tolist() == [0, 1, 1, 1]
    assert with_labels(tmp_path, [0, 1], benign=["1"]).labels[:2].tolist() == [1, 0]
    assert with_labels(tmp_path, ["normal", "zap"], ROWS).labels[:2].tolist() == [0, 1]


def test_kinds_may_be_just_attack_and_benign(tmp_path):
    for labels in (["attack", "benign"], ["benign", "attack"]):
        assert list(with_labels(tmp_path, labels).kinds[:2]) == labels


def test_each_garbling_of_the_dash_is_one_kind(tmp_path):
    labels = ["BENIGN", "Web Attack \u2013 XSS", "Web Attack \ufffd XSS", "Web Attack ~ XSS"]
    content = CIC.assign(Label=labels * 100).to_csv(index=False).encode().replace(b"~", b"\x96")
    assert set(read(tmp_path, content).kinds) == {"benign", "web attack - xss"}


def test_unlabelled_rows_are_skipped_and_counted_unless_they_are_benign(tmp_path, small_batches):
    labels = ["benign", "", "Unknown", "ddos", "?"]
    table = with_labels(tmp_path, labels)
    assert (table.labels.tolist(), table.unlabelled_rows) == ([0, 1] * 80, 240)
    np.testing.assert_array_equal(table.features["Flow IAT Mean"][1::2], ROWS["size"][3::5])
    with pytest.raises(UserError, match="give --benign empty"):
        with_labels(tmp_path, ["", "dos"]).check_both_classes()
    assert with_labels(tmp_path, ["", "dos"], benign=["empty"]).labels.tolist() == [0, 1] * 200
    assert with_labels(tmp_path, ["-", "dos"], benign=["-"]).labels.tolist() == [0, 1] * 200
    with pytest.raises(UserError, match="no row with a label"):
        with_labels(tmp_path, [""])


def test_the_command_tells_of_skipped_rows_and_of_a_separating_column(tmp_path, capsys):
    rows = ROWS.assign(ttl=np.where(IS_ATTACK, 255, 64), label=ROWS["label"].mask(COUNT < 3))
    rows.to_csv(tmp_path / "a.csv", index=False)
    main(["train", str(tmp_path / "a.csv"), "-o", str(tmp_path / "m.json"), "--json"])
    printed = capsys.readouterr()
    data = json.loads(printed.out)["data"]
    assert (data["unlabelled_rows"], data["separating_columns"]) == (3, ["ttl"])
    assert "Skipped 3 rows" in printed.err
    assert "told apart by ttl alone" in printed.err


@pytest.mark.skipif(not ORDINARY.exists(), reason="the sample files are absent")
def test_the_sample_files_give_their_right_tables():
    clean = read_table(ORDINARY / "cic-clean.csv")
    for quirk in ("normal-traffic", "repeated-header", "windows-dash"):
        table = read_table(ORDINARY / f"cic-{quirk}.csv")
        pd.testing.assert_frame_equal(table.features, clean.features)
        assert table.labels.tolist() == clean.labels.tolist()
    for name in (
        "shuffled-id.csv",
        "numeric-addresses.csv",
        "zero-filled-addresses.csv",
        "table.arff",
        "table.xlsx",
    ):
        table = read_table(ORDINARY / name)
        assert (list(table.features), table.labels.sum()) == (["rate", "bytes", "duration"], 200)
    assert read_table(ORDINARY / "no-header.csv", label="4").features.shape == (400, 3)
    assert "proto=p0" in read_table(ORDINARY / "many-protocols.csv").features
    zeek = read_table(ORDINARY / "conn.log.labeled")
    assert (len(zeek), zeek.unlabelled_rows) == (397, 3)
