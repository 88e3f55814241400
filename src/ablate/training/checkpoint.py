"""A run's state as tensors and JSON, with nothing pickled."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ablate.files import write_bytes
from ablate.training.run import Run

PREFIX = "state/"


def save_weights(run: Run, path: Path) -> None:
    """With the history, so that the weights alone are enough to score the run again."""
    _write(run, path, _course(run))


def save_checkpoint(run: Run, path: Path) -> None:
    _write(run, path, {**_course(run), "driver": run.driver_state})


def _course(run: Run) -> dict[str, Any]:
    return {"history": run.history, "stopped": run.stopped, "updates": run.updates.epochs}


def restore(run: Run, path: Path) -> bool:
    """Loads a checkpoint or final weights. False, with the run untouched, if they are damaged."""
    try:
        with safe_open(path, "pt") as file:
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
            state = _decode(json.loads(file.metadata()["state"]), tensors)
    except (SafetensorError, ValueError):
        return False
    weights = {name: tensor for name, tensor in tensors.items() if not name.startswith(PREFIX)}
    run.classifier.network.load_state_dict(weights)
    run.history, run.stopped = state["history"], state["stopped"]
    run.driver_state = state.get("driver")
    run.updates.epochs = state.get("updates", [])
    return True


def _write(run: Run, path: Path, state: dict[str, Any]) -> None:
    tensors = run.classifier.network.state_dict()
    metadata = {"state": json.dumps(_encode(state, tensors))}
    # Copies, because safetensors refuses tied weights.
    copies = {
        name: tensor.new_empty(tensor.shape, device="cpu").copy_(tensor)
        for name, tensor in tensors.items()
    }
    write_bytes(path, save(copies, metadata))


def _encode(value: Any, tensors: dict[str, Tensor]) -> Any:
    """JSON, in which each object is a tag for a type that JSON lacks or would blur."""
    if isinstance(value, Tensor):
        tensors[name := f"{PREFIX}{len(tensors)}"] = value.detach()
        return {"tensor": name}
    if isinstance(value, dict):  # as pairs, since an optimiser's keys are numbers
        return {"dict": [_encode(list(item), tensors) for item in value.items()]}
    if isinstance(value, tuple):
        return {"tuple": _encode(list(value), tensors)}
    if isinstance(value, list):
        return [_encode(item, tensors) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(value: Any, tensors: dict[str, Tensor]) -> Any:
    if isinstance(value, list):
        return [_decode(item, tensors) for item in value]
    if not isinstance(value, dict):
        return value
    ((tag, content),) = value.items()
    if tag == "tensor":
        return tensors[content]
    return (dict if tag == "dict" else tuple)(_decode(content, tensors))
