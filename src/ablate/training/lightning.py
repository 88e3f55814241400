"""Drives a run with Lightning's `Trainer`."""

import logging
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor
from torch.optim import Optimizer

from ablate.errors import UserError
from ablate.training import trainer_state
from ablate.training.run import Run

STEPS_BETWEEN_CHECKS = 25


class RunModule(pl.LightningModule):
    """The training step and optimiser for a network that brings none of its own."""

    def __init__(self, run: Run) -> None:
        super().__init__()
        self.run = run
        self.classifier = run.classifier

    def configure_optimizers(self) -> Optimizer:
        return self.run.optimizer

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classifier(pixels)

    def training_step(self, batch: tuple[Tensor, Tensor], batch_idx: int) -> Tensor:
        return self.run.loss(self.run.positions(batch_idx), *batch)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        self.run.before_update()

    def on_train_batch_end(self, *_: Any) -> None:
        self.run.after_update()


class Batches:
    def __init__(self, run: Run) -> None:
        self.run = run

    def __len__(self) -> int:
        return len(self.run.batches)

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        # Lazy, because Lightning makes this iterator before the epoch has drawn its order.
        return (self.run.batch(self.run.positions(index)) for index in range(len(self)))


class Epochs(pl.Callback):
    """Validation, stopping and checkpoints, whoever's training step it is."""

    def __init__(
        self, run: Run, on_steps: Callable[[float], None], on_epoch: Callable[[], None]
    ) -> None:
        self.run, self.on_steps, self.on_epoch = run, on_steps, on_epoch
        self.reported = len(run.history)

    def on_train_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        trainer_state.load(trainer, self.run)

    def on_train_epoch_start(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        self._report(trainer)
        self.run.start_epoch()

    def on_train_batch_end(
        self, trainer: pl.Trainer, module: pl.LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        if not isinstance(module, RunModule):
            loss = outputs.get("loss") if isinstance(outputs, dict) else outputs
            if loss is not None:
                self.run.note_loss(loss, len(batch[1]))
            elif self.run.spec.stopping.monitor == "train_loss":
                raise UserError("stopping=train_loss needs your training_step to return its loss.")
        if (index + 1) % STEPS_BETWEEN_CHECKS == 0:
            self.run.check_loss()
            self.on_steps((index + 1) / len(self.run.batches))

    def on_train_epoch_end(self, trainer: pl.Trainer, module: pl.LightningModule) -> None:
        self.run.finish_epoch()
        for name in ("val_acc", "val_loss"):  # for a user's schedulers and callbacks to watch
            if not math.isnan(score := self.run.history[-1][name]):
                module.log(name, score)
        trainer.should_stop |= self.run.finished

    def on_train_end(self, trainer: pl.Trainer, _: pl.LightningModule) -> None:
        self.run.stopped = True  # also where a user's callback has ended it
        self._report(trainer)

    def _report(self, trainer: pl.Trainer) -> None:
        """Not at the epoch's end, when other callbacks and schedulers have yet to act on it."""
        if self.reported < len(self.run.history):
            self.reported = len(self.run.history)
            trainer_state.capture(trainer, self.run)
            self.on_epoch()


def fit(run: Run, on_steps: Callable[[float], None], on_epoch: Callable[[], None]) -> None:
    """Trains until the run's stopping rule ends it. `on_steps` gets the share of the epoch done."""
    if run.finished:
        return
    own_module, callbacks = run.classifier.own_module, run.build_callbacks()
    devices = [torch.device(each) for each in run.placement.group or [run.placement.device]]
    on_gpus = run.device.type == "cuda"
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=run.device.type,
            devices=[device.index for device in devices] if on_gpus else len(devices),
            strategy="ddp" if run.ranks.count > 1 else "auto",
            use_distributed_sampler=False,
            sync_batchnorm=on_gpus and run.ranks.count > 1,  # for torch's own layers
            # The classifier casts for itself, but a user's training step goes around it.
            precision="bf16-mixed" if own_module is not None and run.classifier.bf16 else "32-true",
            max_epochs=run.spec.stopping.epochs * (2 if run.spec.stopping.monitor else 1),
            limit_val_batches=0,
            callbacks=[Epochs(run, on_steps, on_epoch), *callbacks],
            logger=False,
            enable_checkpointing=any(isinstance(each, Checkpoint) for each in callbacks),
            enable_progress_bar=False,
            enable_model_summary=False,
            # Or, inside a SLURM job, Lightning would take the workers for ranks of one run.
            plugins=[LightningEnvironment()],
        )
        trainer_state.set_counters(trainer, run)
        trainer.fit(RunModule(run) if own_module is None else own_module, Batches(run))
    # The trainer leaves everything on the CPU.
    run.classifier.to(run.device)
