"""One run's folder."""

import contextlib
import csv
import errno
import fcntl
import io
import os
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO, Any, Literal

from ablate.errors import UserError
from ablate.files import PARTIAL_SUFFIX, read_json, write_json, write_text
from ablate.inputs.record import Inputs

FORMAT_VERSION = 1

Status = Literal["done", "failed", "diverged", "unfinished"]
Record = dict[str, Any]


class Claimed(Exception):
    """Another process is working on the run."""


_claims: set[IO[bytes]] = set()


def _leave_claims_to_parent() -> None:
    """A forked process shares these locks, and might outlive their owner."""
    while _claims:
        _claims.pop().close()


os.register_at_fork(after_in_child=_leave_claims_to_parent)


@dataclass(frozen=True)
class Outcome:
    status: Status
    result: Record
    """For a run that is done: its metrics, counts and timings."""
    message: str = ""
    damaged: bool = False

    @property
    def is_settled(self) -> bool:
        """A diverged run would diverge again. A failed one may have met a passing fault."""
        return self.status in ("done", "diverged")


@dataclass(frozen=True)
class StoredRun:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def checkpoint_path(self) -> Path:
        return self.folder / "checkpoint.safetensors"

    @property
    def weights_path(self) -> Path:
        return self.folder / "weights.safetensors"

    def sibling(self, run_id: str) -> "StoredRun":
        return StoredRun(self.folder.with_name(run_id))

    def config(self) -> Record:
        """`spec`, the command's flat `choices`, and what is known of the data."""
        return self.read("config.json")

    def provenance(self) -> Record:
        return self.read("provenance.json")

    def inputs(self) -> Inputs | None:
        """What the user's code loaded and read, if the run has any and that was recorded."""
        return Inputs(**record) if (record := self.read("inputs.json")) else None

    def wandb_destinations(self) -> Record:
        return self.read("wandb.json")

    def history(self) -> list[dict[str, float]]:
        try:
            with (self.folder / "history.csv").open(newline="") as file:
                rows = list(csv.DictReader(file))
            return [{key: float(value or "nan") for key, value in row.items()} for row in rows]
        except (FileNotFoundError, ValueError, TypeError):
            return []

    def outcome(self) -> Outcome:
        ending = self.read("result.json")
        if not ending:
            if (self.folder / "result.json").exists():
                return Outcome("unfinished", {}, "result.json is damaged", damaged=True)
            return Outcome("unfinished", {})
        for name, size in ending["files"].items():
            if _size_of(f"{self.folder}/{name}") != size:
                return Outcome("unfinished", {}, f"{name} is damaged or missing", damaged=True)
        return Outcome(ending["status"], ending["result"], ending["message"])

    def has_progress(self) -> bool:
        """Whether anything in the folder would be used instead of being computed again."""
        if self.checkpoint_path.exists() or self.weights_path.exists():
            return True
        return self.outcome().is_settled

    @contextlib.contextmanager
    def claim(self) -> Iterator[None]:
        """The system releases the lock of a process that dies, so no claim outlives its owner."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # Not with filelock, whose hooks double the cost of each fork.
        with (self.folder / ".lock").open("a+b", buffering=0) as file:
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except (BlockingIOError, PermissionError) as error:
                raise Claimed(self.id) from error
            except OSError as error:
                if error.errno != errno.ENOSYS:
                    raise
                advice = "Mount it with the flock option, or choose another store=."
                raise UserError(f"{self.folder.parent} has no file locks. {advice}") from error
            _claims.add(file)
            try:
                yield
            finally:
                _claims.discard(file)

    def begin(self, config: Record, provenance: Record) -> None:
        for leftover in self.folder.glob(f".*{PARTIAL_SUFFIX}"):  # of an owner that was killed
            leftover.unlink(missing_ok=True)
        self.write("config.json", config)
        self.write("provenance.json", provenance)
        (self.folder / "result.json").unlink(missing_ok=True)

    def write_history(self, history: list[dict[str, float]]) -> None:
        self.write_rows("history.csv", history)

    def write_inputs(self, inputs: Inputs) -> None:
        if inputs != self.inputs():
            self.write("inputs.json", asdict(inputs))

    def note_wandb_destination(self, destination: str, token: str) -> None:
        self.write("wandb.json", {**self.wandb_destinations(), destination: token})

    def finish(self, result: Record, files: Sequence[str] = ()) -> None:
        """Written last: a run is done once this names its files, and they have those sizes."""
        paths = [self.folder / name for name in ("config.json", "provenance.json", *files)]
        # The token tells this result from another one under the same id, after `stale=retrain`.
        result = {**result, "token": uuid.uuid4().hex[:12]}
        self._end("done", result, "", {path.name: path.stat().st_size for path in paths})
        self.checkpoint_path.unlink(missing_ok=True)

    def diverge(self, message: str) -> None:
        self._end("diverged", {}, message, {})
        self.checkpoint_path.unlink(missing_ok=True)

    def fail(self, message: str, details: str = "") -> None:
        """Takes the claim itself, since the process that met the fault may be gone."""
        with contextlib.suppress(Claimed), self.claim():
            if not self.outcome().is_settled:
                write_text(self.folder / "error.txt", details or message)
                self._end("failed", {}, message, {})

    def write_rows(self, name: str, rows: list[Record]) -> None:
        text = io.StringIO()
        writer = csv.DictWriter(
            text, list(dict.fromkeys(key for row in rows for key in row)), lineterminator="\n"
        )
        writer.writeheader()
        writer.writerows(rows)
        write_text(self.folder / name, text.getvalue())

    def _end(self, status: Status, result: Record, message: str, files: dict[str, int]) -> None:
        ending = {"status": status, "message": message, "result": result, "files": files}
        self.write("result.json", ending)

    def write(self, name: str, record: Record) -> None:
        write_json(self.folder / name, {"format": FORMAT_VERSION, **record})

    def read(self, name: str) -> Record:
        """Empty if the file is absent or damaged."""
        try:
            record = read_json(f"{self.folder}/{name}")
        except (FileNotFoundError, NotADirectoryError, ValueError):
            return {}
        if (version := record.pop("format", FORMAT_VERSION)) > FORMAT_VERSION:
            raise UserError(
                f"{self.folder} was written by a newer ablate (store format {version}; this one "
                f"reads up to {FORMAT_VERSION}). Upgrade ablate, or choose another store=."
            )
        return record


def _size_of(path: str) -> int | None:
    """Without pathlib, which would take half the time of reading a large sweep's outcomes."""
    try:
        return os.stat(path).st_size  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
