"""Labelled images of any origin, on their way into the cache."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy import ndarray

from ablate.errors import UserError

TRAIN, VAL, TEST = range(3)
MOST_CLASSES = 10_000
MOST_NAMED = 10


@dataclass(frozen=True)
class Collection:
    images: ndarray
    """uint8 (count, height, width, channels), perhaps mapped from a file."""
    labels: ndarray
    roles: ndarray
    """TRAIN, VAL or TEST. Where there is no VAL or no TEST, one is drawn from TRAIN."""
    class_names: list[str]
    groups: ndarray | None = None
    """Images with the same value stay in one split."""
    fingerprints: ndarray | None = None
    """Of the originals, where `images` have been resized."""
    names: Sequence[str] | None = None
    """For messages."""
    rows: ndarray | None = None
    """Which of `images` the other fields describe, in their order. By default, all."""
    notices: list[str] = field(default_factory=list)

    def fingerprints_of(self, rows: ndarray) -> ndarray:
        if self.fingerprints is not None:
            return self.fingerprints[rows]
        return np.array([fingerprint(self.images[row].tobytes()) for row in rows], np.uint64)

    @property
    def counts(self) -> tuple[int, int]:
        """Of the images outside the test set, and in it."""
        return int((self.roles != TEST).sum()), int((self.roles == TEST).sum())


def check_class_count(classes: int, where: object) -> None:
    if classes < 2:
        raise UserError(f"{where} has {'only one class' if classes else 'no labelled images'}.")
    if classes > MOST_CLASSES:
        raise UserError(f"{where} has {classes:,} classes; the limit is {MOST_CLASSES:,}.")


def fingerprint(pixels: bytes) -> int:
    """64 bits, never 0."""
    return int.from_bytes(hashlib.sha1(pixels).digest()[:8]) or 1


def some(names: Sequence[str] | ndarray) -> str:
    more = f" and {len(names) - MOST_NAMED:,} more" if len(names) > MOST_NAMED else ""
    return ", ".join(map(str, names[:MOST_NAMED])) + more


def identifiers(values: ndarray) -> ndarray:
    """Whole numbers by first appearance, so that how the values are spelled decides nothing."""
    _, first, inverse = np.unique(values, return_index=True, return_inverse=True)
    return first[inverse]
