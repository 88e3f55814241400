"""A process for each run, forked from its worker, which nothing that the run starts outlives."""

import atexit
import contextlib
import faulthandler
import gc
import io
import os
import select
import signal
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Generator
from pathlib import Path
from typing import NoReturn

# It reads process groups until its worker is gone, however that came about, and kills the last.
GUARD = 'while read -r line; do last=$line; done; [ -z "$last" ] || kill -9 "-$last"'
SHORTEST_PAUSE, LONGEST_PAUSE = 0.0001, 0.1
ANY_FILE = io.IOBase.__mro__[1]
"""Unlike `IOBase`, it is no abstract class, for which each check is slow."""


class Processes:
    def __init__(self) -> None:
        self.guard = subprocess.Popen(
            ["sh", "-c", GUARD],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            bufsize=0,
            start_new_session=True,
        )
        self.status: int | None = None
        """Of the latest process, as `subprocess` gives it. None if its time ran out."""

    def run(
        self, work: Callable[[], None], log: Path, timeout: float | None
    ) -> Generator[None, None, None]:
        """Yields once the process has started, and now and then while it lives."""
        guard, started = self.guard.stdin, time.monotonic()
        assert guard
        gc.freeze()  # or the child would visit, and so copy, all that it inherits
        lifeline, childs_end = os.pipe()
        # The only other thread waits for the command to end, and holds no lock.
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            child = os.fork()
        if not child:
            os.setsid()
            guard.write(b"%d\n" % os.getpid())
            guard.close()
            _live(work, log)
        os.close(childs_end)
        self.status, ended, pause = None, (0, 0), SHORTEST_PAUSE
        try:
            yield
            while not (ended := os.waitpid(child, os.WNOHANG))[0]:
                if (elapsed := time.monotonic() - started) > (timeout or elapsed):
                    break
                # Often at first, so that even a short trial can be stopped.
                patience = min(0.005 + elapsed / 20, LONGEST_PAUSE)
                # The pipe closes just before the process is gone, unless its code closes it sooner.
                if select.select([lifeline], [], [], patience)[0]:
                    time.sleep(pause)
                    pause = min(2 * pause, LONGEST_PAUSE)
                if elapsed > LONGEST_PAUSE:
                    yield
        finally:  # also when the caller leaves its loop, as for a hopeless trial
            os.close(lifeline)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child, signal.SIGKILL)
            guard.write(b"\n")
            if ended[0]:
                self.status = os.waitstatus_to_exitcode(ended[1])
            else:
                os.kill(child, signal.SIGKILL)  # which may have no group of its own yet
                os.waitpid(child, 0)


def _live(work: Callable[[], None], log: Path) -> NoReturn:
    status = 1
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        file = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
        for stream, number in ((sys.stdout, 1), (sys.stderr, 2)):
            os.dup2(file, number)
            stream.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        faulthandler.enable()
        work()
        _shut_down()
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)


def _shut_down() -> None:
    """What Python does at a program's end, which loggers rely on. It has no public name."""
    threading._shutdown()  # type: ignore[attr-defined]
    atexit.unregister(os._exit)
    atexit._run_exitfuncs()
    files = [each for each in gc.get_objects() if issubclass(type(each), ANY_FILE)]
    for file in (*files, sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            file.flush()
