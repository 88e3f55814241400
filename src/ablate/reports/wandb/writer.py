"""The process that talks to W&B. It is told which runs have news, and reads that from the store."""

import contextlib
import importlib
import json
import os
import queue
import signal
import sys
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import wandb

from ablate.reports.wandb import content
from ablate.reports.wandb.log import (
    SWEEP_JOURNAL,
    Destination,
    is_logged,
    state,
    study_entry,
    sweep_entry,
)
from ablate.store.run import StoredRun
from ablate.store.store import Store
from ablate.store.sweep import Manifest

PATIENCE = float(os.environ.get("ABLATE_WANDB_PATIENCE", "30"))
"""Seconds to wait for the server before going on offline."""

# Nothing about the machine, its environment or the user's code is collected.
PRIVATE: dict[str, Any] = {
    **dict.fromkeys(("x_disable_stats", "x_disable_machine_info", "x_disable_meta"), True),
    **dict.fromkeys(("disable_git", "disable_code", "sagemaker_disable", "silent"), True),
    **dict.fromkeys(("save_code", "x_save_requirements"), False),
    "console": "off",
}


class Writer:
    def __init__(self, destination: Destination, folder: Path) -> None:
        self.destination = destination
        self.folder = folder
        self.open: dict[StoredRun, tuple[wandb.Run, int]] = {}

    def handle(self, message: dict[str, str]) -> None:
        if "run" in message:
            self._run(StoredRun(Path(message["run"])), message["name"])
        elif "prepare" in message:
            wandb.setup(wandb.Settings(**PRIVATE))
            importlib.import_module("pandas")  # as the first table would
        elif "study" in message:
            run = self._start(content.study_arguments(message["study"], self.folder))
            content.log_study(run, self.folder)
            run.finish()
            entry = study_entry(self.folder, self.destination)
            Store.at(message["store"]).remember(SWEEP_JOURNAL, entry)
        else:
            self._sweep(Path(message["sweep"]))

    def close(self) -> None:
        for run, _ in self.open.values():
            run.finish(exit_code=1)  # it was interrupted
        wandb.teardown()

    def _run(self, stored: StoredRun, name: str) -> None:
        if stored in self.open:
            run, epochs = self.open.pop(stored)
        elif is_logged(stored, self.destination):
            return
        else:
            run = self._start(content.run_arguments(stored, name))
            run.define_metric("epoch/*", step_metric="epoch")
            epochs = max(run.step - 1, 0)  # what the server has of a resumed run
        # Read first: a run that has ended by now has all its epochs in the history.
        status = stored.outcome().status
        epochs = content.log_epochs(run, stored, epochs)
        if status == "unfinished":
            self.open[stored] = (run, epochs)
            return
        content.log_outcome(run, stored)
        run.finish(exit_code=0 if status == "done" else 1)
        stored.note_wandb_destination(self.destination.key, state(stored))

    def _sweep(self, folder: Path) -> None:
        manifest = Manifest.read(folder)
        run = self._start(content.sweep_arguments(manifest))
        run.finish(exit_code=0 if content.log_sweep(run, manifest, folder) else 1)
        Store.at(manifest.store).remember(SWEEP_JOURNAL, sweep_entry(manifest, self.destination))

    def _start(self, arguments: dict[str, Any]) -> wandb.Run:
        online = self.destination.mode == "online"
        limits = {"init_timeout": PATIENCE, "finish_timeout": PATIENCE} if online else {}
        return wandb.init(
            project=self.destination.project,
            entity=self.destination.entity,
            dir=os.environ.get("WANDB_DIR") or self.folder,
            mode="online" if online else "offline",
            resume="allow" if online else None,
            reinit="create_new",
            settings=wandb.Settings(**PRIVATE, **limits, finish_timeout_raises=True),  # type: ignore
            **arguments,
        )


def main(destination: str, folder: str) -> int:
    writer = Writer(Destination(**json.loads(destination)), Path(folder))
    writer.folder.mkdir(parents=True, exist_ok=True)
    os.environ.update(WANDB_MODE=writer.destination.mode, WANDB_SILENT="true")
    try:
        for message in _messages():
            with _deadline():
                writer.handle(message)
        with _deadline():
            writer.close()
    except Exception as error:
        print(f"W&B: {str(error).strip().splitlines()[0]}", file=sys.stderr, flush=True)
        return 1
    return 0


def _messages() -> Iterator[dict[str, str]]:
    """Read by a thread, so that a slow server never fills the pipe and blocks the sweep."""
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()

    def read() -> None:
        for line in sys.stdin:
            lines.put(line)
        lines.put(None)

    threading.Thread(target=read, daemon=True).start()
    return map(json.loads, iter(lines.get, None))


@contextlib.contextmanager
def _deadline() -> Iterator[None]:
    """For the waits that W&B's own time-outs miss. Its service is in this process's group."""
    timer = threading.Timer(3 * PATIENCE + 30, os.killpg, (0, signal.SIGKILL))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


if __name__ == "__main__":
    os._exit(main(*sys.argv[1:]))  # past W&B's exit hook, which would wait for the server again
