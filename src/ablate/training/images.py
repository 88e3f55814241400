"""A run's three splits, on its device."""

from dataclasses import dataclass

import torch
from torch import Tensor

from ablate.data.cache import CachedData
from ablate.data.splits import make_splits
from ablate.errors import UserError
from ablate.spec.run import RunSpec


@dataclass(frozen=True)
class ImageSet:
    """Some rows of an array that is shared, so that no split is a copy."""

    source: Tensor
    rows: Tensor
    labels: Tensor

    def __len__(self) -> int:
        return len(self.rows)

    def images(self, positions: Tensor | slice) -> Tensor:
        return self.source.index_select(0, self.rows[positions])


def load_splits(spec: RunSpec, data: CachedData, device: torch.device) -> dict[str, ImageSet]:
    def on_device(array: object) -> Tensor:
        return torch.as_tensor(array).to(device)

    x_train, x_test = on_device(data.load("x_train")), on_device(data.load("x_test"))
    y_train, y_test = data.load("y_train"), data.load("y_test")
    splits = make_splits(spec, y_train, y_test)
    return {
        "train": ImageSet(x_train, on_device(splits.train), on_device(y_train[splits.train])),
        "val": ImageSet(x_train, on_device(splits.val), on_device(y_train[splits.val])),
        "test": ImageSet(x_test, on_device(splits.test), on_device(y_test[splits.test])),
    }


def batch_bounds(count: int, batch_size: int, ranks: int = 1) -> list[slice]:
    """A last batch with under two images a rank joins the one before: batch norm needs two."""
    if count < 2 * ranks:
        raise UserError(f"The training split has {count} images, and needs at least {2 * ranks}.")
    starts = range(0, count - 2 * ranks + 1, batch_size)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], count], strict=True)]
