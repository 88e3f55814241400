"""runs.csv and summary.csv."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any

from ablate.files import write_text
from ablate.reports.results import Results


def run_lines(results: Results) -> list[dict[str, Any]]:
    scores = ["train_acc", "val_acc", "test_acc", *results.other_metrics]
    figures = ["params", "epochs", *scores, "sec_per_epoch", "total_sec", "score_sec"]
    return [
        {
            **row.variant.labels,
            "seed": seed.seed,
            **({} if seed.fold is None else {"fold": seed.fold}),
            "run_id": seed.stored.id,
            "status": seed.outcome.status,
            **{name: seed.outcome.result.get(name) for name in figures},
            "message": seed.outcome.message,
            **row.variant.labels,  # a swept `epochs` names its row, finished or not
        }
        for row in results.rows
        for seed in row.seeds
    ]


def summary_lines(results: Results) -> list[dict[str, Any]]:
    return [{**row.variant.labels, **row.summary, **row.variant.labels} for row in results.rows]


def write_csv(path: Path, lines: list[dict[str, Any]]) -> None:
    names = list(dict.fromkeys(name for line in lines for name in line))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_field, names))
    writer.writerows([_field(line.get(name)) for name in names] for line in lines)
    write_text(path, text.getvalue())


def _field(value: Any) -> Any:
    if isinstance(value, float) and math.isnan(value):
        return None
    # A spreadsheet would run such text as a formula.
    if isinstance(value, str) and re.match(r"[=@\t\r]|[+-](?![\d.]+(e[+-]?\d+)?$)", value):
        return f"'{value}"
    return value
