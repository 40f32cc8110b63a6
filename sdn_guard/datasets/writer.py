"""Write a dataset run by run, so that the file is whole whenever the work is cut short."""

import json
import shutil
from collections import Counter as Tally
from collections.abc import Iterable
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
from pyarrow import csv as arrow_csv
from pyarrow import parquet

from sdn_guard.errors import UserError
from sdn_guard.output.files import check_writable, drafting, writing

CARD_FORMAT, CARD_VERSION = "sdn_guard dataset", 1
LARGE_ROWS, GROWTH = 250_000, 0.2


def card_path(dataset: Path) -> Path:
    return dataset.with_name(f"{dataset.name}.card.json")


def check_dataset_path(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".csv", ".parquet"):
        raise UserError(f"{path} must end in .csv or .parquet")
    check_writable(path, card_path(path), overwrite=overwrite)


def write_parts(path: Path, parts: Iterable[pd.DataFrame]) -> tuple[list[str], Tally[str]]:
    """For more rows than fit in memory. Gives the columns, and the rows by kind."""
    kinds: Tally[str] = Tally()
    with drafting(path) as draft, ExitStack() as files:
        writer = None
        for part in parts:
            kinds.update(part["attack_kind"].value_counts().to_dict())
            rows = pa.Table.from_pandas(part, preserve_index=False)
            if writer is None:
                is_parquet, schema = path.suffix.lower() == ".parquet", rows.schema
                maker = parquet.ParquetWriter if is_parquet else arrow_csv.CSVWriter
                writer = files.enter_context(maker(str(draft), schema))
            writer.write_table(rows.cast(schema))
        if not kinds:
            raise UserError(f"there are no rows to write to {path}")
    return schema.names, kinds


class DatasetWriter:
    """Use it in a `with`. Each file is swapped in whole, which means copying it."""

    def __init__(self, path: Path, overwrite: bool = False) -> None:
        check_dataset_path(path, overwrite)
        self._path, self._written = path, 0
        self._waiting: list[pd.DataFrame] = []
        self._card: dict[str, Any] = {}

    def __enter__(self) -> DatasetWriter:
        return self

    def __exit__(self, *_: object) -> None:
        if self._waiting:
            self._write()

    def append(self, rows: pd.DataFrame, card: dict[str, Any]) -> None:
        """Add rows and replace the card."""
        self._waiting.append(rows)
        self._card = card
        # Copying a large file for each run would take time that grows with its square.
        if self._written < LARGE_ROWS or sum(map(len, self._waiting)) >= GROWTH * self._written:
            self._write()

    def _write(self) -> None:
        rows = pd.concat(self._waiting)
        with drafting(self._path) as draft:
            if self._path.suffix.lower() == ".parquet":
                _extend_parquet(self._path if self._written else None, rows, draft)
            elif self._written:
                shutil.copyfile(self._path, draft)
                rows.to_csv(draft, index=False, header=False, mode="a")
            else:
                rows.to_csv(draft, index=False)
        self._waiting, self._written = [], self._written + len(rows)
        write_card(self._path, self._card)


def _extend_parquet(earlier: Path | None, rows: pd.DataFrame, draft: Path) -> None:
    """The earlier file passes through in parts, so it need not fit in memory."""
    added = pa.Table.from_pandas(rows, preserve_index=False).replace_schema_metadata()
    if earlier is None:
        parquet.write_table(added, draft)
        return
    with parquet.ParquetFile(earlier) as old:
        # A column of whole numbers may meet its first fraction, and an empty one its first value.
        schema = pa.unify_schemas([old.schema_arrow, added.schema], promote_options="permissive")
        with parquet.ParquetWriter(draft, schema) as writer:
            for part in chain(old.iter_batches(), added.to_batches()):
                writer.write_table(pa.Table.from_batches([part]).cast(schema))


def write_card(dataset: Path, card: dict[str, Any]) -> None:
    with writing(card_path(dataset)) as file:
        print(
            json.dumps({"format": CARD_FORMAT, "version": CARD_VERSION, **card}, indent=1),
            file=file,
        )
