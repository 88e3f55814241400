"""Drives a run with Lightning's `Trainer`."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import pytorch_lightning as pl
import torch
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
            sync_batchnorm=on_gpus and run.ranks.count > 1,  # for torchvision's layers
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
