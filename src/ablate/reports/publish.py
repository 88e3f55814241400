"""Prints a sweep's tables and writes its reports."""

import shlex
from collections.abc import Sequence
from pathlib import Path

from ablate.console import console, printable, say
from ablate.files import write_bytes, write_text
from ablate.reports.finding import finding
from ablate.reports.html import page
from ablate.reports.render import latex, markdown, print_table
from ablate.reports.results import Results
from ablate.reports.spreadsheets import run_lines, summary_lines, write_csv
from ablate.reports.summarise import summarise
from ablate.reports.sweep_tables import sweep_tables
from ablate.reports.table import Table
from ablate.store.sweep import Manifest


def publish(manifest: Manifest, folder: Path) -> Results:
    results = summarise(manifest)
    tables, sentences = sweep_tables(results), finding(results)
    write_csv(folder / "runs.csv", run_lines(results))
    write_csv(folder / "summary.csv", summary_lines(results))
    write_tables([*tables.headline, *tables.further], folder)
    for table in tables.headline + [each for each in tables.further if each.title == "Failures"]:
        print_table(table)
    say("")
    console().print(printable(" ".join(sentences)), style="bold")

    # Only now, so that the table need not wait for matplotlib.
    from ablate.reports.figures import draw_figures

    pictures = draw_figures(results)
    for picture in pictures:
        write_bytes(folder / "figures" / f"{picture.name}.pdf", picture.pdf)
    title = f"Ablation of {' and '.join(manifest.keys)}" if manifest.keys else "One configuration"
    content = page(
        manifest.experiment.title if manifest.experiment else title,
        command_line(manifest.command),
        tables.headline,
        sentences,
        pictures,
        tables.further,
    )
    write_text(folder / "report.html", content)
    say(f"Report: {folder / 'report.html'}")
    return results


def write_tables(tables: Sequence[Table], folder: Path) -> None:
    write_text(folder / "table.md", "\n".join(map(markdown, tables)))
    write_text(
        folder / "table.tex", "% Needs \\usepackage{booktabs}\n" + "\n".join(map(latex, tables))
    )


def command_line(arguments: list[str]) -> str:
    return f"python -m ablate {shlex.join(arguments)}"
