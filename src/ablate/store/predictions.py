"""Class probabilities on disk: whole for test and validation images, compact for training ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from ablate.files import atomic, write_bytes

KEPT_CLASSES = 16
HELD_OUT_FILE = "predictions.npz"
TRAIN_FILE = "train_predictions.npz"


@dataclass(frozen=True)
class Predictions:
    probs: ndarray
    """float32 (images, classes)."""
    labels: ndarray


@dataclass(frozen=True)
class TopPredictions:
    """Each image's likeliest classes, likeliest first."""

    classes: ndarray
    probs: ndarray
    labels: ndarray

    def add_to(self, total: ndarray) -> None:
        """Adds the probabilities to (images, classes); the rest is shared by the other classes."""
        images, classes = total.shape
        probs = self.probs.astype(np.float32)
        if others := classes - probs.shape[1]:
            rest = np.maximum(1 - probs.sum(1, keepdims=True), 0) / others
            total += rest
            probs -= rest
        total.reshape(-1)[self.classes + np.arange(images)[:, None] * classes] += probs


def write_predictions(folder: Path, splits: dict[str, Predictions]) -> None:
    held_out = {
        f"{name}_{part}": getattr(splits[name], part)
        for name in ("test", "val")
        for part in ("probs", "labels")
    }
    with atomic(folder / HELD_OUT_FILE) as file:
        np.savez(file, **held_out)
    train = splits["train"]
    index_type = np.min_scalar_type(train.probs.shape[1] - 1)
    classes = np.argsort(-train.probs, axis=1, kind="stable")[:, :KEPT_CLASSES]
    with atomic(folder / TRAIN_FILE) as file:
        np.savez(
            file,
            top_classes=classes.astype(index_type),
            top_probs=np.take_along_axis(train.probs, classes, 1).astype(np.float16),
            labels=train.labels.astype(index_type),
        )


def copy_predictions(source: Path, target: Path) -> None:
    for name in (HELD_OUT_FILE, TRAIN_FILE):
        write_bytes(target / name, (source / name).read_bytes())


def read_held_out(folder: Path, split: str) -> Predictions:
    with np.load(folder / HELD_OUT_FILE) as file:
        return Predictions(file[f"{split}_probs"], file[f"{split}_labels"])


def read_train(folder: Path) -> TopPredictions:
    with np.load(folder / TRAIN_FILE) as file:
        return TopPredictions(file["top_classes"], file["top_probs"], file["labels"])
