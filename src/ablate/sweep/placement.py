"""How many workers a sweep gets, and on which devices."""

import functools
import shutil
from pathlib import Path

from ablate import machine
from ablate.errors import UserError
from ablate.spec.settings import Placement, Settings

MOST_THREADS = 16
"""A small network's step gains nothing from more."""
BYTES_PER_WORKER = 1.5e9


@functools.cache
def gpus_with_bf16() -> list[bool]:
    """For each visible GPU, whether it computes in bf16 natively."""
    if not (Path("/dev/nvidiactl").exists() or shutil.which("nvidia-smi")):
        return []
    import torch  # takes a second, so only where there is a driver

    return [torch.cuda.get_device_capability(i)[0] >= 8 for i in range(torch.cuda.device_count())]


def has_bf16(settings: Settings) -> bool:
    return all(gpus_with_bf16()) if uses_gpus(settings) else machine.cpu_has_bf16()


def uses_gpus(settings: Settings) -> bool:
    wanted = settings.trainer.accelerator
    if wanted == "gpu" and not gpus_with_bf16():
        raise UserError("trainer=gpu needs a CUDA GPU, and torch sees none.")
    return wanted != "cpu" and bool(gpus_with_bf16())


def place_workers(settings: Settings, runs: int) -> list[Placement]:
    cores = machine.cores()
    if uses_gpus(settings):
        devices = [f"cuda:{index}" for index in range(len(gpus_with_bf16()))]
        room = len(devices)
    else:
        devices = ["cpu"]
        room = min(cores // (settings.threads or 1), int(machine.memory_bytes() / BYTES_PER_WORKER))
    workers = min(runs, settings.workers or max(room, 1))
    assigned = [devices[index % len(devices)] for index in range(workers)]
    threads = settings.threads or min(max(cores // workers, 1), MOST_THREADS)
    return [
        Placement(
            device=device,
            threads=threads,
            workers_on_device=assigned.count(device),
            fast_path=settings.fast_path,
        )
        for device in assigned
    ]
