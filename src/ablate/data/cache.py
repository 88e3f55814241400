"""Data sets at their input size, as files that all workers map into memory."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy import ndarray
from PIL import Image

from ablate.data.arrays import Arrays
from ablate.files import atomic, read_json, write_json
from ablate.paths import cache_dir
from ablate.spec.identity import NUMERICS_VERSION, code_fingerprint, digest
from ablate.spec.run import Dataset
from ablate.spec.settings import DataSource


@dataclass(frozen=True)
class CachedData:
    folder: Path
    dataset: Dataset
    train_count: int
    test_count: int
    test_digest: str
    """Of the test set before it was resized."""

    def test_set(self, subset: int | None) -> str:
        """Equal for runs that are scored on the same images."""
        return f"{self.test_digest}/{min(subset or self.test_count, self.test_count)}"

    def load(self, name: str) -> ndarray:
        # Copy-on-write: shared like a read-only map, which torch would warn about.
        return np.load(self.folder / f"{name}.npy", mmap_mode="c")


def cached(source: DataSource, version: object, read: Callable[[], Arrays]) -> CachedData:
    """`read` is called only if this `version` of the source has not been cached."""
    root = cache_dir() / "arrays"
    index = root / f"{digest([version, source.size, NUMERICS_VERSION, code_fingerprint()])}.json"
    with FileLock(index.with_suffix(".lock")):
        facts = read_json(index) if index.exists() else None
        if facts is None or facts["bytes"] != _size_on_disk(root / facts["dataset"]["digest"]):
            write_json(index, facts := _write(read(), source.size, root))
    dataset = Dataset(name=source.name, **facts["dataset"])
    return CachedData(root / dataset.digest, dataset, **facts["splits"])


def _size_on_disk(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.glob("*.npy"))


def _write(arrays: Arrays, size: int, root: Path) -> dict:
    content = {
        "x_train": resize(arrays.x_train, size),
        "y_train": arrays.y_train.astype(np.int64),
        "x_test": resize(arrays.x_test, size),
        "y_test": arrays.y_test.astype(np.int64),
    }
    folder = root / _hash(*content.values())
    for name, array in content.items():
        with atomic(folder / f"{name}.npy") as file:
            np.save(file, array)
    return {
        "dataset": {
            "digest": folder.name,
            "size": size,
            "channels": arrays.x_train.shape[3],
            "classes": len(arrays.class_names),
        },
        "splits": {
            "train_count": len(arrays.y_train),
            "test_count": len(arrays.y_test),
            "test_digest": _hash(arrays.x_test, content["y_test"]),
        },
        "bytes": _size_on_disk(folder),
    }


def _hash(*arrays: ndarray) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(str(array.shape).encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]


def resize(images: ndarray, size: int) -> ndarray:
    """Bilinear, as the thesis enlarges MNIST."""
    if images.shape[1:3] == (size, size):
        return np.ascontiguousarray(images)
    resized = np.empty((len(images), size, size, images.shape[3]), np.uint8)
    for index, channel in np.ndindex(len(images), images.shape[3]):
        plane = Image.fromarray(images[index, :, :, channel])
        plane = plane.resize((size, size), Image.Resampling.BILINEAR)
        resized[index, :, :, channel] = np.asarray(plane)
    return resized
