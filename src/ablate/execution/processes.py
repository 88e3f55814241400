"""A worker's processes, and the fork server from which they start."""

import functools
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
import types
from contextlib import AbstractContextManager
from dataclasses import replace
from multiprocessing import forkserver
from multiprocessing.connection import wait

from ablate.execution.job import Ending, Request
from ablate.execution.worker import serve
from ablate.forked import temporarily
from ablate.spec.placement import Placement

# A fork server imports a task's libraries once. Workers then start at once and share its pages.
CONTEXT = multiprocessing.get_context("forkserver")


@functools.cache
def start_fork_server(preload: tuple[str, ...]) -> forkserver.ForkServer:
    """One for each list of modules, since one program may sweep tasks of several kinds."""
    server = forkserver.ForkServer()
    server.set_forkserver_preload([serve.__module__, *preload])
    if multiprocessing.get_start_method(allow_none=True) == "loky":
        # Under Hydra's joblib launcher. A worker would try to adopt it, without knowing it.
        multiprocessing.set_start_method("spawn", force=True)
    # The server inherits these: Ctrl-C during its imports would print a traceback, and SLURM
    # sends its warning of a time-out to every process.
    is_main = threading.current_thread() is threading.main_thread()
    signs = (signal.SIGINT, signal.SIGUSR2) if is_main else ()
    handlers = {sign: signal.signal(sign, signal.SIG_IGN) for sign in signs}
    try:
        with temporarily(os.environ, worker_environment()):
            server.ensure_running()
    finally:
        for sign, handler in handlers.items():
            signal.signal(sign, handler)
    return server


def forking_from(server: forkserver.ForkServer) -> AbstractContextManager[None]:
    return temporarily(vars(forkserver), {"connect_to_new_process": server.connect_to_new_process})


def worker_environment() -> dict[str, str]:
    """Settings that are read only when a program starts. The user's own come first."""
    # Huge pages for the heap, as a step's maps span thousands of small ones.
    defaults = {"GLIBC_TUNABLES": "glibc.malloc.hugetlb=1"}
    if "OMP_WAIT_POLICY" not in os.environ:
        # Torch's idle threads would spin for milliseconds, on the cores that the fused loops need.
        defaults["GOMP_SPINCOUNT"] = "10000"
    return defaults | dict(os.environ)


class Worker:
    """One process or, under DDP, one for each rank. The first leads."""

    def __init__(self, placement: Placement, runtime: str) -> None:
        self.placement = placement
        self.requests: dict[str, Request] = {}
        self.code: str | None = None
        """Which of the user's code has been loaded."""
        self.had_company = False
        """Whether another worker has held memory on its device."""
        self.connections, self.processes = [], []
        self.scratch = tempfile.TemporaryDirectory(prefix="ablate-") if placement.group else None
        meeting_file = f"{self.scratch.name}/ranks" if self.scratch else ""
        for rank, device in enumerate(placement.group or [placement.device]):
            ours, theirs = CONTEXT.Pipe()
            own = replace(placement, rank=rank, device=device)
            arguments = (theirs, runtime, own, meeting_file, dict(os.environ))
            process = CONTEXT.Process(target=serve, args=arguments)  # a daemon could not fork
            # Or the worker would run the caller's script again, sweep and all.
            with temporarily(sys.modules, {"__main__": types.ModuleType("__main__")}):
                process.start()
            theirs.close()
            self.connections.append(ours)
            self.processes.append(process)

    def send(self, request: Request) -> None:
        self.requests[request.job.id], self.code = request, request.job.code or self.code
        for connection in self.connections[: None if request.action == "run" else 1]:
            try:
                connection.send(request)
            except ConnectionError:
                return  # `receive` will find it dead

    def death(self, patience: float) -> Ending | None:
        ended = wait([process.sentinel for process in self.processes], patience)
        codes = [process.exitcode or 0 for process in self.processes if process.sentinel in ended]
        if {-signal.SIGINT, -signal.SIGTERM} & set(codes):
            raise KeyboardInterrupt  # somebody wants the sweep to stop
        if not codes:
            return None
        if (code := min(codes)) >= 0:
            return Ending("crashed", f"its worker exited with status {code}")
        hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
        return Ending("crashed", f"its worker was killed by {signal.Signals(-code).name}{hint}")

    def stop(self) -> None:
        # Nothing is lost: whatever counts has been renamed into the store.
        for process in self.processes:
            process.kill()
        for process, connection in zip(self.processes, self.connections, strict=True):
            process.join()
            connection.close()
        if self.scratch:
            self.scratch.cleanup()
