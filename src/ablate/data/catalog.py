"""Finds a data set by its name or path, preparing it first if need be."""

from importlib.metadata import version
from pathlib import Path

import numpy as np

from ablate.data.arrays import Arrays, read_npz
from ablate.data.cache import CachedData, cached
from ablate.data.prepare import prepare
from ablate.data.splits import hold_out_test_set
from ablate.errors import UserError
from ablate.spec.settings import DataSource


def open_dataset(source: DataSource, data_dir: Path) -> CachedData:
    if source.path is not None:
        path = Path(source.path).expanduser().absolute()
        if not path.is_file():
            raise UserError(f"dataset.path: there is no file {path}.")
    elif source.name == "digits":
        return cached(source, ["digits", version("scikit-learn")], _digits)
    else:
        path = data_dir / f"{source.name}.npz"
        if not path.exists():
            prepare(source.name, data_dir)
    # The change time also notices a file that was replaced with its old size and date.
    stat = path.stat()
    stamp = [str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns]
    return cached(source, stamp, lambda: read_npz(path))


def _digits() -> Arrays:
    from sklearn.datasets import load_digits

    digits = load_digits()
    images, labels = np.rint(digits.images[..., None] * 255 / 16).astype(np.uint8), digits.target
    test = hold_out_test_set(labels)
    names = digits.target_names.astype(str)
    return Arrays(images[~test], labels[~test], images[test], labels[test], names)
