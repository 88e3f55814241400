"""How many workers a sweep gets, and on which devices."""

import functools
import os
import platform
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from ablate import machine
from ablate.errors import UserError
from ablate.spec.placement import Placement

if TYPE_CHECKING:  # workers do without pydantic
    from ablate.spec.settings import Settings

NVIDIA_DRIVER, AMD_DRIVER = Path("/dev/nvidiactl"), Path("/dev/kfd")
MOST_THREADS = 16
"""A small network's step gains nothing from more."""
BYTES_PER_WORKER = 1.5e9
MOST_LANES = 12
"""Runs at a time on one GPU, unless `workers` says otherwise. Fewer start if memory is short."""
MOST_PROCESSES = 6
"""On one GPU, for runs that need a process each. Those mostly wait for Python, not for the GPU."""


@functools.cache
def gpus_with_bf16() -> list[bool]:
    """For each visible GPU, whether it computes in bf16 natively."""
    if not _has_nvidia_driver():
        return []
    import torch  # takes a second, so only where there is a driver

    if torch.version.hip:  # a ROCm build, which would pass AMD's GPUs off as CUDA devices
        return []
    return [torch.cuda.get_device_capability(i)[0] >= 8 for i in range(torch.cuda.device_count())]


def unused_gpu() -> str:
    """Why this machine's GPU is left idle, if it has one."""
    if gpus_with_bf16():
        return ""
    untested = "ablate uses only NVIDIA GPUs, as its results have been checked on no others"
    if (platform.system(), platform.machine()) == ("Darwin", "arm64"):
        return f"This machine has an Apple GPU, but {untested}."
    if AMD_DRIVER.exists():
        return f"This machine has an AMD GPU, but {untested}."
    if _has_nvidia_driver() and "CUDA_VISIBLE_DEVICES" not in os.environ:
        return "This machine has NVIDIA's driver, but torch sees no GPU. Is it a build with CUDA?"
    return ""


def _has_nvidia_driver() -> bool:
    return NVIDIA_DRIVER.exists() or bool(shutil.which("nvidia-smi"))


def has_bf16(settings: "Settings") -> bool:
    return all(gpus_with_bf16()) if uses_gpus(settings) else machine.cpu_has_bf16()


def uses_gpus(settings: "Settings") -> bool:
    wanted = settings.trainer.accelerator
    if wanted == "gpu" and not gpus_with_bf16():
        raise UserError(
            f"trainer=gpu needs a CUDA GPU, and torch sees none. {unused_gpu()}".strip()
        )
    return wanted != "cpu" and bool(gpus_with_bf16())


def place_workers(
    settings: "Settings", runs: int, bytes_each: float = BYTES_PER_WORKER
) -> list[Placement]:
    cores, ranks = machine.cores(), settings.trainer.devices
    if uses_gpus(settings):
        gpus = [f"cuda:{index}" for index in range(len(gpus_with_bf16()))]
        if ranks > len(gpus):
            raise UserError(f"trainer.devices={ranks}, but only {len(gpus)} GPUs are visible.")
        groups = [
            tuple(gpus[first : first + ranks]) for first in range(0, len(gpus) - ranks + 1, ranks)
        ]
        if settings.fast_path and ranks == 1:
            return _with_lanes(
                gpus, min(runs, settings.workers or MOST_LANES * len(gpus)), settings
            )
        room = len(groups)
    else:
        groups = [("cpu",) * ranks]
        fitting = int(machine.memory_bytes() / bytes_each)
        room = min(cores // (settings.threads or 1), fitting) // ranks
    workers = min(runs, settings.workers or max(room, 1))
    assigned = [groups[index % len(groups)] for index in range(workers)]
    threads = settings.threads or min(max(cores // (workers * ranks), 1), MOST_THREADS)
    return [
        Placement(
            device=group[0],
            threads=threads,
            workers_on_device=assigned.count(group),
            fast_path=settings.fast_path and ranks == 1,  # fused batch norm is not synchronised
            group=group if ranks > 1 else (),
        )
        for group in assigned
    ]


def stand_ins(placements: Sequence[Placement]) -> list[Placement]:
    """Further workers, which start only for the runs that cannot have a lane."""
    cores = machine.cores() // len(placements)
    fitting = int(machine.memory_bytes() / len(placements) / (2 * BYTES_PER_WORKER))
    workers = []
    for each in placements:
        count = min(each.lanes or 0, MOST_PROCESSES, max(min(cores // each.threads, fitting), 1))
        workers += [replace(each, lanes=None, stands_in=True, workers_on_device=count)] * count
    return workers


def _with_lanes(gpus: list[str], runs: int, settings: "Settings") -> list[Placement]:
    """One worker for each GPU, since the kernels of separate processes do not overlap."""
    shares = {gpu: len(range(index, runs, len(gpus))) for index, gpu in enumerate(gpus[:runs])}
    threads = settings.threads or 1
    return [
        Placement(device=gpu, threads=threads, workers_on_device=lanes, fast_path=True, lanes=lanes)
        for gpu, lanes in shares.items()
    ]
