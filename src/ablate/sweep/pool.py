"""Long-lived worker processes, each with one task at a time."""

import multiprocessing
import signal
import threading
from collections.abc import Iterator
from multiprocessing import forkserver
from multiprocessing.connection import Connection, wait
from typing import Self

from ablate.spec.settings import Placement
from ablate.sweep.messages import Ending, Task, Update

# A fork server imports torch and Lightning once. Workers then start at once and share its pages.
CONTEXT = multiprocessing.get_context("forkserver")


def start_fork_server() -> None:
    CONTEXT.set_forkserver_preload(["ablate.sweep.worker"])
    if threading.current_thread() is not threading.main_thread():
        return forkserver.ensure_running()
    # The server inherits this, so Ctrl-C during its imports prints no traceback.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)


def _serve(connection: Connection, placement: Placement) -> None:
    from ablate.sweep.worker import serve

    serve(connection, placement)


class _Worker:
    def __init__(self, placement: Placement) -> None:
        self.placement = placement
        self.task: Task | None = None
        self.connection, theirs = CONTEXT.Pipe()
        self.process = CONTEXT.Process(target=_serve, args=(theirs, placement))
        self.process.start()
        theirs.close()

    def stop(self) -> None:
        # Nothing is lost: whatever counts has been renamed into the store.
        self.process.kill()
        self.process.join()
        self.connection.close()


class Pool:
    def __init__(self, placements: list[Placement]) -> None:
        self.placements = placements
        self.workers: list[_Worker] = []

    def __enter__(self) -> Self:
        start_fork_server()
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers:
            worker.stop()

    @property
    def busy(self) -> int:
        return sum(worker.task is not None for worker in self.workers)

    @property
    def has_room(self) -> bool:
        return self.busy < len(self.placements)

    def submit(self, task: Task) -> None:
        if self.busy == len(self.workers):
            self.workers.append(_Worker(self.placements[len(self.workers)]))
        worker = next(worker for worker in self.workers if worker.task is None)
        worker.task = task
        try:
            worker.connection.send(task)
        except ConnectionError:
            return  # `receive` will find it dead

    def receive(self, timeout: float) -> Iterator[tuple[Task, Update | Ending]]:
        ready = wait([worker.connection for worker in self.workers], timeout)
        for index, worker in enumerate(self.workers):
            if worker.connection not in ready:
                continue
            task = worker.task
            try:
                message = worker.connection.recv()
            except (EOFError, OSError):
                message = self._replace(index)
            if isinstance(message, Ending):
                worker.task = None
            if task is not None:
                yield task, message

    def run_all(self, tasks: list[Task]) -> Iterator[tuple[Task, Ending]]:
        waiting = tasks[::-1]
        while waiting or self.busy:
            while waiting and self.has_room:
                self.submit(waiting.pop())
            yield from ((t, m) for t, m in self.receive(timeout=1) if isinstance(m, Ending))

    def _replace(self, index: int) -> Ending:
        dead = self.workers[index]
        dead.process.join(timeout=5)
        code = dead.process.exitcode or 0
        if -code in (signal.SIGINT, signal.SIGTERM):
            raise KeyboardInterrupt  # somebody wants the sweep to stop
        dead.stop()
        self.workers[index] = _Worker(dead.placement)
        if code >= 0:
            return Ending("crashed", f"its worker exited with status {code}")
        hint = ", perhaps for lack of memory" if code == -signal.SIGKILL else ""
        return Ending("crashed", f"its worker was killed by {signal.Signals(-code).name}{hint}")
