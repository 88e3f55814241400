"""Data sets at their input size, as files that all workers map into memory."""

import functools
import hashlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray
from PIL import Image

from ablate.errors import UserError
from ablate.files import atomic, read_json, write_json
from ablate.leases import entry_folder, hold
from ablate.paths import cache_dir
from ablate.spec.digest import digest
from ablate.tasks.images.data import collection as leaks
from ablate.tasks.images.data.collection import TEST, TRAIN, VAL, Collection, rgb_fingerprints
from ablate.tasks.images.data.images import shape_image
from ablate.tasks.images.data.pixels import PixelRange
from ablate.tasks.images.data.splits import TEST_SHARE, Splits, deal_roles, hold_out, make_splits
from ablate.tasks.images.spec import Dataset, DataSource, RunSpec

BYTES_AT_A_TIME = 2**25
ARRAYS = ("images", "labels", "roles", "groups")
ONLY_FOR_TRAINING = "augment.py"

Reader = Callable[[Path], Collection]
"""It is given a folder for whatever it cannot hold in memory."""


@dataclass(frozen=True)
class CachedData:
    folder: Path
    dataset: Dataset
    crop: bool
    train_count: int
    test_count: int
    test_digest: str
    """Of the test set before it was resized."""
    test_was_given: bool
    class_names: tuple[str, ...]
    notices: tuple[str, ...]
    origins: tuple[str, ...]
    """Where the training, validation and test images came from. Empty for a split not given."""
    title: str
    pixel_range: PixelRange | None
    fingerprints_name: str

    def test_set(self, spec: RunSpec) -> str:
        """Equal for runs that are scored on the same images, fold by fold."""
        classes = f"/classes {digest(spec.classes, 8)}" if spec.classes else ""
        if spec.folds:
            return f"{self.test_digest}/{spec.subset}/{spec.folds} folds{classes}"
        return f"{self.test_digest}/{min(spec.subset or self.test_count, self.test_count)}{classes}"

    def names_of(self, spec: RunSpec) -> list[str]:
        return [self.class_names[index] for index in spec.classes or range(spec.outputs)]

    def load(self, name: str) -> ndarray:
        # Copy-on-write: shared like a read-only map, which torch would warn about.
        return np.load(self.folder / f"{name}.npy", mmap_mode="c")

    def fingerprints(self) -> ndarray:
        """(images, forms): of each as it was given, in 8 bits, and at the input size."""
        return self.load(self.fingerprints_name)

    def has_given_validation(self, splits: Splits) -> bool:
        return bool((self.load("roles")[splits.val] == VAL).any())

    def splits(self, spec: RunSpec) -> Splits:
        labels, roles, groups = map(self.load, ("labels", "roles", "groups"))
        return make_splits(spec, labels, roles, groups, self.test_was_given)


def cached(source: DataSource, version: object, read: Reader) -> CachedData:
    """`read` is called only if this `version` of the source has not been cached."""
    key = digest([version, source.plain(), _reading_code()])
    with entry_folder(cache_dir() / "arrays", key) as root:
        index = root / f"{key}.json"
        facts = read_json(index) if index.exists() else None
        if facts is None or facts["bytes"] != _size_on_disk(root, facts):
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=root) as scratch:
                facts = _write(read(Path(scratch)), source, Path(scratch))
            write_json(index, facts)
        hold(root / facts["dataset"]["digest"])
    dataset, texts = Dataset(name=source.name, **facts["dataset"]), map(tuple, facts["texts"])
    pixel_range = facts["pixel_range"] and PixelRange(*facts["pixel_range"])
    fields: list = [*facts["splits"], *texts, facts["title"], pixel_range, facts["fingerprints"]]
    return CachedData(root / dataset.digest, dataset, source.crop, *fields)


def cached_splits(spec: RunSpec) -> tuple[ndarray, Splits] | None:
    """A run's images and splits by its digest alone, if the cache still holds them."""
    folder = cache_dir() / "arrays" / spec.dataset.digest
    try:
        images, labels, roles, groups = (
            np.load(folder / f"{name}.npy", mmap_mode="r") for name in ARRAYS
        )
    except (OSError, ValueError, EOFError):
        return None
    for test_was_given in (True, False):
        if _hash(images, labels, roles, groups, np.array(test_was_given)) == folder.name:
            return images, make_splits(spec, labels, roles, groups, test_was_given)
    return None


@functools.cache
def _reading_code() -> str:
    files = sorted(Path(__file__).parent.glob("*.py"))
    return digest([path.read_text("utf-8") for path in files if path.name != ONLY_FOR_TRAINING])


def _size_on_disk(root: Path, facts: dict) -> int:
    folder = root / facts["dataset"]["digest"]
    paths = (folder / f"{name}.npy" for name in (*ARRAYS, facts["fingerprints"]))
    return sum(path.stat().st_size for path in paths if path.exists())


def _write(data: Collection, source: DataSource, scratch: Path) -> dict:
    images = _copy_at_size(data, source, scratch / "images.npy")
    groups, roles = np.arange(len(images)), data.roles.copy()
    notices: list[str] = []
    if source.resplit:
        if source.path:
            raise UserError("dataset.resplit is for the named data sets. Use fold= on your own.")
        roles = deal_roles(len(roles), source.resplit)
    if source.path:  # a published data set keeps its published splits, whatever their faults
        leaks.check_shared_classes(data)
        copies = data.fingerprints_of(np.arange(len(images)))
        groups = leaks.inseparable(data, copies)
        notices = data.notices + leaks.findings(data, copies)
    if not (test_was_given := bool((roles == TEST).any())):
        train = np.flatnonzero(roles == TRAIN)
        roles[train[hold_out(data.labels[train], groups[train], TEST_SHARE)]] = TEST
    small: dict[str, ndarray] = {
        "labels": data.labels.astype(np.int64),
        "roles": roles.astype(np.int8),
        "groups": groups,
    }
    folder = scratch.with_name(_hash(images, *small.values(), np.array(test_was_given)))
    # Named by content, since other originals can give the same images and so share the folder.
    prints = _fingerprints(data, images)
    prints_name = f"fingerprints-{_hash(prints)}"
    for name, array in (*small.items(), (prints_name, prints)):
        with atomic(folder / f"{name}.npy") as file:
            np.save(file, array)
    (scratch / "images.npy").replace(folder / "images.npy")
    test = np.flatnonzero(roles == TEST)
    facts = {
        "dataset": {
            "digest": folder.name,
            "size": source.size,
            "channels": images.shape[3],
            "classes": len(data.class_names),
        },
        "splits": [
            len(roles) - len(test),
            len(test),
            _hash(small["labels"][test], data.fingerprints_of(test)),
            test_was_given,
        ],
        "texts": [data.class_names, notices, _origins(data, source)],
        "title": _title(data, source),
        "pixel_range": data.pixel_range,
        "fingerprints": prints_name,
    }
    return facts | {"bytes": _size_on_disk(folder.parent, facts)}


def _fingerprints(data: Collection, at_size: ndarray) -> ndarray:
    forms = [rgb_fingerprints(data.images) if data.fingerprints is None else data.fingerprints]
    if data.raw_fingerprints is not None:
        forms.append(np.where(data.raw_fingerprints == 0, forms[0], data.raw_fingerprints))
    if data.resized or data.images.shape[1:] != at_size.shape[1:]:
        forms.append(rgb_fingerprints(at_size))
    return np.stack(forms, 1)


def _origins(data: Collection, source: DataSource) -> list[str]:
    if source.resplit:
        return ["dealt anew from all images"] * 3
    given = data.origins if source.path else dict.fromkeys(data.origins, "published split")
    return [given.get(role, "") for role in (TRAIN, VAL, TEST)]


def _title(data: Collection, source: DataSource) -> str:
    name = Path(source.path).expanduser().absolute().name if source.path else source.name
    return f"{name} ({data.label_origin})" if data.label_origin else name


def _copy_at_size(data: Collection, source: DataSource, path: Path) -> ndarray:
    rows = np.arange(len(data.images)) if data.rows is None else data.rows
    shape = (len(rows), source.size, source.size, data.images.shape[3])
    step = max(BYTES_AT_A_TIME // max(data.images[0].size, int(np.prod(shape[1:]))), 1)
    # Written, not mapped: a full disk then gives an error and not a crash.
    with atomic(path) as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        for start in range(0, len(rows), step):
            file.write(_resize(data.images[rows[start : start + step]], source).tobytes())
    return np.load(path, mmap_mode="r")


def _resize(images: ndarray, source: DataSource) -> ndarray:
    if images.shape[1:3] == (source.size, source.size):
        return images
    resized = np.empty((len(images), source.size, source.size, images.shape[3]), np.uint8)
    for index, channel in np.ndindex(len(images), images.shape[3]):
        plane = shape_image(Image.fromarray(images[index, :, :, channel]), source.size, source.crop)
        resized[index, :, :, channel] = np.asarray(plane)
    return resized


def _hash(*arrays: ndarray) -> str:
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(str(array.shape).encode())
        hasher.update(np.ascontiguousarray(array).data)
    return hasher.hexdigest()[:16]
