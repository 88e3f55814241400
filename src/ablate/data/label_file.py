"""Lists the images that a CSV file names."""

import functools
import os
import re
from pathlib import Path

from ablate.data.collection import TRAIN, some
from ablate.data.folders import visible_files
from ablate.data.listing import ROLES, Listing, tidy
from ablate.data.sheets import read_columns
from ablate.errors import UserError, nearest
from ablate.spec.settings import DataSource

PATH = ("path", "file", "filename", "filepath", "image", "imagepath", "imagefile", "img")
LABEL = ("label", "class", "classname", "classid", "target", "category")
SPLIT = ("split", "set", "subset", "partition")
NO_VALUE = re.compile(r"nan|n/a|<na>|null|#[A-Z/0]+[!?]|#N/A", re.IGNORECASE)


def list_csv(file: Path, source: DataSource) -> Listing:
    if not file.is_file():
        raise UserError(f"dataset.path: there is no file {file}.")
    label, group = [source.label] if source.label else LABEL, [source.group or "group"]
    written, labels, splits, groups = read_columns(file, [PATH, label], [SPLIT, group])
    if not (written and labels):
        raise UserError(f"{file} has no rows.")
    for path, text in zip(written, labels, strict=True):
        if NO_VALUE.fullmatch(text):
            raise UserError(
                f"In {file}, {path} has the label '{text}', which marks a missing value."
            )
    if source.group and groups is None:
        raise UserError(f"{file} has no column '{source.group}'.")
    for split in {each.lower() for each in splits or []} - set(ROLES):
        raise UserError(
            f"{file} has the split '{split}'. {nearest(split, ['train', 'val', 'test'])}"
        )
    roles = [ROLES[each.lower()] for each in splits] if splits else [TRAIN] * len(labels)
    groups = groups and [tidy(each).casefold() for each in groups]
    return Listing(file, _find(written, str(file.parent)), labels, roles, groups)


def _find(written: list[str], folder: str) -> list[str]:
    @functools.cache
    def by_plain_name() -> dict[str, str]:
        return {tidy(path[len(folder) + 1 :]).casefold(): path for path in visible_files(folder)}

    def find(text: str) -> str:
        text = text.replace("\\", "/")
        if os.path.isfile(path := os.path.join(folder, text)):  # noqa: PTH113, PTH118
            return path
        # Windows ignores case, and an absolute path from another machine fits only by its end.
        parts = tidy(text).casefold().removeprefix("./").split("/")
        is_absolute = not parts[0] or parts[0].endswith(":")
        endings = ("/".join(parts[start:]) for start in range(len(parts) if is_absolute else 1))
        return next(filter(None, map(by_plain_name().get, endings)), "")

    paths = [find(text) for text in written]
    if missing := [text for text, path in zip(written, paths, strict=True) if not path]:
        raise UserError(f"These files are not there, looking from {folder}: {some(missing)}")
    return paths
