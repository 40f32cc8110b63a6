"""Results in words and tables, for the terminal and the report alike."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sdn_guard.datasets.formats import OURS
from sdn_guard.output.text import counted

Facts = Mapping[str, Any]
_SHARES = {
    "accuracy": "Accuracy",
    "balanced_accuracy": "Balanced accuracy",
    "recall": "Recall",
    "precision": "Precision",
    "specificity": "Specificity",
    "f1": "F1",
    "false_positive_rate": "False positive rate",
    "far": "False alarm rate (1 - precision)",
}
_AMOUNTS = {
    "training_seconds": ("Training time, s", ",.2f"),
    "throughput": ("Predictions per second", ",.0f"),
    "feature_count": ("Features", ".1f"),
    "tree_size": ("Tree size, nodes", ",.1f"),
}
_SPLITS = {
    "stratified": "Stratified {count}-fold over rows",
    "random": "Random {count}-fold over rows",
    "monte-carlo": "Monte Carlo: {count} random 80:20 splits of rows",
    "grouped": "{count} folds, holding out whole {held_out}",
    "test": "Scored on the test file",
    "model": "The saved model on every row. If it was trained on them, this flatters it",
}


def about_data(data: Facts) -> list[str]:
    by_reason = defaultdict(list)
    for column, reason in data["left_out"].items():
        by_reason[reason].append(column)
    lines = [
        f"Read {data['rows']:,} rows ({data['format']}), {data['attack_rows']:,} of them attacks, "
        f"with {counted(len(data['features']), 'feature')}."
    ]
    if by_reason:
        listed = "; ".join(f"{', '.join(names)} ({reason})" for reason, names in by_reason.items())
        lines.append(f"Not features: {listed}.")
    if missing := data["missing_cells"]:
        lines.append(
            f"Missing, in rows that are kept: {counted(missing, 'empty or infinite cell')}."
        )
    if unclear := data["rows_not_learnt_from"]:
        lines.append(
            f"Not learnt from: {counted(unclear, 'row')} of replies, attacks' edges and repeats."
        )
    if data["format"] == OURS.name:
        lines.append(
            "On lab data our detectors default to the controller's limits, such as 6 leaves."
        )
    return lines


def about_split(result: Facts) -> list[str]:
    sentence = _SPLITS[result["split"]].format(count=len(result["folds"]), **result)
    lines = [sentence.replace("whole identical rows", "identical rows together") + "."]
    if twins := result["twin_share"]:
        warning = " The scores are partly memory: try --split grouped."
        is_leaky = twins > 0.01 and result["split"] not in ("grouped", "test")
        lines.append(f"{twins:.2%} of test rows have a twin in training.{warning * is_leaky}")
    return lines


def comparison(results: Sequence[Facts]) -> list[list[str]]:
    """A column for each detector. ± is the standard deviation over the folds."""

    def cell(result: Facts, name: str, style: str, scale: float = 1) -> str:
        if result[name] is None:
            return "-"
        has_spread = len(result["folds"]) > 1 and result["spread"][name]
        deviation = f" ± {result['spread'][name]['std'] * scale:{style}}" if has_spread else ""
        return f"{result[name] * scale:{style}}{deviation}"

    def variance(result: Facts, name: str) -> str:
        has_spread = len(result["folds"]) > 1 and result["spread"][name]
        return f"{result['spread'][name]['variance']:,.2f}" if has_spread else "-"

    def percent(share: float | None) -> str:
        return "-" if share is None else f"{share * 100:.2f}"

    rows = [["", *(result["detector"] for result in results)]]
    rows += [[f"{t}, %", *(cell(r, n, ".3f", 100) for r in results)] for n, t in _SHARES.items()]
    rows += [[t, *(cell(r, n, style) for r in results)] for n, (t, style) in _AMOUNTS.items()]
    for name, title in (("feature_count", "feature count"), ("tree_size", "tree size")):
        rows.append([f"Variance of {title}", *(variance(result, name) for result in results)])
    rows.append(["Kind named rightly, %", *(percent(r["kind_accuracy"]) for r in results)])
    for key, title in (("recall_by_category", "all "), ("recall_by_kind", "")):
        for name in results[0][key] if len(results[0][key]) > 1 else ():
            rows.append([f"Recall on {title}{name}, %", *(percent(r[key][name]) for r in results)])
    return [row for row in rows if set(row[1:]) != {"-"}]


def as_text(data: Facts, results: Sequence[Facts]) -> str:
    rows = comparison(results)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = ["   ".join(map(str.ljust, row, widths, strict=False)).rstrip() for row in rows]
    return "\n".join([*about_data(data), *about_split(results[0]), "", *table])
