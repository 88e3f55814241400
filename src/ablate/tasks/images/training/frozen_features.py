"""A frozen backbone's features, computed once for all the epochs and runs that share them."""

import contextlib
import functools
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from filelock import FileLock, Timeout
from torch import Tensor, nn

from ablate.files import atomic
from ablate.machine import cpu_name
from ablate.spec.digest import digest
from ablate.tasks.images.classifier import ImageClassifier
from ablate.tasks.images.data.augment import NONE, augment
from ablate.tasks.images.datamodule import ImageSet
from ablate.tasks.images.edits import present_edits
from ablate.tasks.images.models.head import body_state, head_layers, state_digest
from ablate.tasks.images.network_spec import NetworkSpec
from ablate.tasks.images.spec import RunSpec

BATCHES_PER_FILE = 16
"""Few enough that workers which need the same features can divide them among themselves."""


class FrozenFeatures:
    """What the head is given for each image of a run, shaped (images, features, 1, 1)."""

    def __init__(
        self,
        classifier: ImageClassifier,
        head: nn.Linear,
        images: ImageSet,
        data_folder: Path,
        deciding: list[Any],
    ) -> None:
        self.classifier, self.head, self.images = classifier, head, images
        self.data_folder, self.deciding = data_folder, deciding

    @classmethod
    def of(
        cls,
        spec: RunSpec,
        classifier: ImageClassifier,
        splits: dict[str, ImageSet],
        data_folder: Path,
        fast_paths: list[str],
    ) -> Self | None:
        """None unless the logits are just a linear layer's answer to something fixed."""
        head, *others = head_layers(classifier.network)
        rows = torch.cat([each.rows for each in splits.values()]).unique()
        images = ImageSet(splits["train"].source, rows, labels=rows)
        if others or not isinstance(head, nn.Linear) or spec.dataset.size == 1:
            return None
        layers = [spec.plain().get(key) for key in (*NetworkSpec.model_fields, "own_code")]
        kernels = [*fast_paths, classifier.around_network.__name__]
        features = cls(classifier, head, images, data_folder, [layers, kernels])
        seen, logits = features._pass(slice(2))
        if len(seen) != 1 or seen[0][0].dim() != 2 or not seen[0][1].float().equal(logits):
            return None
        classifier.head_name = next(n for n, m in classifier.network.named_modules() if m is head)
        return features

    def at(self, rows: Tensor) -> Tensor:
        return self.table[torch.searchsorted(self.images.rows, rows)]

    def pretend(self) -> None:
        """For timing a step without waiting for the features. This spoils the run."""
        shape = (len(self.images), self.head.in_features, 1, 1)
        self.table = torch.zeros((), device=self.images.rows.device).expand(shape)

    @functools.cached_property
    def table(self) -> Tensor:
        folder = self.data_folder / "features" / self.key()
        size = BATCHES_PER_FILE * self.images.scoring_batch_size
        table = torch.empty(len(self.images), self.head.in_features, 1, 1)
        left = list(range(0, len(table), size))
        for patience in (0, -1):  # first the parts that no other worker is busy with
            for start in list(left):
                with contextlib.suppress(Timeout):
                    part = table[start : start + size, :, 0, 0]
                    self._fill(part, start, folder / f"{start}.npy", patience)
                    left.remove(start)
        return table.to(self.images.rows.device)

    def _fill(self, part: Tensor, start: int, path: Path, patience: float) -> None:
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(FileLock(path.with_suffix(".lock"), patience))
            except Timeout:
                raise
            except OSError:  # a cache that cannot be written is read as it is
                pass
            with contextlib.suppress(OSError, ValueError, EOFError):
                part.copy_(torch.from_numpy(np.load(path)))
                return
            step = self.images.scoring_batch_size
            for at in range(0, len(part), step):
                part[at : at + step] = self._pass(slice(start + at, start + at + step))[0][0][0]
            with contextlib.suppress(OSError), atomic(path) as file:
                np.save(file, part.numpy())

    @torch.no_grad()
    def _pass(self, positions: slice) -> tuple[list[tuple[Tensor, Tensor]], Tensor]:
        """The input and output of each call of the head, and the logits."""
        seen: list[tuple[Tensor, Tensor]] = []
        with self.head.register_forward_hook(lambda _, x, y: seen.append((x[0], y.clone()))):
            pixels = augment(self.images.images(positions), NONE, torch.Generator())
            return seen, self.classifier(pixels)

    def key(self) -> str:
        """With all that decides their last bits, so that a run is the same whoever made them."""
        device = self.images.rows.device
        machine = torch.cuda.get_device_name(device) if device.type == "cuda" else cpu_name()
        state = body_state(self.classifier.network) | {"rows": self.images.rows}
        software = [*map(version, ("ablate", "torch")), torch.get_num_threads(), present_edits()]
        return digest([self.deciding, state_digest(state), machine, software])
