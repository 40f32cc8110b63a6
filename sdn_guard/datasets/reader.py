"""Read labelled files into one Table."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api.types import union_categoricals

from sdn_guard.datasets import clarity, formats
from sdn_guard.datasets.labels import attacks_and_kinds, read_labels
from sdn_guard.datasets.layout import MAX_VALUES, Columns, Layout
from sdn_guard.datasets.table import FLOWS, RUNS, Numbers, Table
from sdn_guard.errors import UserError

PAUSE_BETWEEN_RUNS = 60.0
_ROWS_TO_TELL_A_COPY, _MOST_CODES = 50, 20
Paths = str | PathLike[str] | Iterable[str | PathLike[str]]


def read_table(
    paths: Paths,
    *,
    label: str | None = None,
    benign: Collection[str] = (),
    group: str | None = None,
    include: Collection[str] = (),
    exclude: Collection[str] = (),
    features: Sequence[str] | None = None,
) -> Table:
    """Read CSV or Parquet files of one format.

    `label` names the label's column, `benign` its harmless values, and `group` a column whose
    values are held out whole. `include` brings back columns that are left out by default.
    With `features`, such as a model's, just those are read.
    """
    layouts = [Layout(Path(p)) for p in ([paths] if isinstance(paths, str | PathLike) else paths)]
    first, known = layouts[0], layouts[0].format
    label_columns = [layout.position(layout.label(label)) for layout in layouts]
    label = first.label(label)
    unwanted = {**dict.fromkeys(exclude, "as asked"), **({group: "group"} if group else {})}
    if features is None:
        columns = first.columns(include, {**unwanted, label: "label"})
    else:
        sources = map(first.source_of, features)
        columns = Columns({name: value is not None for name, value in sources}, {})
    for other in layouts[1:]:
        _check_alike(first, other, columns if features is None else None, include)

    def everywhere(*names: str | None) -> bool:
        return all(name and layout.has(name) for layout in layouts for name in names)

    run = group or next((name for name in known.run if everywhere(name)), None)
    flow = next((names for names in known.flows if everywhere(*names)), ())
    is_recording = known is formats.OURS and everywhere(*clarity.NUMBERS, *clarity.KEYS)
    optional = [name for name in (known.kind, known.service) if name and everywhere(name)]
    cells = _Cells(
        dict(zip(layouts, label_columns, strict=True)),
        floats=[name for name, is_text in columns.is_text.items() if not is_text],
        exact=[*[known.clock or ""] * everywhere(known.clock), *clarity.NUMBERS * is_recording],
        texts=[
            *(name for name, is_text in columns.is_text.items() if is_text),
            *(*optional, *flow, *[run] * bool(run), *clarity.KEYS * is_recording),
        ],
    )
    labels, kinds = attacks_and_kinds(
        cells.labels,
        cells.texts.get(known.kind or ""),
        benign,
        f"{first.path}, column {label},",
        may_lack_benign=bool(features and benign) or (known is not formats.OTHER and not benign),
    )
    if features is None:
        trusted = {*known.numbers, *(first.names[first.position(name)] for name in include)}
        _leave_out_copies(columns, cells, labels, trusted)
        features = _feature_names(columns, cells)
    if not features:
        raise UserError(f"{first.path} has no column that could be a feature")

    groupings: dict[str, Numbers] = {}
    if run:
        groupings[f"values of {group}" if group else RUNS] = _numbered([cells.texts[run]])
    elif known.clock in cells.exact:
        groupings[RUNS] = _runs(cells.exact[known.clock or ""])
    if flow:
        groupings[FLOWS] = _numbered([cells.texts[name] for name in flow])
    is_clear = np.ones(len(labels), np.bool_)
    if is_recording:
        is_clear = clarity.clear_rows(pd.DataFrame({**cells.texts, **cells.exact, "label": labels}))
    return Table(
        paths=[layout.path for layout in layouts],
        format=known,
        features=first.frame(features, len(labels), cells.floats.pop, cells.texts.__getitem__),
        labels=labels,
        kinds=kinds,
        services=cells.texts.get(known.service or ""),
        left_out=columns.left_out,
        groupings=groupings,
        is_clear=is_clear,
    )


class _Cells:
    """The wanted columns of all the files, joined."""

    def __init__(
        self,
        label_columns: Mapping[Layout, int],
        floats: list[str],
        exact: list[str],
        texts: list[Any],
    ) -> None:
        labels = []
        parts: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for layout, label_at in label_columns.items():
            for batch in layout.sheet.batches():
                layout.check_meanings(batch)
                for name in floats:
                    parts["floats", name].append(layout.numbers(batch, name))
                for name in exact:
                    parts["exact", name].append(batch.numbers(layout.position(name)))
                for name in set(texts):
                    parts["texts", name].append(batch.texts(layout.position(name)))
                labels.append(read_labels(batch, label_at))
        pa.default_memory_pool().release_unused()
        self.labels = union_categoricals(labels)
        self.floats = {name: np.concatenate(parts.pop(("floats", name))) for name in floats}
        self.exact = {name: np.concatenate(parts["exact", name]) for name in exact}
        self.texts = {name: union_categoricals(parts["texts", name]) for name in set(texts)}


def _check_alike(
    first: Layout, other: Layout, columns: Columns | None, include: Collection[str]
) -> None:
    if other.format is not first.format:
        raise UserError(
            f"{other.path} ({other.format.name}) and {first.path} ({first.format.name}) "
            "are not of one format"
        )
    if columns:  # the result must not depend on which file comes first
        given = {name: "" for name in columns.left_out if other.has(name)}
        for name in other.columns(include, given).is_text:
            first.position(name)


def _feature_names(columns: Columns, cells: _Cells) -> list[str]:
    names = []
    for name, is_text in columns.is_text.items():
        if is_text:
            commonest = pd.Series(cells.texts[name]).value_counts().index[:MAX_VALUES]
            names += [f"{name}={value}" for value in sorted(commonest)]
        else:
            names.append(name)
    return names


def _leave_out_copies(
    columns: Columns, cells: _Cells, labels: NDArray[np.int8], trusted: Collection[str]
) -> None:
    """The label again, as a number or under other names."""
    if len(labels) < _ROWS_TO_TELL_A_COPY or labels.min() == labels.max():
        return
    for name, is_text in list(columns.is_text.items()):
        if name in trusted or (
            not is_text and len(pd.unique(cells.floats[name][:1000])) > _MOST_CODES
        ):
            continue
        values = _numbered([cells.texts[name] if is_text else cells.floats[name]])
        count = values.max() + 1
        # As a number, it has a value for each label, or one for all benign rows and few others.
        is_code = count <= _MOST_CODES and len(np.unique(values[labels == 0])) == 1
        is_few = count <= len(labels) / 10 if is_text else is_code
        if is_few and _numbered([values, labels]).max() + 1 == count:
            del columns.is_text[name]
            columns.left_out[name] = formats.LABEL


def _numbered(columns: Sequence[Any]) -> Numbers:
    numbers = np.zeros(len(columns[0]), np.intp)
    for column in columns:
        codes = pd.factorize(column, use_na_sentinel=False)[0]
        numbers = pd.factorize(numbers * len(numbers) + codes)[0]
    return numbers


def _runs(times: NDArray[np.float64]) -> Numbers:
    moments = np.unique(times)
    return np.searchsorted(moments[1:][np.diff(moments) > PAUSE_BETWEEN_RUNS], times, "right")
