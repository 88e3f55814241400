"""Turns a sheet into a sweep: its variants, and the runs of each."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from ablate.console import count
from ablate.errors import UserError
from ablate.reports.imported import checks
from ablate.reports.imported.cells import Cells
from ablate.reports.imported.columns import NO_COLUMN, Columns, Request, find_columns
from ablate.reports.imported.runs import ImportedRuns
from ablate.reports.imported.source import FRAME
from ablate.sheets import Sheet, bare
from ablate.spec.digest import digest
from ablate.store.run import Status
from ablate.store.sweep import Imported, Variant

MOST_VARIANTS = 10_000
Labels = tuple[str, ...]


def read_runs(sheet: Sheet, request: Request) -> tuple[list[Variant], ImportedRuns, Imported]:
    if len(request.direction) > len(request.metric):
        raise UserError("direction= has more values than metric=.")
    sheet, notes = _without_strays(sheet, columns := find_columns(sheet, request), request)
    if notes:
        columns = find_columns(sheet, request)
    checks.check_every_row_is_a_run(sheet, columns)
    labels = _labels(sheet, columns, request)
    places = {each: place for place, each in enumerate(_variants(labels, columns))}
    runs = ImportedRuns(
        [places[each] for each in labels],
        _names(sheet, columns, request),
        *_endings(sheet, columns.status),
        {name: cells.figures(request.decimal) for name, cells in columns.metrics.items()},
    )
    for name, figures in runs.figures.items():
        if figures.count(None) == len(figures):
            raise UserError(f"In {sheet.path}, '{columns.metrics[name].header}' has no numbers.")
    finished = _finished(runs)
    if request.seed != NO_COLUMN:
        _check_repeats(sheet, columns, runs, finished)
    warning = checks.mixed_settings(sheet, columns, {i: runs.variants[i] for i in finished})
    if warning and not columns.seed and request.seed != NO_COLUMN:
        raise UserError(f"{warning} If they are all repeats of one variant, add seed=none.")
    folds = len(set(runs.names.get("fold", ())) - {""})
    if columns.fold and any(not runs.names["fold"][index] for index in finished):
        raise columns.fold.fault("", "Give every run its fold, or add fold=none.")
    variants = [
        Variant(
            labels=dict(zip(columns.keys, each, strict=True)),
            id=str(place),
            runs=[],
            folds=folds if folds > 1 else None,
            data=each[0] if columns.dataset else "",
            is_default="baseline" in map(str.lower, each),
        )
        for each, place in places.items()
    ]
    imported = Imported(
        source=sheet.path.name,
        digest=digest(runs.as_json()),
        metrics=request.metric,
        directions=dict(zip(request.metric, request.direction, strict=False)),
        dataset=columns.dataset,
        normalize=request.normalize,
        notes=[_what_was_read(sheet, columns), *notes],
        warning=warning,
    )
    return variants, runs, imported


def _without_strays(sheet: Sheet, columns: Columns, request: Request) -> tuple[Sheet, list[str]]:
    """A run that crashed before it logged its settings belongs to no variant, nor do units."""
    keys = zip(*(sheet.cells(cells.place) for cells in columns.keys.values()), strict=True)
    unnamed = {i: texts for i, texts in enumerate(keys) if not "".join(texts).strip("-–—")}
    figures = [cells.figures(request.decimal) for cells in columns.metrics.values() if unnamed]
    in_use = {texts for i, texts in unnamed.items() if any(each[i] is not None for each in figures)}
    strays = {index for index, texts in unnamed.items() if texts not in in_use}
    if len(strays) in (0, len(sheet.rows)):
        return sheet, []
    kept = [index for index in range(len(sheet.rows)) if index not in strays]
    note = (
        f"Left out for having neither keys nor figures: {count(len(strays), 'row')}, "
        f"from row {sheet.numbers[min(strays)]}."
    )
    rows, numbers = [sheet.rows[i] for i in kept], [sheet.numbers[i] for i in kept]
    return replace(sheet, rows=rows, numbers=numbers), [note]


def _labels(sheet: Sheet, columns: Columns, request: Request) -> list[Labels]:
    """An empty cell is `none`: an export has one wherever a run lacks the setting."""
    found = []
    for key, cells in columns.keys.items():
        if not any(labels := cells.labels(request.decimal)):
            raise UserError(f"In {sheet.path}, the column '{cells.header}' is empty.")
        if not checks.is_export(sheet):
            is_only_key = len(columns.keys) == 1 + bool(columns.dataset) and sheet.path != FRAME
            checks.check_blank_keys(cells, is_only_key or key == columns.dataset)
        found.append([label or "none" for label in labels])
    return list(zip(*found, strict=True))


def _variants(labels: list[Labels], columns: Columns) -> list[Labels]:
    """Every data set gets a row for every variant, so that what is missing shows."""
    parts = [slice(1), slice(1, None)] if columns.dataset else [slice(0), slice(None)]
    datasets, others = (dict.fromkeys(each[part] for each in labels) for part in parts)
    if (number := len(datasets) * len(others)) > MOST_VARIANTS:
        raise UserError(
            f"{' and '.join(columns.keys)} would give {number:,} rows, and the limit is "
            f"{MOST_VARIANTS:,}. by= names the settings that a variant's runs share."
        )
    return [dataset + other for dataset, other in itertools.product(datasets, others)]


def _names(sheet: Sheet, columns: Columns, request: Request) -> dict[str, list]:
    repeats = {"seed": columns.seed, "fold": columns.fold}
    names: dict[str, list] = {k: v.labels(request.decimal) for k, v in repeats.items() if v}
    if columns.run:
        names["run_id"] = sheet.cells(columns.run.place)
    return names | {"source_row": list(sheet.numbers)}


def _endings(sheet: Sheet, cells: Cells | None) -> tuple[list[Status], list[str]]:
    if cells is None:
        return ["done"] * len(sheet.rows), [""] * len(sheet.rows)
    statuses = cells.statuses()
    words = zip(statuses, sheet.cells(cells.place), strict=True)
    return statuses, ["" if each == "done" else f"{cells.header}: {word}" for each, word in words]


def _finished(runs: ImportedRuns) -> list[int]:
    figures = zip(runs.statuses, *runs.figures.values(), strict=True)
    return [
        index
        for index, (status, *values) in enumerate(figures)
        if status == "done" and values.count(None) < len(values)
    ]


def _check_repeats(
    sheet: Sheet, columns: Columns, runs: ImportedRuns, finished: Sequence[int]
) -> None:
    """A seed may come again after a run that failed."""
    if not columns.seed:
        checks.check_is_no_log(sheet, columns, runs.variants)
    has_ids = columns.run and bare(columns.run.header).endswith("id")  # names may repeat
    if cells := columns.seed or (columns.run if has_ids else None):
        seeds = runs.names["seed" if columns.seed else "run_id"]
        folds = runs.names.get("fold", runs.variants)
        marks = {i: (runs.variants[i], seeds[i], folds[i]) for i in finished if seeds[i]}
        what = " and ".join(
            [*columns.keys, *(each.header for each in (columns.fold, cells) if each)]
        )
        checks.check_runs_differ(sheet, columns, marks, what)


def _what_was_read(sheet: Sheet, columns: Columns) -> str:
    roles = {
        "data sets": columns.keys.get(columns.dataset or ""),
        "folds": columns.fold,
        "seeds": columns.seed,
        "how they ended": columns.status,
    }
    named = "".join(f"; {role} from '{cells.header}'" for role, cells in roles.items() if cells)
    return f"Read {count(len(sheet.rows), 'run')} from {sheet.path.name}{named}."
