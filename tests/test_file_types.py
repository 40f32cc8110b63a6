"""ARFF, workbooks, Zeek's logs and files with no header give the table that CSV does."""

import gzip
import json
import random

import numpy as np
import openpyxl
import pandas as pd
import pytest

from sdn_guard.datasets.reader import read_table
from sdn_guard.errors import UserError
from sdn_guard.evaluation.prediction import predict_file
from sdn_guard.evaluation.training import train
from tests.tables import overlapping, read

ROWS = overlapping(60).assign(note=["it's, so", "plain", "50%"] * 20)
ROWS = ROWS[["rate", "size", "note", "label"]]
ROWS.loc[5, "size"] = np.nan
ARFF_HEADER = """% Flows
@RELATION 'some flows'

@attribute\trate\tREAL
@Attribute 'size' integer
% A comment
@attribute "note" string
@attribute label{'normal', 'attack'}
@DATA
"""
ZEEK_FIELDS = ["ts", "uid", "id.orig_h", "id.orig_p", "id.resp_h", "id.resp_p", "proto", "service"]
ZEEK_FIELDS += ["orig_bytes", "local_orig", "tunnel_parents", "label", "detailed-label"]


def arff(quote="'", separator=","):
    lines = []
    for rate, size, note, label in ROWS.itertuples(index=False):
        note = note if note == "plain" else quote + note.replace("'", "\\'") + quote
        lines.append(separator.join([str(rate), str(size).replace("nan", "?"), note, label]))
    lines[10:10] = ["% it's a comment, in the data", ""]
    return ARFF_HEADER + "\n".join(lines) + "\n%\n"


def zeek_records():
    for n, row in enumerate(ROWS.itertuples()):
        is_attack, size = row.label == "attack", None if n == 5 else int(row.size)
        cells = [1.7e9 + n, f"C{n}", f"192.0.2.{n % 7}", 40000 + n, "192.0.2.99", 80, "tcp"]
        cells += ["http" if n % 3 else None, size, n % 5 == 0, [], row.label, "DDoS" * is_attack]
        yield dict(zip(ZEEK_FIELDS, cells, strict=True))


def zeek(records, before_labels="\t"):
    def line(cells):
        return before_labels.join(["\t".join(cells[:-2]), *cells[-2:]])

    def spelt(cell):
        if isinstance(cell, bool):
            return "FT"[cell]
        return "(empty)" if cell == [] else "-" if cell in (None, "") else str(cell)

    top = ["#separator \\x09", "#unset_field\t-", f"#fields\t{line(ZEEK_FIELDS)}", "#types\ttime"]
    rows = [line([*map(spelt, record.values())]) for record in records]
    return "\n".join([*top, *rows, "#close\t2024-01-01-00-00-00\n"])


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.active["A1"] = "Only a note"
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        sheet.sheet_state = "hidden" if name == "hidden" else "visible"
    book.save(path)
    return path


CELLS = [list(ROWS), *ROWS.astype(object).where(ROWS.notna(), None).to_numpy().tolist()]


def assert_as_csv(table, tmp_path):
    plain = read(tmp_path, ROWS.to_csv(index=False))
    assert "note=it's, so" in plain.features
    pd.testing.assert_frame_equal(table.features, plain.features)
    assert table.labels.tolist() == (ROWS["label"] == "attack").tolist()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.arff", arff()),
        ("a.arff", arff(quote='"', separator=" ,")),
        ("a.txt", arff().replace("\n", "\r\n")),
        ("a.arff.gz", gzip.compress(arff().encode())),
    ],
    ids=["plain", "double quotes", "by content", "compressed"],
)
def test_arff_reads_as_csv(tmp_path, name, content):
    assert_as_csv(read(tmp_path, content, name), tmp_path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (arff() + "1,x,plain,normal\n", "row 73, column size: 'x' is not a number"),
        (arff() + "1,2,plain,normal,5\n", "row 73: 5 cells"),
        (arff() + "{0 1, 3 attack}\n", "is sparse ARFF"),
        (arff().replace("@DATA", "@DATE"), "row 9: expected @attribute"),
        (arff().replace("string", "relational"), "row 7: a relational attribute"),
        (ARFF_HEADER.replace("@DATA", ""), "has no line @data"),
        (ARFF_HEADER, "has no rows"),
    ],
    ids=range(7),
)
def test_bad_arff_is_named_with_its_cause(tmp_path, content, cause):
    with pytest.raises(UserError, match=cause):
        read(tmp_path, content, "a.arff")


def test_a_workbook_reads_as_csv_wherever_its_table_lies(tmp_path):
    moved = [[], [None, "Flows"], [], *([None, *row] for row in CELLS)]
    assert_as_csv(read_table(workbook(tmp_path / "a.xlsx", hidden=CELLS, flows=moved)), tmp_path)
    moved[8][1] = "fast"
    with pytest.raises(UserError, match="row 9, column rate: 'fast' is not a number"):
        read_table(workbook(tmp_path / "a.xlsx", flows=moved))


def test_a_bad_workbook_is_named_with_its_cause(tmp_path, monkeypatch):
    with pytest.raises(UserError, match="tables on the sheets monday, tuesday"):
        read_table(workbook(tmp_path / "a.xlsx", monday=CELLS, tuesday=CELLS))
    with pytest.raises(UserError, match="is not a table"):
        read_table(workbook(tmp_path / "a.xlsx"))
    with pytest.raises(UserError, match=r"cannot read .* as a workbook"):
        read(tmp_path, (tmp_path / "a.xlsx").read_bytes()[:-99], "cut.xlsx")
    monkeypatch.setattr("sdn_guard.datasets.workbook.MAX_UNPACKED_BYTES", 1000)
    with pytest.raises(UserError, match="unpacks to over"):
        read_table(tmp_path / "a.xlsx")


RECORDS = list(zeek_records())
ZEEK_LOGS = {
    "plain": zeek(RECORDS),
    "joined": zeek(RECORDS[:20]) + zeek(RECORDS[20:]),
    "IoT-23": zeek(RECORDS, before_labels="   "),
    "JSON": "\n".join(
        json.dumps({key: value for key, value in record.items() if value is not None})
        for record in RECORDS
    ),
}


@pytest.mark.parametrize("how", ZEEK_LOGS)
def test_a_zeek_log_is_read_with_its_hosts_held_out(tmp_path, how):
    table = read(tmp_path, ZEEK_LOGS[how], "conn.log")
    features = table.features
    assert set(features) == {
        "proto=tcp",
        "service=http",
        "orig_bytes",
        *(f"local_orig={x}" for x in "tf"),
    }
    np.testing.assert_array_equal(features["orig_bytes"], ROWS["size"])
    assert features["service=http"].tolist() == [n % 3 > 0 for n in range(60)]
    assert table.labels.tolist() == (ROWS["label"] == "attack").tolist()
    assert (table.held_together, len(set(table.groups))) == ("flows", 7)


@pytest.mark.parametrize(
    "options", [{}, {"sep": ";", "decimal": ","}], ids=["commas", "semicolons"]
)
def test_with_no_header_columns_go_by_their_places(tmp_path, options):
    content = ROWS.to_csv(index=False, header=False, **options)
    table = read(tmp_path, content, label="4")
    np.testing.assert_allclose(table.features["column 1"], ROWS["rate"], rtol=1e-6)
    with pytest.raises(UserError, match="such as --label 4"):
        read(tmp_path, content)
    with pytest.raises(UserError, match="no column 5: it has no header, and 4 columns"):
        read(tmp_path, content, label="5")


def test_with_no_header_decimal_commas_and_trailing_separators_make_no_columns(tmp_path):
    table = read(tmp_path, "1,5;2,5;3,5;0\n4,5;5,5;6,5;1\n", label="4")
    assert table.features.to_numpy().tolist() == [[1.5, 2.5, 3.5], [4.5, 5.5, 6.5]]
    assert list(read(tmp_path, "7,5,0,\n4,2,1,\n", label="3").features) == ["column 1", "column 2"]


def test_the_numbers_that_pandas_gives_to_columns_are_a_header(tmp_path):
    content = ROWS.set_axis(range(4), axis=1).to_csv(index=False)
    assert len(read(tmp_path, content, label="3")) == len(ROWS)


def test_a_model_is_not_given_columns_that_have_moved(tmp_path):
    def predicted(trained_on, label, columns):
        content = ROWS[trained_on].to_csv(index=False, header=False)
        model = train(read(tmp_path, content, label=label, exclude=["3"] * (label == "1")), "cart")
        ROWS[columns].to_csv(tmp_path / "new.csv", index=False, header=False)
        return sum(map(len, predict_file(model, tmp_path / "new.csv")))

    assert predicted(["rate", "size", "label"], "3", ["rate", "size"]) == len(ROWS)
    assert predicted(["label", "rate", "size"], "1", ["label", "rate", "size"]) == len(ROWS)
    with pytest.raises(UserError, match="no column column 2 of 3"):
        predicted(["label", "rate", "size"], "1", ["rate", "size"])


@pytest.mark.parametrize("content", [arff(), *ZEEK_LOGS.values()], ids=["ARFF", *ZEEK_LOGS])
def test_random_damage_is_refused_or_costs_at_most_its_row(tmp_path, content):
    draw = random.Random(0)
    for _ in range(40):
        at = draw.randrange(len(content))
        damaged = content[:at] + draw.choice(",\t'\"\n\0 x\\%#{") + content[at + 1 :]
        try:
            table = read(tmp_path, damaged, "log")
        except UserError:
            continue
        # A line that now begins with % or # is a comment.
        assert len(table) + table.unlabelled_rows >= len(ROWS) - 1, damaged[at - 30 : at + 30]
