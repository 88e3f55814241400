"""What a `Trainer` holds of a run between epochs: optimisers, schedulers, callbacks, counters."""

from typing import Any

import pytorch_lightning as pl
import torch
from torch.optim import Optimizer

from ablate.training.run import Run


def capture(trainer: pl.Trainer, run: Run) -> dict[str, Any]:
    return {
        "steps": trainer.global_step,
        "parts": [part.state_dict() for part in _parts(trainer, run)],
    }


def set_counters(trainer: pl.Trainer, run: Run) -> None:
    """So that `current_epoch` and `global_step` go on where they were."""
    epochs: Any = trainer.fit_loop.epoch_progress.current
    epochs.ready = epochs.started = epochs.processed = epochs.completed = len(run.history)
    steps, loop = run.driver_state["steps"] if run.driver_state else 0, trainer.fit_loop.epoch_loop
    loop.automatic_optimization.optim_progress.optimizer.step.total.completed = steps
    loop.manual_optimization.optim_step_progress.total.completed = steps


def load(trainer: pl.Trainer, run: Run) -> None:
    if run.driver_state:
        for part, state in zip(_parts(trainer, run), run.driver_state["parts"], strict=True):
            part.load_state_dict(state)
        for optimizer in trainer.optimizers:
            _match_layouts(optimizer)


def _parts(trainer: pl.Trainer, run: Run) -> list[Any]:
    schedulers = [config.scheduler for config in trainer.lr_scheduler_configs]
    callbacks = trainer.callbacks  # type: ignore[attr-defined]
    return [*trainer.optimizers, *schedulers, *filter(None, [run.scheduler]), *callbacks]


def _match_layouts(optimizer: Optimizer) -> None:
    """A fused step pairs values by address, so each moment needs its parameter's memory layout."""
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if torch.is_tensor(value) and value.dim() > 1 and value.shape == parameter.shape:
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
