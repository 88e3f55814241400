"""The `.npz` file that carries a data set."""

import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy import ndarray

from ablate.data.collection import TEST, TRAIN, VAL, Collection, check_class_count
from ablate.errors import UserError
from ablate.files import atomic

SUFFIXES = {"_train": TRAIN, "": TRAIN, "_val": VAL, "_valid": VAL, "_test": TEST}
OTHER_NAMES = {"images": "x", "labels": "y", "group": "groups"}


def write_npz(path: Path, data: Collection) -> None:
    arrays = {"class_names": np.array(data.class_names)}
    for suffix in ("_train", "_val", "_test"):
        if (chosen := data.roles == SUFFIXES[suffix]).any():
            arrays |= {f"x{suffix}": data.images[chosen], f"y{suffix}": data.labels[chosen]}
    with atomic(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_npz(path: Path) -> Collection:
    try:
        with np.load(path) as file:
            found = {OTHER_NAMES.get(name.lower(), name.lower()): file[name] for name in file.files}
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UserError(
            f"{path} is damaged, or is not an .npz file of plain arrays ({error})."
        ) from error
    splits = [suffix for suffix in SUFFIXES if {f"x{suffix}", f"y{suffix}"} & set(found)]
    if ("" in splits) == ("_train" in splits):
        raise UserError(
            f"{path} needs x_train and y_train, or x and y. It has: {', '.join(found)}."
        )
    needed = ["x", "y"] + ["groups"] * any(name.startswith("groups") for name in found)
    if missing := [
        name + suffix for name in needed for suffix in splits if name + suffix not in found
    ]:
        raise UserError(f"{path} lacks {', '.join(missing)}. It has: {', '.join(found)}.")
    images = [_images(found.pop(f"x{suffix}"), f"x{suffix} in {path}") for suffix in splits]
    if len({each.shape[1:] for each in images}) > 1:
        raise UserError(f"The splits in {path} differ in image size or channels.")

    def per_image(name: str) -> ndarray:
        parts = zip(splits, images, strict=True)
        return np.concatenate(
            [_labels(found[name + s], len(x), f"{name}{s} in {path}") for s, x in parts]
        )

    labels, names = per_image("y"), found.get("class_names")
    if names is None or labels.dtype.kind != "i" or labels.min() < 0 or labels.max() >= len(names):
        # One map for all splits, so that a class missing from one shifts no label.
        values, numbers = np.unique(labels, return_inverse=True)
        counts_from_one = names is not None and np.array_equal(values, np.arange(len(names)) + 1)
        names, labels = names if names is not None and counts_from_one else values, numbers
    check_class_count(len(names), path)
    roles = np.repeat([SUFFIXES[suffix] for suffix in splits], [len(each) for each in images])
    groups = per_image("groups") if "groups" in needed else None
    return Collection(np.concatenate(images), labels, roles, names.astype(str).tolist(), groups)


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
