"""A run's state as tensors and JSON, with nothing pickled."""

import json
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from ablate.files import write_bytes
from ablate.training.run import Run

OPTIMIZER_PREFIX = "optimizer/"


def save_weights(run: Run, path: Path) -> None:
    """With the history, so that the weights alone are enough to score the run again."""
    _write(path, run.classifier.network.state_dict(), {"history": run.history})


def save_checkpoint(run: Run, path: Path) -> None:
    tensors, optimizer = run.classifier.network.state_dict(), run.optimizer.state_dict()
    numbers = []
    for index, state in optimizer["state"].items():
        for name, value in state.items():
            if isinstance(value, Tensor):
                tensors[f"{OPTIMIZER_PREFIX}{index}/{name}"] = value
            else:
                numbers.append([index, name, value])
    plain = {
        "history": run.history,
        "param_groups": optimizer["param_groups"],
        "numbers": numbers,
        "scheduler": run.scheduler.state_dict() if run.scheduler else None,
    }
    _write(path, tensors, plain)


def restore(run: Run, path: Path) -> bool:
    """Loads a checkpoint or final weights. False, with the run untouched, if they are damaged."""
    try:
        with safe_open(path, "pt") as file:
            plain = json.loads(file.metadata()["state"])
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
    except (SafetensorError, ValueError):
        return False
    weights = {name: t for name, t in tensors.items() if not name.startswith(OPTIMIZER_PREFIX)}
    run.classifier.network.load_state_dict(weights)
    run.history = plain["history"]
    if "param_groups" in plain:
        _restore_optimizer(run, {n: t for n, t in tensors.items() if n not in weights}, plain)
    return True


def _restore_optimizer(run: Run, tensors: dict[str, Tensor], plain: dict) -> None:
    parameters = [p for group in run.optimizer.param_groups for p in group["params"]]
    state: dict[int, dict] = {}
    for index, name, value in plain["numbers"]:
        state.setdefault(index, {})[name] = value
    for key, tensor in tensors.items():
        _, number, name = key.split("/", 2)
        parameter = parameters[int(number)]
        if tensor.shape == parameter.shape:
            # A fused step pairs values by address, so it needs the parameter's own layout.
            tensor = parameter.detach().clone().copy_(tensor)
        state.setdefault(int(number), {})[name] = tensor
    run.optimizer.load_state_dict({"state": state, "param_groups": plain["param_groups"]})
    if run.scheduler:
        run.scheduler.load_state_dict(plain["scheduler"])


def _write(path: Path, tensors: dict[str, Tensor], plain: dict) -> None:
    contiguous = {name: tensor.cpu().contiguous() for name, tensor in tensors.items()}
    write_bytes(path, save(contiguous, metadata={"state": json.dumps(plain)}))
