"""One run in a worker: its module and data on a device, and the history of its epochs.

An engine trains the module, and calls `start_epoch`, `note_step`, `note_validation` and
`finish_epoch` as it goes. The engines are Lightning's `Trainer` and, on a GPU, `gpu/turns.py`.
"""

import functools
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import pytorch_lightning as pl
import torch
from torch import Tensor
from torch.nn import functional

from ablate.errors import UserError
from ablate.spec.placement import Placement
from ablate.tasks.images.classifier import ImageClassifier, build_classifier
from ablate.tasks.images.data.augment import NONE, augment
from ablate.tasks.images.data.cache import CachedData
from ablate.tasks.images.datamodule import Batch, ImageDataModule, load_splits
from ablate.tasks.images.engines.cpu.swap import kernels_work, use_fast_functions, use_fast_layers
from ablate.tasks.images.models.build import kernels
from ablate.tasks.images.models.normalize import Normalize
from ablate.tasks.images.network_spec import CustomModel, StagedModel
from ablate.tasks.images.pruning.masks import Masks
from ablate.tasks.images.pruning.rounds import as_trained
from ablate.tasks.images.spec import RunSpec
from ablate.tasks.images.training.endings import Endings
from ablate.tasks.images.training.epochs import NextEpoch, WeightUpdates, next_epoch
from ablate.tasks.images.training.fine_tuning import freeze, load_pretrained
from ablate.tasks.images.training.frozen_features import FrozenFeatures
from ablate.tasks.images.training.input_statistics import fit_normalization
from ablate.tasks.images.training.optimizers import add_penalty_gradient, penalty
from ablate.tasks.images.training.randomness import seed_defaults, stream_seed
from ablate.tasks.images.training.ranks import Ranks, synchronise_batch_norm

SCALER_KEY = "MixedPrecision"
"""Under which a Lightning checkpoint keeps the loss scaler's state."""
EPOCHS_BETWEEN_ROUNDS = 10**6
FIRST_LOSS_SCALE = 2.0**12
"""From torch's own 2¹⁶, the first steps overflow and are skipped."""


def loss_of(classifier: ImageClassifier, batch: Batch) -> Tensor:
    return classifier.training_step(batch, 0)


class Diverged(Exception):
    """The loss or the predictions are no longer finite."""


class Run:
    def __init__(
        self,
        spec: RunSpec,
        data: CachedData,
        placement: Placement,
        followers: Sequence[RunSpec] = (),
    ) -> None:
        torch.set_num_threads(placement.threads)
        self.given_spec, spec = spec, as_trained(spec)
        self.spec, self.placement, self.ranks = spec, placement, Ranks.of(placement)
        self.device = device = torch.device(placement.device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        self.data, self.splits = data, load_splits(spec, data, device)
        if spec.watches_validation and not len(self.splits["val"]):
            raise UserError("These classes have no validation image to stop by. Add epochs=N.")
        if spec.scored_epoch and not len(self.splits["val"]):
            raise UserError("These classes have no validation image for scored_epoch=best.")
        # From the dense run's own initial weights, training from scratch would be a lottery ticket.
        seed_defaults(stream_seed(spec.seed, "init", int(bool(spec.pruning))))
        self.classifier = build_classifier(spec)
        load_pretrained(self.classifier.network, spec)
        if isinstance(first := self.classifier.network[0], Normalize):
            fit_normalization(first, self.splits["train"], spec.dataset.digest)
        last = self.classifier.network[-1]
        self.module = last if isinstance(last, pl.LightningModule) else self.classifier
        """What is trained. A user's own LightningModule is scored as the classifier's network."""
        self.has_own_hooks = bool(
            spec.callbacks or spec.module or spec.datamodule or self.module is last
        )
        self.fast_paths = self._place_classifier()
        self.features = self._share_features()
        self.datamodule = self._build_datamodule()
        self.kernels = kernels(self.classifier.network) if self.module is not last else []
        if spec.backbone:  # the penalty on frozen ones is a constant that would dwarf the loss
            self.kernels = [each for each in self.kernels if each.requires_grad]
        # Sums over the epoch. They are reset in place, since a CUDA graph holds on to them.
        self.loss_sum, self.right, self.val_loss_sum, self.val_right = self.sums = [
            torch.zeros((), dtype=torch.float64, device=device) for _ in range(4)
        ]
        in_fp16 = spec.precision == "fp16"
        self.scaler = torch.amp.GradScaler(device.type, FIRST_LOSS_SCALE, enabled=in_fp16)
        self.history: list[dict[str, float]] = []
        self.logged: dict[str, str] = {}
        """For each name that the user's code has logged, the split that it is about."""
        self.updates = WeightUpdates(self.classifier.network)
        has_masks = spec.pruning and spec.pruning.has_masks
        self.masks = Masks(self.classifier.network) if has_masks else None
        self.endings = Endings(self.classifier, spec, followers, self.ranks, self.has_own_hooks)
        self.finished = False
        self.checkpoint: dict[str, Any] | None = None
        """What to go on from, with the keys of a Lightning checkpoint."""

    @property
    def upcoming(self) -> NextEpoch | None:
        return next_epoch(self.spec.stopping, self.history)

    def start_epoch(self, learning_rate: float) -> None:
        upcoming, epoch = self.upcoming, len(self.history)
        if self.spec.pruning:  # or each round would repeat the dense run's batches
            epoch += self.spec.pruning.rounds * EPOCHS_BETWEEN_ROUNDS
        # Without one, a callback has added a pass, as weight averaging does for batch norm.
        self.phase = upcoming.phase if upcoming else None
        is_augmented = upcoming.augmented if upcoming else not self.spec.stopping.unaugmented_tail
        augmentation = self.spec.augmentation if is_augmented else NONE
        self.datamodule.start_epoch(epoch, augmentation, is_mixed=is_augmented)
        seed_defaults(stream_seed(self.spec.seed, "dropout", epoch) ^ self.ranks.index)
        for total in self.sums:
            total.zero_()
        self.counts = dict.fromkeys(("loss", "right", "val"), 0)
        self.learning_rate, self.started = learning_rate, self.clock()
        self.updates.start_epoch()

    def note_step(self, loss: Tensor, labels: Tensor) -> None:
        self.loss_sum.add_(loss.detach().reshape(()), alpha=len(labels))
        self.counts["loss"] += len(labels)
        logits, self.classifier.train_logits = self.classifier.train_logits, None
        if logits is not None and labels.shape == logits.shape[:1]:
            self.right += (logits.argmax(1) == labels).sum()
            self.counts["right"] += len(labels)

    def note_validation(self, logits: Tensor, labels: Tensor) -> None:
        probs = logits.softmax(1)
        losses = functional.nll_loss(probs.clamp(min=1e-30).log(), labels, reduction="sum")
        self.val_loss_sum += losses
        self.val_right += (probs.argmax(1) == labels).sum()
        self.counts["val"] += len(labels)

    @torch.no_grad()
    def validate(self, logits_of: Callable[[Tensor], Tensor]) -> None:
        """Without a `Trainer`."""
        self.val_loss_sum.zero_()
        self.val_right.zero_()
        self.counts["val"] = 0
        self.classifier.eval()
        for images, labels in self.datamodule.val_dataloader():
            self.note_validation(logits_of(images), labels)
        self.classifier.train()

    def validate_followers(self, logits_of: Callable[[Tensor], Tensor]) -> Iterator[None]:
        """After `finish_epoch`, so that it is not timed. It yields while the device works."""
        for decay, track in self.endings.others.items():
            with track.in_use():
                self.validate(logits_of)
            yield
            try:
                track.note(self.validation_scores())
            except Diverged:  # which its own training will show
                del self.endings.tracks[decay]

    def validation_scores(self) -> dict[str, float]:
        loss = self._mean(self.val_loss_sum, "val")
        if self.counts["val"] and not math.isfinite(loss):
            raise Diverged(f"the predictions became NaN in epoch {len(self.history) + 1}")
        return {"val_loss": loss, "val_acc": self._mean(self.val_right, "val")}

    def train_loss(self) -> float:
        """The epoch's mean so far. This waits for the device, so it is not for every step."""
        loss = self._mean(self.loss_sum, "loss")
        if self.counts["loss"] and not math.isfinite(loss):
            raise Diverged(f"the loss became {loss} in epoch {len(self.history) + 1}")
        return loss

    def finish_epoch(self) -> None:
        if self.phase is None:
            return
        epoch, train_loss = len(self.history) + 1, self.train_loss()
        if self.scaler.get_scale() < 2**-8:  # every step is being skipped
            raise Diverged(f"the gradients overflow in fp16 in epoch {epoch}; try precision=fp32")
        if self.spec.regularization and self.kernels:
            with torch.no_grad():
                train_loss += penalty(self.spec.regularization, self.kernels).item()
        row = {
            "epoch": epoch,
            "phase": self.phase,
            "lr": self.learning_rate,
            "train_loss": train_loss,
            "train_acc": self._mean(self.right, "right"),
            **(scores := self.validation_scores()),
        }
        self.endings.own.note(scores)
        self.updates.finish_epoch(epoch)
        self.history.append(row | {"seconds": self.clock() - self.started})

    def add_penalty_gradient(self) -> None:
        if self.spec.regularization:
            add_penalty_gradient(self.spec.regularization, self.kernels)
        if self.masks:
            self.masks.apply_to_gradients()

    @functools.cached_property
    def optimizer(self) -> torch.optim.Optimizer:
        """For steps without a `Trainer`, which would ask the module for one."""
        return self.classifier.make_optimizer(self.classifier)

    def sample_batch(self) -> Batch:
        """For trying steps out. This spoils the run."""
        if self.spec.teachers:
            shape = (len(self.splits["train"]), self.spec.outputs)
            self.datamodule.teacher_probs = (
                self.loss_sum.new_full((), 1 / shape[1]).float().expand(shape)
            )
        self.start_epoch(learning_rate=0)
        return self.datamodule.train_batch(self.datamodule.order[self.datamodule.train_bounds()[0]])

    def find_gradients(self, batch: Batch, find_loss: Callable[..., Tensor] = loss_of) -> None:
        """A step without a `Trainer`, up to the optimiser's part."""
        self.optimizer.zero_grad()
        self.scaler.scale(loss := find_loss(self.classifier, batch)).backward()
        self.scaler.unscale_(self.optimizer)
        self.note_step(loss, batch[1])
        self.add_penalty_gradient()
        if self.spec.gradient_clip:  # the call that Lightning makes for `gradient_clip_val`
            weights = [each for group in self.optimizer.param_groups for each in group["params"]]
            torch.nn.utils.clip_grad_norm_(weights, self.spec.gradient_clip)

    def update(self) -> None:
        self.scaler.step(self.optimizer)
        self.scaler.update()
        if self.masks:
            self.masks.apply()
        self.endings.after_step()

    def warm_up(self, images: int = 2) -> None:
        """A pass that leaves the run as it is. It loads the kernels, so no epoch pays for that."""
        try:
            if (total := self.classifier.eval()(self._pixels(images)).sum()).requires_grad:
                total.backward()
        finally:
            self.classifier.train().zero_grad()

    def note_fast_path(self, name: str) -> None:
        self.fast_paths += [name] * (name not in self.fast_paths)

    def clock(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()  # other runs have other streams
        return time.perf_counter()

    def _pixels(self, count: int) -> Tensor:
        images = self.splits["train"].images(slice(min(count, self.spec.batch_size)))
        return augment(images, NONE, torch.Generator())

    def _mean(self, total: Tensor, counted: str) -> float:
        both = self.ranks.sum(torch.stack([total, total.new_tensor(self.counts[counted])]))
        return (both[0] / both[1]).item()

    def _place_classifier(self) -> list[str]:
        """Moves it to the device, in the fastest form that it works in. Returns the fast paths."""
        spec, placement, classifier = self.spec, self.placement, self.classifier
        if placement.group:
            synchronise_batch_norm(classifier.network)
        classifier.to(self.device)
        # A user's hooks may call `view` on weights, as torch's pruning does.
        self._lay_out_weights(
            torch.contiguous_format if self.has_own_hooks else torch.channels_last
        )
        is_custom = isinstance(spec.model, CustomModel)
        try:
            if is_custom or spec.module or spec.model.kind == "timm":
                self.warm_up()
        except RuntimeError:  # the model calls `view` on its maps
            classifier.memory_format = torch.contiguous_format
            self._lay_out_weights(torch.contiguous_format)
        can_fuse = placement.fast_path and placement.device == "cpu"
        can_fuse &= spec.precision != "fp16"
        paths = {
            spec.precision: spec.precision != "fp32",
            "channels_last": classifier.memory_format == torch.channels_last,
            "fused_layers": can_fuse and kernels_work(),
        }
        if paths["fused_layers"] and not is_custom:
            use_fast_layers(classifier.network)
        classifier.frozen_norms = freeze(classifier.network, spec) if spec.frozen else []
        if paths["fused_layers"] and not isinstance(spec.model, StagedModel):
            # A user's hooks might ask for second derivatives, which nothing here could foresee.
            sample = self._pixels(2 if spec.has_fixed_body else 16)  # batch statistics need more
            is_used = not self.has_own_hooks and use_fast_functions(classifier, sample)
            paths["fused_layers"] = is_used or not is_custom
        classifier.train()
        paths["cuda_graph_refused"] = placement.stands_in
        return [name for name, is_used in paths.items() if is_used]

    def _share_features(self) -> FrozenFeatures | None:
        spec = self.spec
        if not (spec.has_fixed_features and self.placement.fast_path) or self.has_own_hooks:
            return None
        arguments = (spec, self.classifier, self.splits, self.data.folder, self.fast_paths)
        if features := FrozenFeatures.of(*arguments):
            self.splits = {n: replace(s, features=features.at) for n, s in self.splits.items()}
            self.note_fast_path("frozen_features")
        return features

    def _lay_out_weights(self, memory_format: torch.memory_format) -> None:
        for weight in self.classifier.network.parameters():
            if weight.dim() == 4:
                copy = torch.empty_like(weight, memory_format=memory_format)
                weight.data = copy.copy_(weight.data)

    def _build_datamodule(self) -> ImageDataModule:
        spec = self.spec
        datamodule = (spec.datamodule.build if spec.datamodule else ImageDataModule)(
            splits=self.splits,
            batch_size=spec.batch_size,
            augmentation=spec.augmentation,
            seed=spec.seed,
            memory_format=self.classifier.memory_format,
            ranks=self.ranks,
            # What a user logs on one rank is then about all the images.
            shares_validation=not self.has_own_hooks,
            **{key: each for key in ("mix", "balance") if (each := getattr(spec, key))},
        )
        if not isinstance(datamodule, ImageDataModule):
            raise UserError("datamodule._target_ must be a subclass of ablate.ImageDataModule.")
        return datamodule
