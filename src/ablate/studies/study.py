"""Hands a design to the code for its kind of experiment, and writes a study's reports."""

import pkgutil
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ablate.console import say
from ablate.design.design import Design
from ablate.errors import UserError, nearest
from ablate.files import write_text
from ablate.reports.publish import command_line, print_finding, write_tables
from ablate.reports.render import page, print_table
from ablate.reports.results import write_csv
from ablate.reports.saved_figures import write_pdfs
from ablate.reports.table import Table
from ablate.reports.wandb.log import WandbLog
from ablate.store.store import Store
from ablate.sweep.search import sweep_of
from ablate.sweep.sweep import Launcher

if TYPE_CHECKING:
    from ablate.reports.pictures import Picture

# By name, so that a sweep need not wait for what the studies import.
STUDIES = {
    **dict.fromkeys(("layers", "activations"), "ablate.studies.thoma.describe:describe"),
    **dict.fromkeys(("clusters", "hierarchy"), "ablate.studies.thoma.clusters:study_clusters"),
    "growth": "ablate.studies.thoma.growth:study_growth",
    "transfer": "ablate.studies.kishek.study:study_transfer",
}


def run_experiment(design: Design, folder: Path, launcher: Launcher) -> bool:
    """Whether every run is done."""
    settings, experiment = design.settings, design.settings.experiment
    if experiment is None or experiment.kind == "training":
        return sweep_of(design, folder, launcher).run()
    if (study := STUDIES.get(experiment.kind)) is None:
        choices = nearest(experiment.kind, ["training", *STUDIES])
        raise UserError(f"experiment.kind={experiment.kind} is not valid. {choices}")
    if design.space or design.rows or design.steps or design.searched:
        raise UserError(
            f"A study of the kind {experiment.kind} takes no tune, search, rows or steps."
        )
    is_done = pkgutil.resolve_name(study)(design, folder, launcher)
    if is_done and not study.endswith(":describe") and not settings.dry_run:
        with WandbLog(settings.wandb, folder) as log:
            log.study(experiment.title, Store.at(settings.store))
    return is_done


def publish_study(
    design: Design,
    folder: Path,
    tables: list[Table],
    sheets: dict[str, list[dict[str, Any]]],
    pictures: Sequence["Picture"] = (),
    finding: Sequence[str] = (),
) -> None:
    assert design.settings.experiment is not None
    for table in tables:
        print_table(table)
    if finding:
        say("")
        print_finding(list(finding))
    write_tables(tables, folder)
    for name, lines in sheets.items():
        write_csv(folder / f"{name}.csv", lines)
    if pictures:
        write_pdfs(list(pictures), folder)
    content = page(
        design.settings.experiment.title,
        command_line(design.command),
        [*tables, *pictures],
        finding,
    )
    write_text(folder / "report.html", content)
    say(f"Report: {folder / 'report.html'}")
