"""A run's three splits, on its device."""

from dataclasses import dataclass
from pathlib import Path
from weakref import WeakValueDictionary

import torch
from torch import Tensor

from ablate.data.cache import CachedData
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
        rows = self.rows[positions].to(self.source.device)
        return self.source.index_select(0, rows).to(self.rows.device)


def load_splits(spec: RunSpec, data: CachedData, device: torch.device) -> dict[str, ImageSet]:
    images, labels = _images_for(data, device), torch.from_numpy(data.load("labels"))
    if spec.classes:
        labels = torch.searchsorted(torch.tensor(spec.classes), labels)
    return {
        name: ImageSet(images, torch.from_numpy(rows).to(device), labels[rows].to(device))
        for name, rows in vars(data.splits(spec)).items()
    }


_on_gpus: WeakValueDictionary[tuple[Path, torch.device], Tensor] = WeakValueDictionary()


def _images_for(data: CachedData, device: torch.device) -> Tensor:
    """One copy for all runs on a GPU. Of a data set too large for that, each batch is copied."""
    if (shared := _on_gpus.get((data.folder, device))) is not None:
        return shared
    images = torch.from_numpy(data.load("images"))
    if device.type == "cuda" and images.nbytes < torch.cuda.mem_get_info(device)[0] / 4:
        images = _on_gpus[data.folder, device] = images.to(device)
    return images


def batch_bounds(count: int, batch_size: int, ranks: int = 1) -> list[slice]:
    """A last batch with under two images a rank joins the one before: batch norm needs two."""
    if count < 2 * ranks:
        raise UserError(f"The training split has {count} images, and needs at least {2 * ranks}.")
    starts = range(0, count - 2 * ranks + 1, batch_size)
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], count], strict=True)]
