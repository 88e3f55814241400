"""Drives a run with Lightning's `Trainer`."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
from pytorch_lightning.plugins.environments import LightningEnvironment
from torch import Tensor
from torch.optim import Optimizer

from ablate.training.run import Run

STEPS_BETWEEN_CHECKS = 25


class RunModule(pl.LightningModule):
    def __init__(
        self, run: Run, on_steps: Callable[[float], None], on_epoch: Callable[[], None]
    ) -> None:
        super().__init__()
        self.run = run
        self.classifier = run.classifier
        self.on_steps = on_steps
        self.on_epoch = on_epoch

    def configure_optimizers(self) -> Optimizer:
        return self.run.optimizer

    def train_dataloader(self) -> range:
        # The run holds the images and their order, so a batch is only its number.
        return range(len(self.run.batches))

    def on_train_epoch_start(self) -> None:
        self.run.start_epoch()

    def training_step(self, batch: int) -> Tensor:
        return self.run.loss(batch)

    def on_before_optimizer_step(self, optimizer: Optimizer) -> None:
        self.run.before_update()

    def on_train_batch_end(self, outputs: Any, batch: int, batch_idx: int) -> None:
        self.run.after_update()
        if (batch + 1) % STEPS_BETWEEN_CHECKS == 0:
            self.run.check_loss()
            self.on_steps((batch + 1) / len(self.run.batches))

    def on_train_epoch_end(self) -> None:
        self.run.finish_epoch()
        self.on_epoch()
        self.trainer.should_stop = self.run.finished


def fit(run: Run, on_steps: Callable[[float], None], on_epoch: Callable[[], None]) -> None:
    """Trains until the run's stopping rule ends it. `on_steps` gets the share of the epoch done."""
    if run.finished:
        return
    for name in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=run.device.type,
            devices=[run.device.index] if run.device.type == "cuda" else 1,
            max_epochs=-1,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            # Or, inside a SLURM job, Lightning would take the workers for ranks of one run.
            plugins=[LightningEnvironment()],
        )
        trainer.fit(RunModule(run, on_steps, on_epoch))
    # The trainer leaves everything on the CPU.
    run.classifier.to(run.device)
