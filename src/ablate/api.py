"""ablate from Python: the command line's own code, with tables and models as the result."""

import datetime
from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from ablate.cli import sweep as sweep_command
from ablate.cli.arguments import default_of
from ablate.reports.members import find_members, members_of
from ablate.reports.spreadsheets import run_lines, summary_lines
from ablate.reports.summarise import summarise
from ablate.spec.validation import label
from ablate.store.store import Store
from ablate.store.sweep import Manifest
from ablate.sweep.overrides import key_of, quoted

if TYPE_CHECKING:
    from ablate.deployment.ensemble import Ensemble

Value = str | int | float | bool | PathLike[str] | None


class Sweep:
    """A sweep's folder. Its tables are read from the store anew each time."""

    def __init__(self, folder: str | PathLike[str]) -> None:
        self.folder = Path(folder).absolute()

    @property
    def summary(self) -> pd.DataFrame:
        """A row per variant, as in summary.csv. The swept keys are text."""
        return pd.DataFrame(summary_lines(summarise(Manifest.read(self.folder))))

    @property
    def runs(self) -> pd.DataFrame:
        """A row per run, as in runs.csv."""
        return pd.DataFrame(run_lines(summarise(Manifest.read(self.folder))))

    def ensemble(self, variant: Value = None) -> "Ensemble":
        """Of the variant's finished runs. Name it by its swept values: `relu`, or `relu/64`."""
        from ablate.deployment.ensemble import Ensemble

        name = None if variant is None else label(variant)
        return Ensemble(members_of(Manifest.read(self.folder), name))

    def model(self, run_id: str) -> "Ensemble":
        return load_run(run_id, Manifest.read(self.folder).store)

    def __repr__(self) -> str:
        return f"Sweep({str(self.folder)!r})"

    def _repr_markdown_(self) -> str:
        table = self.folder / "table.md"
        return table.read_text(encoding="utf-8") if table.exists() else "No report yet."


def run(*overrides: str, **keys: Value | Sequence[Value]) -> Sweep:
    """Runs a sweep. `overrides` are as on the command line; a list or range as a key is swept.

    A mistake raises `UserError`. Runs that fail do not: see the `status` column of `runs`.
    """
    words = [*overrides, *(f"{key}={_text(value)}" for key, value in keys.items())]
    if "hydra.sweep.dir" not in map(key_of, words):
        words.append(
            datetime.datetime.now().strftime("hydra.sweep.dir=multirun/%Y-%m-%d/%H-%M-%S-%f")
        )
    try:
        sweep_command.main(["-m", *words])
    except SystemExit as ending:
        if ending.code != 1:
            raise
    (folder,) = (word.partition("=")[2] for word in words if key_of(word) == "hydra.sweep.dir")
    return Sweep(Path(folder.strip("'\"")).expanduser())


def open_sweep(folder: str | PathLike[str]) -> Sweep:
    Manifest.read(Path(folder))  # to refuse a wrong folder at once
    return Sweep(folder)


def load_run(run: str | PathLike[str], store: str | PathLike[str] | None = None) -> "Ensemble":
    """One trained network, by its folder or id."""
    from ablate.deployment.ensemble import Ensemble

    return Ensemble(find_members(str(run), Store.at(str(store or default_of("store")))))


def _text(value: Value | Sequence[Value]) -> str:
    if isinstance(value, PathLike):
        return quoted(str(value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        return ",".join(map(_text, value))
    return "null" if value is None else label(value)
