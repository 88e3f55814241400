"""The command's side of W&B: where runs go, and what is there already.

Only the writer imports W&B, which takes a second. It is a process that can fail on its own.
"""

import configparser
import contextlib
import functools
import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self
from urllib.parse import urlsplit

from ablate.console import say
from ablate.reports.presentation import presentation_of
from ablate.spec.digest import digest
from ablate.spec.settings import WandbSettings
from ablate.store.run import StoredRun
from ablate.store.store import Store
from ablate.store.sweep import FIRST_TASK, Manifest

PUBLIC_SERVER = "https://api.wandb.ai"
"""The store's name for W&B's own service, under whichever address W&B reaches it."""
WANDB_KEYS = {"wandb": "mode", "wandb.project": "project", "wandb.entity": "entity"}
# The threads that OpenBLAS starts on import would spin on the cores that the sweep needs.
FOR_WANDB = {"WANDB_ERROR_REPORTING": "false", "OPENBLAS_NUM_THREADS": "1"}
LOGGED_OUT = 3
LOGIN_CHECK = f"""
import os, wandb
os._exit(0 if wandb.login(prompt=False, verify=False) else {LOGGED_OUT})
"""


@dataclass(frozen=True)
class Destination:
    mode: str
    project: str
    entity: str | None
    server: str

    @property
    def key(self) -> str:
        """What the store notes about a run that has been logged here."""
        if self.mode == "online":
            return f"{urlsplit(self.server).hostname}/{self.entity or ''}/{self.project}"
        return f"offline/{self.project}"


def resolve(settings: WandbSettings) -> Destination:
    return start_resolving(settings)()


def start_resolving(settings: WandbSettings) -> Callable[[], Destination]:
    """The function returned waits for the answer, so that other work can go on meanwhile."""
    server, mode = _own_setting("base_url") or PUBLIC_SERVER, str(settings.mode)
    if mode == "auto":
        mode = _own_setting("mode") or "online"
    check = _start_login_check() if mode == "online" else None

    def destination() -> Destination:
        # A check that fails, as on a malformed key, leaves it to the writer to say why.
        is_online = check is not None and check.wait() != LOGGED_OUT
        chosen = mode if is_online or mode == "disabled" else "offline"
        return Destination(chosen, settings.project, settings.entity, server)

    return destination


def _own_setting(name: str) -> str | None:
    """From the environment, or from the files that `wandb offline` and `wandb login` write."""
    home = Path(os.environ.get("WANDB_CONFIG_DIR") or Path.home() / ".config" / "wandb")
    files = configparser.ConfigParser(interpolation=None, strict=False)
    files.read([home / "settings", Path("wandb/settings"), Path(".wandb/settings")])
    return os.environ.get(f"WANDB_{name.upper()}") or files.get("default", name, fallback=None)


def _start_login_check() -> subprocess.Popen[bytes]:
    """Only W&B knows all the places where it keeps a login."""
    # Unless it is silent, W&B asks its server for the user's name.
    quiet = {"WANDB_MODE": "online", "WANDB_SILENT": "true"}
    return subprocess.Popen(
        [sys.executable, "-P", "-c", LOGIN_CHECK],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **quiet, **FOR_WANDB},
    )


SWEEP_JOURNAL = "wandb-sweeps"


def wandb_run_id(stored: StoredRun) -> str:
    """A resumed run keeps its id. One trained anew gets another, as W&B never reuses one."""
    return f"{stored.id}-{stored.provenance().get('attempt', 'none')}"


def state(stored: StoredRun) -> str:
    return f"{wandb_run_id(stored)} {stored.outcome().status}"


def is_logged(stored: StoredRun, destination: Destination) -> bool:
    return stored.wandb_destinations().get(destination.key) == state(stored)


def sweep_entry(manifest: Manifest, destination: Destination) -> str:
    return f"{destination.key} {wandb_sweep_id(manifest)}"


def wandb_sweep_id(manifest: Manifest) -> str:
    store = Store.at(manifest.store)
    rows = [
        [variant.labels, [state(store.run(run_id)) for run_id in variant.run_ids]]
        for variant in manifest.variants
    ]
    imported = [manifest.imported.plain()] if manifest.imported else []
    return f"sweep-{digest([rows, manifest.analysis.plain(), manifest.looks, *imported])}"


def study_entry(folder: Path, destination: Destination) -> str:
    return f"{destination.key} {wandb_study_id(folder)}"


def wandb_study_id(folder: Path) -> str:
    return f"study-{digest((folder / 'summary.csv').read_text(encoding='utf-8'))}"


SECONDS_TO_CLOSE_WHEN_STOPPED = 5
FALLBACKS = {"online": "offline", "offline": "disabled"}


class WandbLog:
    def __init__(self, settings: WandbSettings, folder: Path) -> None:
        self.asked_for_online = settings.mode == "online"
        self.await_destination = start_resolving(settings)
        self.folder = folder.absolute()
        self.process: subprocess.Popen[bytes] | None = None
        self.names: dict[StoredRun, str] = {}
        self.manifest: Manifest | None = None
        self.last_study: tuple[str, Store] | None = None
        self.sent_anything = self.failed = False

    @functools.cached_property
    def destination(self) -> Destination:
        destination = self.await_destination()
        if self.asked_for_online and destination.mode != "online":
            say("W&B: not logged in, so logging offline. `wandb login` changes that.", "yellow")
        return destination

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error:
            self._close(SECONDS_TO_CLOSE_WHEN_STOPPED)
            return
        while not self._close(timeout=None):  # the writer limits each of its own waits
            self._fall_back()
        if self.failed and self.last_study:
            say("The W&B server lacks this study's summary. The same command sends it.", "yellow")
        elif self.failed:
            command = shlex.join(["ablate", "sync", str(self.folder)])
            say(f"The W&B server lacks some results. To send them: {command}", "yellow")

    def run(self, stored: StoredRun, name: str) -> None:
        """Brings a run's W&B run up to date with the store."""
        if self.process and self.process.poll() is not None:
            self._close(timeout=0)
            self._fall_back()
        if self.destination.mode == "disabled" or is_logged(stored, self.destination):
            return
        if (config := stored.config()) and presentation_of(
            config.get("task", FIRST_TASK)
        ).logs_runs:
            self.names[stored] = name
            self._send({"run": str(stored.folder), "name": name})

    def expect(self, manifest: Manifest) -> None:
        """If it is only for this summary, the writer starts W&B while the report is drawn."""
        if presentation_of(manifest.task).logs_runs:
            return
        # One that is logged anywhere is likely a repeat, which need not wait for the login check.
        name, logged = wandb_sweep_id(manifest), Store.at(manifest.store).recall(SWEEP_JOURNAL)
        if not any(each.endswith(name) for each in logged) and self.destination.mode != "disabled":
            self._send({"prepare": "sweep"})

    def sweep(self, manifest: Manifest) -> None:
        """Also sends those of the sweep's runs that have not been logged here."""
        store = Store.at(manifest.store)
        has_runs = presentation_of(manifest.task).logs_runs and self.destination.mode != "disabled"
        for variant in manifest.variants if has_runs else []:
            for stored in map(store.run, variant.run_ids):
                if stored.outcome().status != "unfinished":
                    self.run(stored, variant.name if variant.labels else "")
        self.manifest = manifest
        if self.destination.mode == "disabled":
            return
        if sweep_entry(manifest, self.destination) not in store.recall(SWEEP_JOURNAL):
            self._send({"sweep": str(self.folder)})

    def study(self, title: str, store: Store) -> None:
        """The summary and report in the folder, unless the same summary has been logged here."""
        self.last_study = title, store
        entry = study_entry(self.folder, self.destination)
        if self.destination.mode != "disabled" and entry not in store.recall(SWEEP_JOURNAL):
            self._send({"study": title, "store": str(store.folder)})

    def _fall_back(self) -> None:
        """In a new process, because W&B holds on to the ids of the runs that it failed on."""
        self.failed, failed_at = True, self.destination
        self.destination = replace(failed_at, mode=FALLBACKS[failed_at.mode])
        say(f"W&B: logging is {self.destination.mode} from here on.", "yellow")
        for stored, name in list(self.names.items()):
            if not is_logged(stored, failed_at):
                self.run(stored, name)
        if self.manifest:
            self.sweep(self.manifest)
        if self.last_study:
            self.study(*self.last_study)

    def _start(self) -> subprocess.Popen[bytes]:
        if self.process is None:
            arguments = [json.dumps(asdict(self.destination)), str(self.folder)]
            self.process = subprocess.Popen(
                [sys.executable, "-m", "ablate.reports.wandb.writer", *arguments],
                stdin=subprocess.PIPE,
                env={**os.environ, **FOR_WANDB},
                start_new_session=True,
            )
        return self.process

    def _send(self, message: dict[str, str]) -> None:
        pipe = self._start().stdin
        assert pipe
        self.sent_anything = True
        with contextlib.suppress(BrokenPipeError):
            pipe.write(json.dumps(message).encode() + b"\n")
            pipe.flush()

    def _close(self, timeout: float | None) -> bool:
        """Whether the writer did all that it was asked to."""
        process, self.process = self.process, None
        if process is None or process.stdin is None:
            return True
        try:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.close()
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(timeout)
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
        return process.wait() == 0
