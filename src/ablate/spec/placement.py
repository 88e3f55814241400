"""Where and how one worker computes.

It is no `Spec`, since a worker that forks for each run does so sooner without pydantic.
"""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Placement:
    device: str
    threads: int
    workers_on_device: int
    fast_path: bool
    group: tuple[str, ...] = ()
    """Under DDP, the device of each rank."""
    rank: int = 0
    lanes: int | None = None
    """On a GPU, how many runs the worker advances in turns. Without it, a `Trainer` has each."""
    stands_in: bool = False
    """Whether the worker is one of those that take the runs which a worker with lanes cannot."""
    visible_gpus: tuple[str, ...] | None = None
    """For code that chooses its own devices: the only ones that it is shown."""
