"""A worker process. It gives its requests turns: several on a GPU, or else one after the other."""

import contextlib
import errno
import functools
import gc
import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Generator, Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from ablate.errors import Unbuildable, UserError, summary
from ablate.execution.hopeless import SKIP_MARK, Hopeless
from ablate.execution.job import Declined, Ending, Request, RunFailed, Runtime, Update
from ablate.inputs.record import Inputs
from ablate.inputs.watcher import Watcher
from ablate.spec.placement import Placement
from ablate.store.run import Claimed

SECONDS_BETWEEN_UPDATES = 0.5
UNWRITABLE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EACCES, errno.EPERM)

Work = Generator[None, None, Ending]
Send = Callable[[Request, Update | Ending], None]


def serve(
    connection: Connection,
    runtime: str,
    placement: Placement,
    meeting_file: str,
    environment: dict[str, str],
) -> None:
    # The fork server has the environment of the first sweep that this program ran.
    os.environ.clear()
    os.environ.update(environment)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.SIG_DFL)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    multiprocessing.set_start_method(None, force=True)  # a DataLoader's, as in a plain script
    sys.path.append(str(Path.cwd()))  # where a user's _target_ may live

    def send(request: Request, message: Update | Ending) -> None:
        if placement.rank == 0 or message.kind in ("failed", "crowded", "fatal"):
            connection.send((request.job.id, message))

    turns = Turns(pkgutil.resolve_name(runtime)(placement, meeting_file), send)
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            while turns.is_idle or connection.poll():
                turns.waiting.append(connection.recv())
            for request, ending in turns.advance():
                send(request, ending)


class Turns:
    def __init__(self, runtime: Runtime, send: Send) -> None:
        self.runtime, self.send = runtime, send
        self.waiting: deque[Request] = deque()
        self.active: dict[Work, Request] = {}
        self.limit = runtime.placement.lanes or 1

    @property
    def is_idle(self) -> bool:
        return not (self.waiting or self.active)

    def advance(self) -> Iterator[tuple[Request, Ending]]:
        """Starts a waiting request if there is room, and gives each started one a turn."""
        has_room = not self.active or (len(self.active) < self.limit and self.runtime.has_room())
        if self.waiting and has_room:
            request = self.waiting.popleft()
            self.active[self._attempt(request)] = request
        for work, request in list(self.active.items()):
            try:
                next(work)
                continue
            except StopIteration as stop:
                ending = stop.value
            del self.active[work]
            if ending.kind != "failed":  # or the device may fail again, and the worker is replaced
                gc.collect()  # a run's parts refer to each other
                self.runtime.tidy()
            if ending.kind == "crowded" and self.active:
                # It goes on from its checkpoint once another run has made room.
                self.limit = len(self.active)
                self.waiting.appendleft(request)
            else:
                yield request, ending

    def _attempt(self, request: Request) -> Work:
        try:
            with contextlib.ExitStack() as held:
                if request.action == "run":
                    leads = self.runtime.placement.rank == 0
                    if ending := self.runtime.from_lead(_claim(request, held) if leads else None):
                        return ending
                context = _Context(request, self.send)
                return Ending("ok", (yield from self.runtime.answer(request, context)))
        except Hopeless:
            return Ending("ok")
        except UserError as error:
            if isinstance(error, Unbuildable) and request.job.may_be_skipped:
                if request.action == "run":
                    request.stored.write(SKIP_MARK, {"reason": str(error)})
                return Ending("ok")
            return Ending("fatal", ": ".join(filter(None, [request.job.name, str(error)])))
        except Declined as error:
            return Ending("declined", str(error))
        except RunFailed as error:
            return Ending("failed", *error.args)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in UNWRITABLE:
                place = error.filename or request.stored.folder
                advice = "Finished runs are safe, and the same command resumes the others."
                return Ending("fatal", f"Cannot write {place}: {error.strerror}. {advice}")
            kind: Any = "crowded" if isinstance(error, self.runtime.OUT_OF_MEMORY) else "failed"
            return Ending(kind, summary(error), traceback.format_exc())


class _Context:
    def __init__(self, request: Request, send: Send) -> None:
        self.request, self.send, self.last_sent = request, send, 0.0

    def tell(self, update: Update) -> None:
        if update.kind in ("training", "scoring"):
            if time.monotonic() - self.last_sent < SECONDS_BETWEEN_UPDATES:
                return
            self.last_sent = time.monotonic()
        self.send(self.request, update)
        if update.kind == "epoch" and self.request.job.bar:
            self.request.job.bar.check(self.request.stored)

    def watch(self, spec: dict[str, Any]) -> Callable[[], Inputs | None]:
        if self.request.job.code is None:
            return lambda: None
        (watcher := _watcher(self.request.stored.folder.parent)).expect(spec)
        return watcher.inputs


_watcher = functools.cache(Watcher)


def _claim(request: Request, held: contextlib.ExitStack) -> Ending | None:
    """An ending if there is nothing for this worker to do."""
    try:
        held.enter_context(request.stored.claim())
    except Claimed:
        return Ending("busy")
    # Another command may have finished it since the plan was made.
    return Ending("ok") if request.stored.outcome().is_settled else None


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)
