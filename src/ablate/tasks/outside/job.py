"""One run of a user's function or application, and how such runs share the machine."""

import functools
import os
import shutil
import subprocess
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from ablate import machine
from ablate.errors import UserError
from ablate.execution.job import Job
from ablate.spec.digest import digest
from ablate.spec.placement import Placement
from ablate.store.run import StoredRun

# These are slow to import, and code has no need to configure them first. So a worker imports
# them once for all its runs. Keras, say, must wait until the code has chosen its backend.
SHARED_LIBRARIES = frozenset(
    "torch torchvision torchmetrics lightning pytorch_lightning numpy pandas scipy sklearn "  # noqa: SIM905
    "wandb".split()
)
GPU_LIBRARIES = frozenset(
    "torch lightning pytorch_lightning transformers jax tensorflow keras cupy".split()  # noqa: SIM905
)
ALL_GPUS = -1


@dataclass(frozen=True, kw_only=True)
class OutsideJob(Job):
    RUNTIME = "ablate.tasks.outside.runtime:OutsideRuntime"
    REHEARSES = False

    task: str
    spec: dict[str, Any]
    """All that decides the result, but for the seed and for what the code loads and reads."""
    family: str
    """The hash of `spec`."""
    revision: str
    packages: frozenset[str]
    """Those that the code is known to import."""
    search_path: tuple[str, ...]
    timeout: float | None
    devices: int = 1
    """How many processes or GPUs the run's own config asks for."""
    stays_on_cpu: bool = False

    @abstractmethod
    def call(self, stored: StoredRun) -> None:
        """Runs the user's code in this process, and tells what it returned."""

    @functools.cached_property
    def id(self) -> str:
        return f"{digest([self.family, self.revision, self.seed])}-000000"

    @functools.cached_property
    def variant(self) -> str:
        return digest([self.family, self.revision])

    @property
    def code(self) -> str:
        return self.task  # each run has a process of its own, so any two may share a worker

    def preload(self) -> tuple[str, ...]:
        libraries = sorted(self.packages & SHARED_LIBRARIES)
        return (
            f"{__package__}.before_preload",
            *libraries,
            type(self).__module__,
            f"{__package__}.preload",
        )

    def progress(self, figures: Mapping[str, float]) -> str:
        # Never a test score, so that nobody is tempted to steer by it.
        shown = [name for name in figures if name.startswith("val_")][:2]
        return "".join(f", {name} {figures[name]:.4g}" for name in shown)

    @classmethod
    def place(cls, jobs: Sequence[Self], settings: Any, bytes_each: float) -> list[Placement]:
        gpus, cores = visible_gpus(), machine.cores()
        asked = max(len(gpus) or 1 if job.devices == ALL_GPUS else job.devices for job in jobs)
        each = asked if settings.gpus is None else settings.gpus
        wants_gpus = any(job.packages & GPU_LIBRARIES and not job.stays_on_cpu for job in jobs)
        uses_gpus = bool(settings.gpus or (gpus and each and wants_gpus))
        if uses_gpus and each > len(gpus):
            raise UserError(f"Each run asks for {each} GPUs, but {len(gpus)} are visible.")
        shares = [gpus[i : i + each] for i in range(0, len(gpus) - each + 1, each)] if each else []
        processes = max(asked, each)
        fitting = min(cores // (settings.threads or 1), int(machine.memory_bytes() / bytes_each))
        room = len(shares) if uses_gpus else fitting // processes
        workers = min(len(jobs), settings.workers or max(room, 1))
        return [
            Placement(
                device="cuda" if uses_gpus else "cpu",
                threads=settings.threads or max(cores // (workers * processes), 1),
                workers_on_device=-(-workers // len(shares)) if uses_gpus else workers,
                fast_path=False,
                visible_gpus=shares[index % len(shares)] if shares else (),
            )
            for index in range(workers)
        ]


def visible_gpus() -> tuple[str, ...]:
    """As CUDA_VISIBLE_DEVICES names them. No framework is imported to find out."""
    if (listed := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        return tuple(each for each in listed.replace(",", " ").split() if each != "-1")
    if not shutil.which("nvidia-smi"):
        return ()
    listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, text=True).stdout
    return tuple(map(str, range(sum(line.startswith("GPU ") for line in listing.splitlines()))))
