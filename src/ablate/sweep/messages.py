"""What the command and its workers tell each other."""

from dataclasses import dataclass
from typing import Any, Literal

from ablate.store.run import StoredRun
from ablate.sweep.jobs import Job


@dataclass(frozen=True)
class Task:
    action: Literal["rehearse", "complete", "time_inference"]
    job: Job
    stored: StoredRun
    twin: StoredRun | None = None


@dataclass(frozen=True)
class Update:
    """News of a task that goes on."""

    kind: Literal["training", "epoch", "scoring", "warning"]
    value: Any


@dataclass(frozen=True)
class Ending:
    """`busy`: another command has the run. `fatal`: no other run would fare better."""

    kind: Literal["ok", "busy", "failed", "fatal", "crashed"]
    value: Any = None
    details: str = ""
