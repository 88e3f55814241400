"""A sweep's figures as SVG and PDF, cached so that a repeated command need not draw them again."""

import contextlib
import hashlib
import importlib.metadata
import json
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ablate.files import read_json, write_bytes, write_json
from ablate.paths import PACKAGE, cache_dir
from ablate.reports.results import Results
from ablate.store.sweep import Manifest

if TYPE_CHECKING:
    from ablate.reports.pictures import Picture

SWEEPS_CACHED = 20


@dataclass(frozen=True)
class SavedFigure:
    name: str
    caption: str
    svg: bytes
    pdf: bytes


def figures_key(manifest: Manifest) -> str | None:
    """It changes with the sweep, with any file of its runs, and with the code that draws."""
    if "matplotlib" in sys.modules:  # the caller may have styled it
        return None
    runs = (f"{manifest.store}/{each}" for each in (*manifest.run_ids, *manifest.sources))
    code = (folder for folder, _, _ in os.walk(PACKAGE) if not folder.endswith("__pycache__"))
    stamps = [stamp for folder in (*runs, *code) for stamp in _stamps(folder)]
    sweep = manifest.model_dump_json(exclude={"command"})  # which may name another folder
    parts = [sweep, stamps, importlib.metadata.version("matplotlib")]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def _stamps(folder: str) -> Iterator[tuple[str, int, int]]:
    with contextlib.suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_file() and entry.name != "wandb.json":  # which is written after the report
                yield entry.path, (stat := entry.stat()).st_size, stat.st_ctime_ns


def saved_figures(results: Results, key: str | None) -> list[SavedFigure]:
    """Without a key they are drawn, and not cached."""
    if key is None:
        return _drawn(results)
    # Latin-1 has a character for each byte.
    with contextlib.suppress(OSError, ValueError):
        return [
            SavedFigure(name, caption, svg.encode("latin-1"), pdf.encode("latin-1"))
            for name, caption, svg, pdf in read_json(_path(key))
        ]
    figures = _drawn(results)
    rows = [
        [it.name, it.caption, it.svg.decode("latin-1"), it.pdf.decode("latin-1")] for it in figures
    ]
    with contextlib.suppress(OSError):  # the cache may be read-only
        write_json(_path(key), rows)
        for old in sorted(_path(key).parent.glob("*.json"), key=os.path.getmtime)[:-SWEEPS_CACHED]:
            old.unlink()
    return figures


def write_pdfs(figures: Iterable["Picture | SavedFigure"], folder: Path) -> None:
    for each in figures:
        write_bytes(folder / "figures" / f"{each.name}.pdf", each.pdf)


def _path(key: str) -> Path:
    return cache_dir() / "figures" / f"{key}.json"


def _drawn(results: Results) -> list[SavedFigure]:
    from ablate.reports.figures import draw_figures  # and with it matplotlib

    pictures = draw_figures(results)
    return [SavedFigure(it.name, it.caption, it.svg, it.pdf) for it in pictures]
