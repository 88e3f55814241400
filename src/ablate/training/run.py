"""All that one run remembers, and the steps that advance it. A driver calls these in order."""

import math
import time
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.optim.lr_scheduler import ReduceLROnPlateau

from ablate.data.augment import NONE, augment
from ablate.data.cache import CachedData
from ablate.errors import UserError
from ablate.models.build import kernels
from ablate.spec.run import RunSpec, Views
from ablate.spec.settings import Placement
from ablate.training.classifier import Classifier
from ablate.training.images import batch_bounds, load_splits
from ablate.training.optimizers import build_optimizer, build_scheduler
from ablate.training.randomness import generator, seed_defaults, stream_seed
from ablate.training.ranks import Ranks
from ablate.training.regularization import add_penalty_gradient, penalty
from ablate.training.scoring import accuracy, log_loss, predict
from ablate.training.stopping import next_epoch
from ablate.training.updates import WeightUpdates

ONE_VIEW = Views()


class Diverged(Exception):
    """The loss or the predictions are no longer finite."""


class Run:
    def __init__(self, spec: RunSpec, data: CachedData, placement: Placement) -> None:
        torch.set_num_threads(placement.threads)
        self.spec = spec
        self.device = device = torch.device(placement.device)
        if device.type == "cuda":
            torch.cuda.set_device(device)
        self.ranks = Ranks.of(placement)
        self.placement = placement
        self.splits = load_splits(spec, data, device)
        if spec.watches_validation and not len(self.splits["val"]):
            raise UserError("These classes have no validation image to stop by. Add epochs=N.")
        self.batches = batch_bounds(len(self.splits["train"]), spec.batch_size, self.ranks.count)
        self.classifier = Classifier(spec, placement)
        self.kernels = kernels(self.classifier)
        self.optimizer = build_optimizer(spec.optimizer, self.classifier)
        steps = len(self.batches) * spec.stopping.epochs
        self.scheduler = spec.schedule and build_scheduler(spec.schedule, self.optimizer, steps)
        self.teacher_probs: Tensor | None = None
        self.criterion = spec.loss.as_function() if spec.loss else None
        if isinstance(self.criterion, torch.nn.Module):
            self.criterion.to(device)
        # These are reset in place, since a captured step holds on to them.
        self.draws = torch.Generator(device)
        self.loss_sum = torch.zeros((), dtype=torch.float64, device=device)
        self.right = torch.zeros((), dtype=torch.int64, device=device)
        self.history: list[dict[str, float]] = []
        self.updates = WeightUpdates(self.classifier.network)
        self.stopped = False
        self.driver_state: dict[str, Any] | None = None
        """Optimisers and the like, as of the last finished epoch."""

    @property
    def finished(self) -> bool:
        return self.stopped or next_epoch(self.spec.stopping, self.history) is None

    def build_callbacks(self) -> list[Any]:
        return [callback.build() for callback in (self.spec.callbacks or {}).values()]

    def warm_up(self) -> None:
        """Loads or compiles the kernels without changing the run, so no epoch pays for that."""
        pixels = augment(self.splits["train"].images(slice(2)), NONE, torch.Generator())
        self.classifier.eval()(pixels).sum().backward()
        self.classifier.train().zero_grad()

    def start_epoch(self) -> None:
        upcoming = next_epoch(self.spec.stopping, self.history)
        assert upcoming is not None
        seed, epoch = self.spec.seed, len(self.history)
        self.phase = upcoming.phase
        self.augmentation = self.spec.augmentation if upcoming.augmented else NONE
        shuffler = generator(seed, "order", epoch, torch.device("cpu"))
        self.order = torch.randperm(len(self.splits["train"]), generator=shuffler).to(self.device)
        self.draws.manual_seed(stream_seed(seed, "augmentation", epoch))
        seed_defaults(stream_seed(seed, "dropout", epoch) ^ self.ranks.index)
        self.loss_sum.zero_()
        self.right.zero_()
        self.has_loss = False
        self.learning_rate = float(self.optimizer.param_groups[0]["lr"])
        self.started = self.clock()
        self.updates.start_epoch()

    def positions(self, index: int) -> Tensor:
        """Where a batch of this epoch lies in the training split."""
        return self.order[self.batches[index]]

    def batch(self, positions: Tensor) -> tuple[Tensor, Tensor]:
        """This rank's share of the pixels and labels."""
        train = self.splits["train"]
        # Every rank augments the whole batch, so that they see what one device would.
        pixels = self.ranks.share(augment(train.images(positions), self.augmentation, self.draws))
        return self.classifier.laid_out(pixels), train.labels[self.ranks.share(positions)]

    def loss(self, positions: Tensor, pixels: Tensor, labels: Tensor) -> Tensor:
        logits, targets = self.classifier(pixels), labels
        if smoothing := self.spec.label_smoothing:
            others = torch.full_like(logits, 1 / logits.shape[1])
            if self.teacher_probs is not None:
                others = self.teacher_probs[self.ranks.share(positions)]
            truth = torch.zeros_like(logits).scatter_(1, labels[:, None], 1.0)
            targets = truth.lerp(others, smoothing.amount)
        loss = (self.criterion or functional.cross_entropy)(logits, targets)
        self.note_loss(loss, len(labels))
        self.right += (logits.argmax(1) == labels).sum()
        # DDP averages over ranks, whose shares of a batch may differ by an image.
        weight = len(labels) * self.ranks.count / len(positions)
        return loss if weight == 1 else loss * weight

    def note_loss(self, loss: Tensor, images: int) -> None:
        self.loss_sum.add_(loss.detach(), alpha=images)
        self.has_loss = True

    def find_gradients(self, positions: Tensor) -> None:
        """A step up to the optimiser's part, for a caller without a `Trainer`."""
        self.optimizer.zero_grad()
        self.loss(positions, *self.batch(positions)).backward()
        self.before_update()

    def before_update(self) -> None:
        if self.spec.regularization:
            add_penalty_gradient(self.spec.regularization, self.kernels)

    def after_update(self) -> None:
        if self.scheduler and self.spec.schedule and self.spec.schedule.interval == "step":
            self.scheduler.step()

    def check_loss(self) -> float:
        """The epoch's total so far. This waits for the device, so it is not for every step."""
        total = self.ranks.sum(self.loss_sum).item()
        if not math.isfinite(total):
            raise Diverged(f"the loss became {total} in epoch {self._epoch_number}")
        return total

    def finish_epoch(self) -> None:
        count, val = len(self.splits["train"]), self.splits["val"]
        # What a user's own training step does is known only by the loss that it returns.
        is_ours = self.classifier.own_module is None
        train_loss = self.check_loss() / count if self.has_loss else math.nan
        if self.spec.regularization and is_ours:
            with torch.no_grad():
                train_loss += penalty(self.spec.regularization, self.kernels).item()
        val_loss = val_acc = math.nan
        if len(val):
            probs = predict(self.classifier, val, ONE_VIEW, self.spec.seed, self.ranks)
            if not probs.isfinite().all():
                raise Diverged(f"the predictions became NaN in epoch {self._epoch_number}")
            val_loss, val_acc = log_loss(probs, val.labels.cpu()), accuracy(probs, val.labels.cpu())
        if isinstance(self.scheduler, ReduceLROnPlateau):
            self.scheduler.step(val_acc)
        elif self.scheduler and self.spec.schedule and self.spec.schedule.interval == "epoch":
            self.scheduler.step()
        self.updates.finish_epoch(self._epoch_number)
        self.history.append(
            {
                "epoch": self._epoch_number,
                "phase": self.phase,
                "lr": self.learning_rate if is_ours else math.nan,
                "train_loss": train_loss,
                "train_acc": int(self.ranks.sum(self.right)) / count if is_ours else math.nan,
                "val_loss": val_loss,
                "val_acc": val_acc,
                "seconds": self.clock() - self.started,
            }
        )

    def clock(self) -> float:
        if self.device.type == "cuda":
            torch.cuda.current_stream(self.device).synchronize()  # other runs have other streams
        return time.perf_counter()

    @property
    def _epoch_number(self) -> int:
        return len(self.history) + 1
