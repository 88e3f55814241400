"""What a task tells the core about each run, and what the command and its workers exchange."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Protocol, Self

from ablate.execution.hopeless import Bar
from ablate.execution.placement import place_workers
from ablate.inputs.record import Inputs
from ablate.spec.placement import Placement
from ablate.store.run import StoredRun
from ablate.store.store import Store

if TYPE_CHECKING:  # workers do without pydantic
    from ablate.spec.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Job(ABC):
    """One run that is to be made. It is sent to a worker, so it holds nothing heavy."""

    RUNTIME: ClassVar[str]
    """The `Runtime` class that makes the run, as `module:name`. Only workers import it."""
    PRELOAD: ClassVar[tuple[str, ...]] = ()
    """Modules that the fork server imports once for all workers."""
    REHEARSES: ClassVar[bool] = True
    """Whether a few steps of each variant can be tried before any run starts."""
    NOUN: ClassVar[str] = "run"
    VERB: ClassVar[str] = "train"

    seed: int = 0
    fold: int | None = None
    folds: int | None = None
    name: str = ""
    """The variant's name in this sweep."""
    overrides: tuple[str, ...] = ()
    choices: dict[str, Any] = field(default_factory=dict)
    """Flat: each group's option, the common scalars, and whatever the command set."""
    test_set: str = ""
    """Only variants with the same one are compared."""
    has_validation: bool = True
    cached_data: tuple[Path, ...] = ()
    """Folders in the cache that `clean` must leave to the run."""
    followers: tuple["Job", ...] = ()
    """Runs with the same `training`, whose weights this one is to leave in their folders."""
    epochs: float = 0
    epochs_are_a_guess: bool = False
    is_trial: bool = False
    """Then nothing may show its test scores."""
    bar: Bar | None = None
    """A trial that falls hopelessly short of it is stopped."""
    may_be_skipped: bool = False
    """Whether the sweep goes on if this trial cannot be built."""

    @property
    @abstractmethod
    def id(self) -> str:
        """Two hashes. Runs with the same first one differ only in how they are scored."""

    @property
    @abstractmethod
    def variant(self) -> str:
        """Shared by the runs that differ only in their seed and fold."""

    @property
    def code(self) -> str | None:
        """Equal for the jobs with a user's code that may share a process. None without any."""
        return None

    @property
    def training(self) -> str | None:
        """Equal for the jobs that one training can give their different weights."""
        return None

    @property
    def title(self) -> str:
        return f"{self.name}{f' fold={self.fold}' * bool(self.folds)} seed={self.seed}".strip()

    def preload(self) -> tuple[str, ...]:
        return self.PRELOAD

    @classmethod
    def place(
        cls, jobs: Sequence[Self], settings: "Settings", bytes_each: float
    ) -> list[Placement]:
        """One for each worker."""
        return place_workers(settings, len(jobs), bytes_each)

    @property
    def sources_are(self) -> str:
        """What messages call the runs that this one needs."""
        return "sources"

    def needs(self) -> Sequence["Job"]:
        """The runs that must be done first, and theirs. They are made if the store lacks them."""
        return []

    def sources(self) -> list[str]:
        """The ids of all the runs that this one builds on."""
        return [job.id for job in self.needs()]

    def doubt_about(self, stored: StoredRun) -> str:
        """Why the stored run may not be what this code would give, if there is a reason."""
        return ""

    def departure(self) -> str:
        """What makes the run unlike a published one with the same settings, if anything."""
        return ""

    def progress(self, figures: Mapping[str, float]) -> str:
        """A few words on an epoch's figures or a result, such as a validation score."""
        return ""

    def pinned(self) -> list[str]:
        """Overrides for what was settled here, and another machine might settle otherwise."""
        return []

    def on_node(self, settings: "Settings") -> Self:
        """The same job on a cluster's node, which may not see this machine's cache."""
        return self

    def needs_timing(self, stored: StoredRun) -> bool:
        """Whether the finished run lacks a measurement that needs the machine to itself."""
        return False

    @classmethod  # noqa: B027
    def announce(cls, jobs: Sequence[Self], store: Store, dry_run: bool) -> None:
        """Says what the user should know before these jobs start."""


@dataclass(frozen=True)
class Request:
    action: Literal["rehearse", "run", "time"]
    job: Job
    stored: StoredRun
    twin: StoredRun | None = None
    """A finished run that differs only in how it is scored."""


@dataclass(frozen=True)
class Update:
    """News of a request that goes on: epochs done, an epoch's figures, a share, or a text."""

    kind: Literal["training", "epoch", "scoring", "warning"]
    value: Any


@dataclass(frozen=True)
class Ending:
    """Besides `ok`, `failed` and `crashed`:

    `busy`: another command has the run. `fatal`: no other run would fare better.
    `displaced`: its worker was stopped for another run's failure.
    `crowded`: the GPU's memory ran out. `declined`: the run needs a process of its own.
    These two never leave the pool.
    """

    kind: Literal["ok", "busy", "failed", "fatal", "crashed", "displaced", "crowded", "declined"]
    value: Any = None
    details: str = ""


class RunFailed(Exception):
    """With a message and details, for a failure that happened in another process."""


class Context(Protocol):
    """What a worker gives a run."""

    def tell(self, update: Update) -> None: ...

    def watch(self, spec: dict[str, Any]) -> Callable[[], Inputs | None]:
        """To be called before a user's code is imported. The result tells what that has read."""


class Declined(Exception):
    """Why a run cannot go on in a lane, and so needs a process of its own."""


class Runtime(ABC):
    """A task's side of a worker process."""

    OUT_OF_MEMORY: ClassVar[tuple[type[Exception], ...]] = ()

    def __init__(self, placement: Placement, meeting_file: str) -> None:
        """The ranks of a run that has several find each other through `meeting_file`."""
        self.placement = placement

    @abstractmethod
    def answer(self, request: Request, context: Context) -> Generator[None, None, Any]:
        """Yields wherever another request may have a turn.

        To `run`, it writes the result to the store, whose claim the worker holds. To `rehearse`,
        it returns the seconds for an epoch and for what follows the last one, or None.
        """

    def has_room(self) -> bool:
        """For a further request beside those that have begun."""
        return True

    def tidy(self) -> None:  # noqa: B027
        """Frees what the last request held."""

    def from_lead(self, value: Any) -> Any:
        """The first rank's value, on every rank."""
        return value
