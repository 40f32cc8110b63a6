import bz2
import gzip
import random
import zipfile
from compression import zstd

import numpy as np
import pandas as pd
import pytest

from benchmarks import public_data
from sdn_guard.datasets.reader import read_table
from sdn_guard.errors import UserError
from tests.tables import ahuja_like, read

ROWS = ahuja_like()
CLEAN = ROWS.to_csv(index=False)
HEADER, BODY = CLEAN.split("\n", 1)


def with_cell(line, column, text):
    lines = [each.split(",") for each in CLEAN.splitlines()]
    lines[line - 1][list(ROWS).index(column)] = text
    return "\n".join(map(",".join, lines))


SAVED_OTHERWISE = {
    "padded header": HEADER.replace(",", " , ") + "\n" + BODY,
    "padded cells": CLEAN.replace(",", ", "),
    "upper case": CLEAN.upper(),
    "lower case": CLEAN.lower(),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": ROWS.to_csv(index=False, sep=";", decimal=","),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows lines": CLEAN.replace("\n", "\r\n"),
    "blank rows": "\n\n" + CLEAN.replace("\n", "\n\n", 9) + "  \n" + "," * 22 + "\n,,\n",
    "title": "Flows, as exported\n\n" + CLEAN,
    "padded title": "Flows" + "," * 22 + "\n" + CLEAN,
    "quoted": ROWS.to_csv(index=False, quoting=1),
    "scientific": ROWS.astype({"tx_bytes": float, "label": float}).to_csv(
        index=False, float_format="%.9E"
    ),
    "joined files": ROWS[:99].to_csv(index=False)
    + "\ufeff"
    + ROWS[99:].to_csv(index=False).upper(),
    "total": CLEAN + "Total" + ",240" * 22,
    "old mac lines": CLEAN.replace("\n", "\r"),
    "index column": ROWS.to_csv(),
    "trailing separator": CLEAN.replace("\n", ",\n"),
}


def assert_as_clean(table, tmp_path):
    clean = read(tmp_path, CLEAN, "clean.csv")
    pd.testing.assert_frame_equal(table.features, clean.features)
    assert table.labels.tolist() == ROWS["label"].tolist()
    assert (list(table.kinds), list(table.groups)) == (list(clean.kinds), list(clean.groups))


@pytest.mark.parametrize("how", SAVED_OTHERWISE)
def test_a_file_as_people_save_it_reads_as_the_clean_one(tmp_path, how):
    assert_as_clean(read(tmp_path, SAVED_OTHERWISE[how]), tmp_path)


def test_compressed_parquet_and_divided_files_read_alike(tmp_path):
    assert_as_clean(read(tmp_path, gzip.compress(CLEAN.encode()), "a.csv.gz"), tmp_path)
    assert_as_clean(read(tmp_path, bz2.compress(CLEAN.encode()), "a.CSV.BZ2"), tmp_path)
    assert_as_clean(read(tmp_path, zstd.compress(CLEAN.encode()), "a.csv.zst"), tmp_path)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("inner.csv", CLEAN)
    assert_as_clean(read_table(tmp_path / "a.zip"), tmp_path)
    ROWS[:100].to_parquet(tmp_path / "first.parquet")
    ROWS[100:].iloc[:, ::-1].to_csv(tmp_path / "rest.csv", index=False)
    assert_as_clean(read_table([tmp_path / "first.parquet", tmp_path / "rest.csv"]), tmp_path)


def test_identifiers_are_left_out_unless_asked_for_and_runs_are_found(tmp_path):
    table = read(tmp_path, CLEAN)
    assert list(table.left_out) == ["dt", "switch", "src", "dst", "port_no", "label"]
    assert table.features["Protocol"].unique().tolist() == [6, 17, 1]
    assert (table.held_together, len(set(table.groups))) == ("runs", 6)
    asked = read(tmp_path, CLEAN, include=["DT", "src"], exclude=["pktrate"]).features
    assert {"dt", "src=10.0.0.1"} <= set(asked)
    assert "pktrate" not in asked
    assert read(tmp_path, ahuja_like(runs=2).to_csv(index=False)).held_together == "flows"


@pytest.mark.parametrize("text", ["", "NaN", "Infinity", "-inf", "N/A", "#DIV/0!", "1e300"])
def test_an_empty_or_infinite_cell_is_missing_and_its_row_is_kept(tmp_path, text):
    table = read(tmp_path, with_cell(4, "pktrate", text))
    assert len(table) == len(ROWS)
    assert np.flatnonzero(table.features["pktrate"].isna()).tolist() == [2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (HEADER, "has no rows"),
        (HEADER + "\n\n", "has no rows"),
        (BODY, "has no header"),
        ("just words\n", "not a table"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (with_cell(7, "pktrate", "fast"), "row 7, column pktrate: 'fast' is not a number"),
        ("Title\n \n" + with_cell(7, "dur", "x").replace("\n", "\n \n\n", 1), "row 11, column dur"),
        (with_cell(9, "label", "l"), "row 9, column label: 'l' is not a number"),
        (with_cell(300, "dur", "1,2"), "row 300: 24 cells"),
        (CLEAN[:-9], "row 481"),
        (CLEAN.replace(",label", ",verdict"), "no column called label: name one with --label"),
        (CLEAN.replace("dur,", "PktRate,", 1), "two columns called"),
        ("a;b;label\n1,5;2;0\n1.234;3;1\n", "row 3, column a: '1.234' is not a number"),
        ('a,b,label\n"1,234",2,0\n"2,345",3,1\n', "row 2, column a: '1,234' is not a number"),
        ('a,b,label\n1,2,normal\n3,4,"dos\n5,6,dos\n', "row 3, column label: a quotation"),
        ("a,b,label\n1 ms,2,0\n3 ms,4,1\n", "row 2, column a: '1 ms' is not a number"),
        ("a,b,label\n1,2,red\n3,4,blue\n", "say which is benign with --benign"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) and "\n" not in value else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=f"rows.csv.*{cause}"):
        read(tmp_path, content)


def test_rows_keep_their_cells_and_numbers_wherever_a_batch_ends(tmp_path, monkeypatch):
    rows = ROWS[:40].assign(note='one,\n"two"\n,three')
    for size in (50, 333, 1000):
        monkeypatch.setattr("sdn_guard.datasets.sheet._BATCH_BYTES", size)
        table = read(tmp_path, rows.to_csv(index=False))
        assert table.features["tx_bytes"].tolist() == rows["tx_bytes"].tolist()
        with pytest.raises(UserError, match="row 32: 24 cells"):
            read(tmp_path, with_cell(30, "dur", "1,2").replace("\n", "\n \n", 2))
    with pytest.raises(UserError, match="row 2, column note: a quotation mark is not closed"):
        read(tmp_path, 'a,label,note\n1,0,"x\n2,1,y\n')


def test_files_that_do_not_belong_together_are_refused_in_either_order(tmp_path):
    ROWS.to_csv(tmp_path / "whole.csv", index=False)
    ROWS.drop(columns="pktrate").to_csv(tmp_path / "short.csv", index=False)
    for names in (("whole.csv", "short.csv"), ("short.csv", "whole.csv")):
        with pytest.raises(UserError, match=r"short\.csv has no column pktrate"):
            read_table([tmp_path / name for name in names])


def test_any_table_reads_with_a_label_and_its_leaks_are_left_out(tmp_path):
    draw = np.random.default_rng(0)
    verdicts = draw.choice(["ok", "flood", "sweep"], 200)
    rows = pd.DataFrame(
        {
            "n": range(200),
            "peer": [f"10.0.0.{n % 9}" for n in range(200)],
            "size": draw.random(200),
            "colour": draw.choice(["Red", "blue"], 200),
            "family": np.char.add(verdicts, "!"),
            "flag": (verdicts != "ok") * draw.integers(1, 6, 200),
            "frame.time_epoch": draw.random(200),
            "Verdict": verdicts,
        }
    )
    table = read(tmp_path, rows.to_csv(index=False), label="verdict", benign=["OK"])
    assert list(table.features) == ["size", "colour=blue", "colour=red", "flag"]
    assert (table.left_out["family"], table.separating) == ("tells the label", ["flag"])
    assert list(table.kinds) == ["benign" if each == "ok" else each for each in verdicts]
    assert (table.left_out["n"], table.left_out["peer"]) == ("row number", "address")


def test_random_damage_is_refused_or_keeps_every_row(tmp_path):
    draw, short = random.Random(0), "\n".join(CLEAN.splitlines()[:30])
    for _ in range(150):
        at = draw.randrange(len(short))
        damaged = short[:at] + draw.choice(',;"\n\0 xé-.') + short[at + 1 :]
        try:
            table = read(tmp_path, damaged)
        except UserError:
            continue
        assert len(table) + table.unlabelled_rows == 29, damaged[max(at - 30, 0) : at + 30]


@pytest.mark.skipif(not public_data.FOLDER.exists(), reason="the public data is absent")
@pytest.mark.parametrize(
    ("pattern", "name", "rows", "attacks"),
    [
        (public_data.AHUJA, "Ahuja", 104_345, 40_784),
        (public_data.CIC, "CICFlowMeter", 104_528, 69_953),
        ("cicddos2019/*.csv", "CICFlowMeter", 8000, 7500),
        ("insdn/*", "CICFlowMeter", 1457, 1457),
        ("nsl_kdd/*", "KDD", 148_517, 71_463),
        ("kdd99/*", "KDD", 494_021, 396_743),
        ("ryu_flowstats/*", "Ryu flow statistics", 38_902, 13_737),
    ],
)
def test_the_public_tables_read_as_they_are(pattern, name, rows, attacks):
    table = read_table(public_data.files(pattern))
    assert (table.format.name, len(table), table.labels.sum()) == (name, rows, attacks)
