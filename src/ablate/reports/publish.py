"""Prints tables and writes reports, but never over results that exist nowhere else."""

import csv
import shlex
from collections.abc import Sequence
from pathlib import Path

from ablate.console import console, count, printable, say
from ablate.errors import UserError
from ablate.files import write_text
from ablate.reports.advice import Advice
from ablate.reports.layout import laid_out_tables
from ablate.reports.notes import finding, identical_rows
from ablate.reports.render import latex, markdown, page, print_table
from ablate.reports.results import Results, run_lines, summarise, summary_lines, write_csv
from ablate.reports.saved_figures import figures_key, saved_figures, write_pdfs
from ablate.reports.search import search_lines
from ablate.reports.table import Table, table_names
from ablate.reports.tuning import lost_trials, trial_lines
from ablate.store.store import Store
from ablate.store.sweep import MANIFEST, PROGRAM, Manifest


def publish(
    manifest: Manifest,
    folder: Path,
    quiet: bool = False,
    results: Results | None = None,
    reuse_figures: bool = False,
) -> Results:
    """A `quiet` sweep is part of a study, and prints only its failures."""
    # Before the runs are read, in case another command finishes one meanwhile.
    key = figures_key(manifest) if reuse_figures else None
    results = results or summarise(manifest)
    (headline, further), sentences = laid_out_tables(results), finding(results)
    write_csv(folder / "runs.csv", run_lines(results))
    write_csv(folder / "summary.csv", summary_lines(results))
    if manifest.tuning:
        write_csv(folder / "trials.csv", trial_lines(results))
    if manifest.search:
        write_csv(folder / "trials.csv", search_lines(results))
    for name, lines in results.presentation.sheets(results).items():
        write_csv(folder / f"{name}.csv", lines)
    write_tables([*headline, *further], folder)
    failures = [each for each in further if each.name == "failures"]
    for table in failures if quiet else headline + failures:
        print_table(table)
    if not quiet:
        say("")
        print_finding(sentences)

    # Only now, so that the table need not wait for them.
    write_pdfs(pictures := saved_figures(results, key), folder)
    title = _title(manifest)
    content = page(
        manifest.experiment.title if manifest.experiment else title,
        command_line(manifest.command, manifest.program),
        [*headline, *pictures, *further],
        sentences,
    )
    write_text(folder / "report.html", content)
    say(f"Report: {folder / 'report.html'}")
    return results


def _title(manifest: Manifest) -> str:
    if manifest.search:
        return f"Search over {', '.join(manifest.search.keys)}"
    keys = "named rows" if manifest.rows else " and ".join(manifest.untuned_keys)
    keys = count(len(manifest.untuned_keys), "change") if manifest.steps else keys
    tuned = f", with {' and '.join(manifest.tuning.keys)} tuned" if manifest.tuning else ""
    return (f"Ablation of {keys}" if keys else "One configuration") + tuned


def print_finding(sentences: list[str]) -> None:
    """Each command gets a line of its own, unbroken, so that it can be copied."""
    prose = [each for each in sentences if not isinstance(each, Advice)]
    console().print(printable(" ".join(prose)), style="bold")
    for advice in (each for each in sentences if isinstance(each, Advice)):
        console().print(printable(advice.purpose), style="bold")
        console().print(f"  {printable(advice.command)}", soft_wrap=True)


def ended_well(results: Results) -> bool:
    """Whether every run is done. A sweep and each report on it take their exit status from this."""
    if results.presentation.may_ignore_keys(results) and (identical := identical_rows(results)):
        raise UserError(f"{identical} Does your code use it?")
    if lost_trials(results):
        return False
    return results.complete or bool(results.manifest.imported)  # whose runs are not ours to mend


NEEDS = "% Needs \\usepackage{booktabs}\n"


def write_tables(tables: Sequence[Table], folder: Path) -> None:
    floats, together = (
        dict(zip(table_names(tables), map(latex, tables), strict=True)),
        folder / "table.tex",
    )
    for path in (folder / "tables" / f"{name}.tex" for name in floats):
        if path.is_file() and not path.read_bytes().startswith(NEEDS.encode()):
            raise UserError(f"{path} is not ablate's, and would be replaced. {ELSEWHERE}")
    write_text(folder / "table.md", "\n".join(map(markdown, tables)))
    before = together.read_bytes() if together.is_file() else b""
    for path in (folder / "tables").glob("*.tex"):
        # Left by the last report, such as failures that are mended since. Others are the user's.
        content = path.read_bytes().removeprefix(NEEDS.encode())
        if path.stem not in floats and content.startswith(rb"\begin{table}") and content in before:
            path.unlink()
    write_text(together, NEEDS + "\n".join(floats.values()))
    for name, text in floats.items():
        write_text(folder / "tables" / f"{name}.tex", NEEDS + text)


def command_line(arguments: list[str], program: str = PROGRAM) -> str:
    return f"{program} {shlex.join(arguments)}"


ELSEWHERE = "`ablate report` writes to another folder with hydra.sweep.dir=."


def check_no_result_is_lost(manifest: Manifest, folder: Path) -> None:
    if manifest.imported or not (sheet := folder / "runs.csv").is_file():
        return
    with sheet.open(newline="", encoding="utf-8", errors="replace") as file:
        reported = {
            line.get("run_id") for line in csv.DictReader(file) if line.get("status") == "done"
        }
    store = Store.at(manifest.store)
    lost = [each for each in reported if each and store.run(each).outcome().status != "done"]
    if lost:
        raise UserError(
            f"{sheet} has the results of {count(len(lost), 'run')}, such as {min(lost)}, that are "
            f"missing or damaged in {store.folder}, so the reports were left as they are. If the "
            "runs are in another store, name it: `ablate report FOLDER store=PATH`. The sweep's "
            f"own command makes them again, and {ELSEWHERE}"
        )


def check_holds_no_other_sweep(manifest: Manifest, folder: Path) -> None:
    """A folder that `report` itself made may be used again."""
    if (folder / MANIFEST).is_file():
        command = Manifest.read(folder).command
        is_taken = command != manifest.command and command[:1] != ["report"]
    else:
        is_taken = (folder / "summary.csv").is_file() and not (folder / "runs.csv").is_file()
    if is_taken:
        raise UserError(f"{folder} holds the results of another sweep or study. {ELSEWHERE}")
