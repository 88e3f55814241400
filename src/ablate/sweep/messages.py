"""What the command and its workers tell each other."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from ablate.spec.svm import SvmSpec
from ablate.store.run import StoredRun
from ablate.sweep.jobs import Job


@dataclass(frozen=True)
class Task:
    action: Literal["rehearse", "complete", "time_inference", "extract_features", "fit_svm"]
    job: Job
    stored: StoredRun
    twin: StoredRun | None = None
    svm: SvmSpec | None = None
    features: Path | None = None
    """Where the run's features are to be written, or read by its SVMs."""

    @property
    def key(self) -> str:
        """Sent with each message, since a worker may have several tasks."""
        return self.svm.id if self.svm else self.job.id


@dataclass(frozen=True)
class Update:
    """News of a task that goes on."""

    kind: Literal["training", "epoch", "scoring", "warning"]
    value: Any


@dataclass(frozen=True)
class Ending:
    """Besides `ok`, `failed` and `crashed`:

    `busy`: another command has the run. `fatal`: no other run would fare better.
    `displaced`: its worker was stopped for another run's failure.
    `crowded`: the GPU's memory ran out. This one never leaves the worker.
    """

    kind: Literal["ok", "busy", "failed", "fatal", "crashed", "displaced", "crowded"]
    value: Any = None
    details: str = ""
