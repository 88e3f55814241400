"""What the benchmarks share: timing a command from its start to its exit."""

import atexit
import contextlib
import functools
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import psutil

from ablate import machine
from ablate.paths import data_dir
from ablate.tasks.images.data.prepare import prepare

HERE = Path(__file__).absolute().parent
PEERS_PYTHON = HERE.parent / ".venv-peers/bin/python"


def timed(arguments, folder, python=sys.executable, status=0, **environment):
    started = time.perf_counter()
    ran = subprocess.run(
        [python, *map(str, arguments)],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
    )
    if ran.returncode != status:
        sys.exit((ran.stdout + ran.stderr).decode())
    return time.perf_counter() - started


class Sliced:
    """A command that runs only during its turns, so that several can meet the same drift.

    A shared machine's speed can change by half within minutes, which would hide a few percent.
    """

    def __init__(self, arguments, folder, **environment):
        self.start = functools.partial(
            subprocess.Popen, [sys.executable, *arguments], cwd=folder, env=os.environ | environment
        )
        self.log, self.process = folder / "benchmark.log", None
        self.paused, self.seconds = set(), 0.0
        atexit.register(self._resume)  # so that Ctrl-C leaves nothing paused for ever

    def take_turn(self, seconds):
        """Whether it has more to do."""
        started = time.perf_counter()
        if not self.process:
            with self.log.open("wb") as log:
                self.process = self.start(stdout=log, stderr=log)
        self._resume()
        try:
            if status := self.process.wait(seconds):
                sys.exit(f"{self.log.read_text()[-4000:]}\nIt ended with status {status}.")
        except subprocess.TimeoutExpired:
            self._pause()
        self.seconds += time.perf_counter() - started
        return self.process.returncode is None

    def _resume(self):
        while self.paused:
            with contextlib.suppress(psutil.NoSuchProcess):
                self.paused.pop().resume()

    def _pause(self):
        root = psutil.Process(self.process.pid)
        while running := {root, *root.children(recursive=True)} - self.paused:
            self.paused |= running
            for process in running:
                with contextlib.suppress(psutil.NoSuchProcess):
                    process.suspend()


def wall_and_cpu(command, folder):
    """CPU seconds depend less on what else the machine does. Workers are asked while they live."""
    used = {}
    with ThreadPoolExecutor(1) as thread:
        wall = thread.submit(timed, command, folder)
        while not wait([wall], timeout=0.25).done:
            for process in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    used[process.pid] = sum(process.cpu_times()[:2])
    return wall.result(), sum(used.values())


def prepared(name):
    path = data_dir() / f"{name}.npz"
    return path if path.exists() else prepare(name, data_dir())


def describe_machine():
    print(f"{machine.cpu_name()}, {machine.cores()} cores, bf16: {machine.cpu_has_bf16()}")
