"""Experiments that look at networks without training them."""

from pathlib import Path

from ablate.analysis.tables import layer_table, variant_table
from ablate.console import say
from ablate.files import write_text
from ablate.reports.html import page
from ablate.reports.notes import not_comparable
from ablate.reports.publish import command_line, write_tables
from ablate.reports.render import print_table
from ablate.reports.spreadsheets import write_csv
from ablate.sweep.conduct import COMMAND
from ablate.sweep.design import Design


def describe(design: Design, folder: Path) -> None:
    experiment, warning = design.settings.experiment, not_comparable(design.departures)
    assert experiment is not None
    variants = []
    for chosen in design.combinations():
        overrides = [*design.fixed, *chosen]
        labels = design.composer.labels(overrides, design.keys)
        published = experiment.published.get(design.published_row(labels) or "")
        spec = design.composer.spec_without_data(design.composer.config(overrides))
        variants.append((labels, spec, published))
    if experiment.kind == "layers" and not design.keys:
        table, lines = layer_table(variants[0][1], experiment, warning)
    else:
        table, lines = variant_table(variants, experiment, warning)
    print_table(table)
    write_tables([table], folder)
    figures = [
        {**dict(zip(table.headers, labels, strict=False)), **ours} for labels, ours, _ in lines
    ]
    write_csv(folder / "summary.csv", figures)
    write_text(folder / "report.html", page(experiment.title, command_line(COMMAND.get()), [table]))
    say(f"Report: {folder / 'report.html'}")
