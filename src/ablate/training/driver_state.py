"""A run's optimisers, schedulers and callbacks between epochs, in a form that both drivers read."""

from typing import Any

import torch
from torch.optim import Optimizer

from ablate.training.run import Run


def capture(run: Run, parts: list[Any], steps: int) -> None:
    run.driver_state = {"steps": steps, "parts": [part.state_dict() for part in parts]}


def load(run: Run, parts: list[Any]) -> None:
    states = run.driver_state["parts"] if run.driver_state else []
    # Not strict: a `Trainer` ends the list with a callback of ours that has no state.
    for part, state in zip(parts, states, strict=False):
        part.load_state_dict(state)
        if isinstance(part, Optimizer):
            _match_layouts(part)


def _match_layouts(optimizer: Optimizer) -> None:
    """A fused step pairs values by address, so each moment needs its parameter's memory layout."""
    for parameter, state in optimizer.state.items():
        for name, value in state.items():
            if torch.is_tensor(value) and value.dim() > 1 and value.shape == parameter.shape:
                state[name] = torch.empty_like(parameter, dtype=value.dtype).copy_(value)
