"""A worker process. Only the fork server imports this, once for all workers."""

import atexit
import ctypes
import errno
import gc
import multiprocessing
import os
import platform
import signal
import sys
import threading
import time
import traceback
from multiprocessing.connection import Connection
from pathlib import Path

import torch
from pytorch_lightning.utilities.exceptions import SIGTERMException

from ablate.errors import UserError
from ablate.spec.identity import code_fingerprint
from ablate.spec.settings import Placement
from ablate.store.run import Claimed
from ablate.sweep.messages import Ending, Task, Update
from ablate.training.checkpoint import restore
from ablate.training.complete import complete
from ablate.training.run import Run
from ablate.training.timing import rehearse, time_inference

UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES)

# Of the code as it is imported now, whatever is edited while the sweep runs.
code_fingerprint()
# Torch's teardown would keep the fork server alive for a second after the command.
atexit.register(os._exit, 0)
# Collecting what imports left would cost every run time, and unshare its pages.
gc.freeze()


def serve(connection: Connection, placement: Placement) -> None:
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _keep_freed_memory()
    # Decayed weights and their moments end up denormal, which some CPUs handle very slowly.
    torch.set_flush_denormal(True)
    sys.path.append(str(Path.cwd()))  # where a user's _target_ may live
    try:
        while True:
            connection.send(_attempt(connection.recv(), placement, _Reporter(connection)))
            gc.collect()  # a trainer and its module refer to each other
    except SIGTERMException:  # Lightning would exit with status 0
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)
    except (EOFError, BrokenPipeError):
        return


def _attempt(task: Task, placement: Placement, reporter: "_Reporter") -> Ending:
    try:
        return _perform(task, placement, reporter)
    except Claimed:
        return Ending("busy")
    except UserError as error:
        return Ending("fatal", f"{task.job.name}: {error}" if task.job.name else str(error))
    except Exception as error:
        if isinstance(error, OSError) and error.errno in UNWRITABLE:
            place = error.filename or task.stored.folder
            return Ending(
                "fatal", f"Cannot write {place}: {error.strerror}. Finished runs are safe."
            )
        return Ending("failed", _summary(error))


def _perform(task: Task, placement: Placement, reporter: "_Reporter") -> Ending:
    job, stored = task.job, task.stored
    if task.action == "rehearse":
        return Ending("ok", rehearse(Run(job.spec, job.data, placement)))
    if task.action == "time_inference":
        run = Run(job.spec, job.data, placement)
        if restore(run, stored.weights_path):
            stored.write_inference({**time_inference(run), "threads": placement.threads})
        return Ending("ok")
    with stored.claim():
        # Another command may have finished it since the plan was made.
        if stored.outcome().status not in ("done", "diverged"):
            try:
                complete(job.spec, job.choices, job.data, stored, task.twin, placement, reporter)
            except Exception as error:
                if not (isinstance(error, OSError) and error.errno in (*UNWRITABLE, errno.EPIPE)):
                    stored.fail(_summary(error), traceback.format_exc())
                raise
    return Ending("ok")


def _summary(error: Exception) -> str:
    return f"{type(error).__name__}: {str(error).strip().partition(os.linesep)[0]}"


class _Reporter:
    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.last_sent = 0.0

    def training(self, epochs: float) -> None:
        self._now_and_then(Update("training", epochs))

    def scoring(self, share: float) -> None:
        self._now_and_then(Update("scoring", share))

    def finished_epoch(self, row: dict[str, float]) -> None:
        self.connection.send(Update("epoch", row))

    def warn(self, message: str) -> None:
        self.connection.send(Update("warning", message))

    def _now_and_then(self, update: Update) -> None:
        if time.monotonic() - self.last_sent > 0.5:
            self.last_sent = time.monotonic()
            self.connection.send(update)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _keep_freed_memory() -> None:
    """glibc would return each map to the system when it is freed, and fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for setting in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(setting, 1 << 30)
