"""A data set's four arrays, and the `.npz` file that carries them."""

import zipfile
import zlib
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from numpy import ndarray

from ablate.errors import UserError
from ablate.files import atomic

REQUIRED = ("x_train", "y_train", "x_test", "y_test")


@dataclass(frozen=True)
class Arrays:
    """Images are uint8 (count, height, width, channels); labels count from 0."""

    x_train: ndarray
    y_train: ndarray
    x_test: ndarray
    y_test: ndarray
    class_names: ndarray


def write_npz(path: Path, arrays: Arrays) -> None:
    with atomic(path) as file:
        np.savez(file, **{field.name: getattr(arrays, field.name) for field in fields(arrays)})


def read_npz(path: Path) -> Arrays:
    try:
        with np.load(path) as file:
            found = {name.lower(): file[name] for name in file.files}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} is damaged, or is not an .npz file of plain arrays ({error})."
        ) from error
    if missing := [name for name in REQUIRED if name not in found]:
        raise UserError(f"{path} lacks {', '.join(missing)}. It holds: {', '.join(found)}.")
    x_train, x_test = (_images(found[name], f"{name} in {path}") for name in ("x_train", "x_test"))
    if x_train.shape[3] != x_test.shape[3]:
        raise UserError(f"x_train and x_test in {path} differ in their number of channels.")
    y_train = _labels(found["y_train"], len(x_train), f"y_train in {path}")
    y_test = _labels(found["y_test"], len(x_test), f"y_test in {path}")
    labels = np.concatenate([y_train, y_test])
    names = found.get("class_names")
    if names is None or labels.dtype.kind != "i" or labels.min() < 0 or labels.max() >= len(names):
        # One map for both splits, so that a class missing from one shifts no label.
        names, labels = np.unique(labels, return_inverse=True)
    if len(names) < 2:
        raise UserError(f"{path} has only one class.")
    return Arrays(
        x_train, labels[: len(y_train)], x_test, labels[len(y_train) :], names.astype(str)
    )


def _images(images: ndarray, where: str) -> ndarray:
    if images.ndim == 3:
        images = images[..., None]
    if images.ndim == 4 and images.shape[1] <= 4 < images.shape[3]:
        images = np.moveaxis(images, 1, 3)
    if images.ndim != 4 or images.shape[3] > 4 or images.size == 0:
        raise UserError(
            f"{where} has shape {images.shape}, not (images, height, width) with up to 4 channels."
        )
    if images.dtype == np.uint8:
        return images
    if images.dtype.kind not in "biuf" or not (images.min() >= 0 and images.max() <= 255):
        raise UserError(f"{where} must hold pixels from 0 to 255, or from 0 to 1.")
    return np.rint(images * np.float32(255 if images.max() <= 1 else 1)).astype(np.uint8)


def _labels(labels: ndarray, count: int, where: str) -> ndarray:
    if labels.shape not in ((count,), (count, 1)):
        raise UserError(f"{where} has shape {labels.shape}, not one label for each of {count}.")
    labels = labels.reshape(count)
    if labels.dtype.kind in "US":
        return labels.astype(str)
    if not np.array_equal(labels, np.round(labels)):
        raise UserError(f"{where} must hold whole numbers or text.")
    return labels.astype(np.int64)
