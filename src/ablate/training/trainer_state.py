"""What a `Trainer` holds of a run between epochs: optimisers, schedulers, callbacks, counters."""

from typing import Any

import pytorch_lightning as pl

from ablate.training import driver_state
from ablate.training.run import Run


def capture(trainer: pl.Trainer, run: Run) -> None:
    driver_state.capture(run, _parts(trainer, run), trainer.global_step)


def set_counters(trainer: pl.Trainer, run: Run) -> None:
    """So that `current_epoch` and `global_step` go on where they were."""
    epochs: Any = trainer.fit_loop.epoch_progress.current
    epochs.ready = epochs.started = epochs.processed = epochs.completed = len(run.history)
    steps, loop = run.driver_state["steps"] if run.driver_state else 0, trainer.fit_loop.epoch_loop
    loop.automatic_optimization.optim_progress.optimizer.step.total.completed = steps
    loop.manual_optimization.optim_step_progress.total.completed = steps


def load(trainer: pl.Trainer, run: Run) -> None:
    driver_state.load(run, _parts(trainer, run))


def _parts(trainer: pl.Trainer, run: Run) -> list[Any]:
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return [*trainer.optimizers, *schedulers, *filter(None, [run.scheduler]), *callbacks]
