"""A user's image files with their labels, from folders or a CSV file, and their decoding."""

import hashlib
import os
import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from ablate.console import count, say
from ablate.data.collection import TEST, TRAIN, VAL, Collection, check_class_count, some
from ablate.data.images import decode
from ablate.errors import UserError
from ablate.spec.settings import DataSource

ROLES = {
    **dict.fromkeys(("train", "training"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "dev"), VAL),
    **dict.fromkeys(("test", "testing"), TEST),
}


@dataclass(frozen=True)
class Listing:
    origin: Path
    paths: list[str]
    labels: list[str]
    roles: list[int]
    groups: list[str] | None = None
    notices: list[str] = field(default_factory=list)

    def version(self) -> str:
        """Changes when any file does, without reading one."""
        return hashlib.sha256(ascii((self, list(map(_stamp, self.paths)))).encode()).hexdigest()

    def read(self, source: DataSource, scratch: Path) -> Collection:
        labels, class_names, notices = _number_classes(self.labels, self.roles)
        check_class_count(len(class_names), self.origin)
        if TRAIN not in self.roles:
            raise UserError(f"{self.origin} has no training images.")
        say(f"Decoding {count(len(self.paths), 'image')} at {source.size} pixels.")
        images, prints = decode(self.paths, source.size, source.crop, file=scratch / "decoded")
        readable = prints != 0
        words = [name for name in class_names if not name.lstrip("-").isdecimal()]
        if 0 < len(words) < len(class_names) / 2:
            notices.append(
                f"Taken as classes, among labels that are mostly numbers: {some(words)}."
            )
        base = str(self.origin if self.origin.is_dir() else self.origin.parent) + os.sep
        names = np.array([path.removeprefix(base) for path in self.paths])
        if not readable.any():
            raise UserError(f"None of the images can be read: {some(names)}")
        if not readable.all():
            notices.append(f"Left out as unreadable: {', '.join(names[~readable])}.")
        # By the originals' content, so that neither file names nor `size` decide the splits.
        roles, rows = np.array(self.roles), np.flatnonzero(readable)
        rows = rows[np.lexsort((prints[rows], labels[rows], roles[rows]))]
        is_grey = all((image == image[..., :1]).all() for image in images)
        return Collection(
            images[..., :1] if is_grey else images,
            labels[rows],
            roles[rows],
            class_names,
            np.array(self.groups)[rows] if self.groups else None,
            prints[rows],
            names[rows].tolist(),
            rows,
            self.notices + notices,
        )


def tidy(text: str) -> str:
    """One spelling for what macOS, a spreadsheet or a stray space would spell differently."""
    text = unicodedata.normalize("NFKC" if text.isdecimal() else "NFC", text).strip()
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", text)


def _stamp(path: str) -> int:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except OSError:  # a broken link, which decoding will name
        return 0
    return hash((stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns))


def _number_classes(texts: list[str], roles: list[int]) -> tuple[np.ndarray, list[str], list[str]]:
    spellings: dict[str, set[tuple[int, str]]] = defaultdict(set)
    for role, text in set(zip(roles, texts, strict=True)):
        spellings[tidy(text).casefold()].add((role, tidy(text)))
    name_of: dict[str, str] = {}
    distinct = []
    for alike in spellings.values():
        # `Cat` in one split is `cat` in another, but `a` and `A` side by side are two classes.
        side_by_side = len({role for role, _ in alike}) < len(alike)
        name_of |= {text: text if side_by_side else min(alike)[1] for _, text in alike}
        distinct += [" and ".join(sorted({text for _, text in alike}))] * side_by_side
    names = sorted(
        set(name_of.values()),
        key=lambda name: (
            (0, int(name), name) if re.fullmatch(r"-?\d+", name) else (1, name.casefold(), name)
        ),
    )
    number_of = {name: number for number, name in enumerate(names)}
    numbers = {text: number_of[name_of[tidy(text)]] for text in set(texts)}
    notices = [
        f"Taken as separate classes, though only their case differs: {some(sorted(distinct))}."
    ]
    return np.array([numbers[text] for text in texts]), names, notices if distinct else []
