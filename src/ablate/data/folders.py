"""Lists a folder of class folders, with or without folders for the splits."""

import os
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ablate.data.collection import TRAIN, some
from ablate.data.images import is_image
from ablate.data.listing import ROLES, Listing
from ablate.errors import UserError

SYSTEM_NAMES = ("__macosx", "__pycache__", "$recycle.bin", "@eadir", "thumbs.db", "desktop.ini")
LABEL_IN_NAME = re.compile(r"([^\W\d_]+)[._ -]\d+\.\w+")
"""As in Kaggle's `cat.17.jpg`."""


def visible_files(folder: str) -> Iterator[str]:
    """At any depth, through links, without hidden and system entries."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        if (real := os.path.realpath(parent)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(filter(_is_visible, folders))
        yield from (f"{parent}{os.sep}{name}" for name in sorted(filter(_is_visible, names)))


def list_folder(root: Path) -> Listing:
    if not root.is_dir():
        raise UserError(f"dataset.path: there is no folder {root}.")
    files = list(visible_files(str(root)))
    paths = list(filter(is_image, files))
    if not paths:
        raise UserError(f"There are no images in {root}.")
    parts = [path[len(str(root)) + 1 :].split(os.sep) for path in paths]  # noqa: PTH206
    while all(len(each) > 2 and each[0] == parts[0][0] for each in parts):
        parts = [each[1:] for each in parts]  # a folder that only wraps the others
    tops = {each[0] for each in parts if len(each) > 1}
    roles = [TRAIN] * len(paths)
    if splits := {top for top in tops if top.lower() in ROLES}:
        if splits != tops and (len(splits) > 1 or any(len(each) > 2 for each in parts)):
            raise UserError(
                f"{root} holds both splits ({some(sorted(splits))}) and other folders "
                f"({some(sorted(tops - splits))}). Give dataset.path the one that you mean."
            )
        if splits == tops:  # else `train` is a class, like `ship`
            roles = [ROLES.get(each[0].lower(), TRAIN) for each in parts]
            parts = [each[1:] or [""] for each in parts]
    labels = _labels(parts)
    loose = [path for path, label in zip(paths, labels, strict=True) if not label]
    if loose := [os.path.relpath(path, root) for path in loose]:
        raise UserError(
            f"These images are in no class folder: {some(loose)}. "
            "Move them, or list the labels with dataset=csv."
        )
    ignored = Counter(Path(path).suffix.lower() or "unnamed" for path in set(files) - set(paths))
    listed = ", ".join(f"{number} {suffix}" for suffix, number in sorted(ignored.items()))
    return Listing(
        root, paths, labels, roles, notices=[f"Files not read: {listed}."] if listed else []
    )


def _labels(parts: list[list[str]]) -> list[str]:
    if any(len(each) > 1 for each in parts):
        return [each[0] if len(each) > 1 else "" for each in parts]
    return [found[1] if (found := LABEL_IN_NAME.fullmatch(each[0])) else "" for each in parts]


def _is_visible(name: str) -> bool:
    return not name.startswith(".") and name.lower() not in SYSTEM_NAMES
