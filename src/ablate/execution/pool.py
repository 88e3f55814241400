"""Long-lived workers, each with one request at a time or, on a GPU, one for each lane."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace
from multiprocessing.connection import Connection, wait
from typing import Self

from ablate.console import say
from ablate.execution.job import Ending, Job, Request, Update
from ablate.execution.placement import stand_ins
from ablate.execution.processes import Worker, forking_from, start_fork_server
from ablate.spec.placement import Placement


class Pool:
    def __init__(self, placements: list[Placement], job: Job) -> None:
        """For jobs like this one."""
        self.placements, self.kind = placements, job
        self.workers: dict[int, Worker] = {}
        self.stand_ins = dict(enumerate(stand_ins(placements), len(placements)))
        self.for_stand_ins: deque[Request] = deque()
        self.without_lanes: set[str] = set()
        """The ids of runs, and of whole variants, that go to the stand-ins."""
        self.crashed_once: set[str] = set()
        self.short_of_memory: set[str] = set()

    def __enter__(self) -> Self:
        self.server = start_fork_server(self.kind.preload())
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.workers.values():
            worker.stop()

    @property
    def busy(self) -> int:
        return len(self.for_stand_ins) + sum(len(each.requests) for each in self.workers.values())

    @property
    def capacity(self) -> int:
        return sum(placement.lanes or 1 for placement in self.placements)

    @property
    def has_room(self) -> bool:
        return self.busy < self.capacity

    def at_once(self, jobs: Sequence[Job]) -> int:
        """As far as the rehearsals have shown."""
        has_lanes = any(job.variant not in self.without_lanes for job in jobs)
        return self.capacity if has_lanes else len(self.stand_ins)

    def submit(self, request: Request) -> None:
        if self.without_lanes.isdisjoint([request.job.id, request.job.variant]):
            self._send(request, dict(enumerate(self.placements)))
        else:
            self.for_stand_ins.append(request)
            self._feed_stand_ins()

    def receive(self, timeout: float) -> Iterator[tuple[Request, Update | Ending]]:
        ready = wait([each for w in self.workers.values() for each in w.connections], timeout)
        for index, worker in list(self.workers.items()):
            connection = next((each for each in worker.connections if each in ready), None)
            if connection and self.workers.get(index) is worker:
                for key, message in self._read(index, connection).items():
                    if request := worker.requests.get(key):
                        if isinstance(message, Ending):
                            del worker.requests[key]
                            yield from self._ended(request, message, index, worker)
                        else:
                            yield request, message
        self._feed_stand_ins()

    def run_all(self, requests: list[Request]) -> Iterator[tuple[Request, Ending]]:
        waiting = requests[::-1]
        while waiting or self.busy:
            while waiting and self.has_room:
                self.submit(waiting.pop())
            for request, message in self.receive(timeout=1):
                if message.kind == "displaced":
                    waiting.append(request)
                elif message.kind == "warning":
                    say(f"{request.job.name or 'The sweep'}: {message.value}", "yellow")
                elif isinstance(message, Ending):
                    yield request, message

    def _send(self, request: Request, choices: dict[int, Placement]) -> None:
        def cost(index: int) -> tuple[float, bool]:
            """The worker's load, and whether it has loaded other code of the user's."""
            if not (worker := self.workers.get(index)):
                return 0, False
            load = len(worker.requests) / (worker.placement.lanes or 1)
            return load, worker.code not in (None, request.job.code)

        index = min(choices, key=cost)
        if cost(index) == (0, True):  # what that code read or changed must not reach this run
            self.workers.pop(index).stop()
        if index not in self.workers:
            with forking_from(self.server):
                self.workers[index] = Worker(choices[index], self.kind.RUNTIME)
        self.workers[index].send(request)
        if len(together := self._on_device(choices[index].device)) > 1:
            for worker in together.values():
                worker.had_company = True

    def _on_device(self, device: str) -> dict[int, Worker]:
        return {i: each for i, each in self.workers.items() if each.placement.device == device}

    def _feed_stand_ins(self) -> None:
        while self.for_stand_ins and (free := self._free_stand_ins()):
            self._send(self.for_stand_ins.popleft(), free)

    def _free_stand_ins(self) -> dict[int, Placement]:
        """One that waits for memory is free once the GPU's other workers are done."""
        free = {}
        for index, placement in self.stand_ins.items():
            others = self._on_device(placement.device)
            if placement.device in self.short_of_memory:
                if not any(each.requests for each in others.values()):
                    for other in others:
                        self.workers.pop(other).stop()
                    free[index] = placement
            elif index not in others or not others[index].requests:
                free[index] = placement
        return free

    def _ended(
        self, request: Request, ending: Ending, index: int, worker: Worker
    ) -> Iterator[tuple[Request, Update | Ending]]:
        """Passes the ending on, unless another worker may fare better with the request."""
        job, placement = request.job, worker.placement
        if ending.kind == "crowded" and placement.stands_in and worker.had_company:
            self._make_room(index, placement.device)
            self.for_stand_ins.appendleft(request)
            return
        if ending.kind == "crashed" and placement.lanes and job.id not in self.crashed_once:
            self.crashed_once.add(job.id)  # as likely the system's doing as any run's
        elif ending.kind in ("declined", "failed", "crowded", "crashed") and placement.lanes:
            # A GPU reports an error to whichever run asks next, so only a rehearsal is to blame.
            is_certain = ending.kind == "declined" or request.action == "rehearse"
            if job.variant not in self.without_lanes:
                yield (
                    request,
                    Update("warning", f"going on under Lightning's Trainer: {ending.value}"),
                )
            self.without_lanes.add(job.variant if is_certain else job.id)
            self.for_stand_ins.append(request)
            return
        yield request, replace(ending, kind="failed") if ending.kind == "crowded" else ending

    def _make_room(self, index: int, device: str) -> None:
        """One stand-in fewer or, if that was the last, the whole GPU for it."""
        if sum(each.device == device for each in self.stand_ins.values()) > 1:
            del self.stand_ins[index]
        else:
            self.short_of_memory.add(device)

    def _read(self, index: int, connection: Connection) -> dict[str, Update | Ending]:
        worker = self.workers[index]
        try:
            key, message = connection.recv()
        except (EOFError, OSError):
            death = worker.death(patience=5) or Ending("crashed", "its worker stopped answering")
            messages: dict[str, Update | Ending] = dict.fromkeys(worker.requests, death)
        else:
            if message.kind not in ("failed", "crowded"):
                return {key: message}
            # A rank also fails when another has died, and that is the cause to report.
            message = worker.death(patience=0.2 if worker.placement.group else 0) or message
            messages = {**dict.fromkeys(worker.requests, Ending("displaced")), key: message}
        # Other ranks would wait for ever, and a GPU may be left in a state that fails every run.
        self.workers.pop(index).stop()
        return messages
