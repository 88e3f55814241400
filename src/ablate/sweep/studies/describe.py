"""Experiments that look at networks without training them."""

from pathlib import Path

from ablate.analysis.tables import layer_table, variant_table
from ablate.reports.notes import not_comparable
from ablate.reports.publish import publish_study
from ablate.sweep.conduct import COMMAND, Launcher
from ablate.sweep.design import Design


def conduct(design: Design, folder: Path, launcher: Launcher) -> bool:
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
    figures = [
        {**dict(zip(table.headers, labels, strict=False)), **ours} for labels, ours, _ in lines
    ]
    publish_study(design.settings, COMMAND.get(), folder, [table], {"summary": figures})
    return True
