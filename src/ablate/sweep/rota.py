"""Gives a worker's tasks their turns: several runs on a GPU, or else one after the other."""

import gc
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace

from ablate.spec.settings import Placement
from ablate.sweep.messages import Ending, Task
from ablate.sweep.perform import Work, attempt
from ablate.training.complete import Observer
from ablate.training.gpu.lanes import Lane, Lanes


class Rota:
    def __init__(self, placement: Placement, observe: Callable[[Task], Observer]) -> None:
        self.placement, self.observe = placement, observe
        self.waiting: deque[Task] = deque()
        self.active: dict[Lane, tuple[Task, Work]] = {}
        self.lanes = Lanes(placement.device, placement.lanes)

    @property
    def is_idle(self) -> bool:
        return not (self.waiting or self.active)

    def advance(self) -> Iterator[tuple[Task, Ending]]:
        """Starts a waiting task if there is room, and gives each started one a turn."""
        if self.waiting and (lane := self.lanes.take()):
            task = self.waiting.popleft()
            self.active[lane] = task, attempt(task, self.placement, self.observe(task))
        for lane, (task, work) in list(self.active.items()):
            try:
                with lane.entered():
                    next(work)
                continue
            except StopIteration as stop:
                ending = stop.value
            del self.active[lane]
            gc.collect()  # a run's parts refer to each other
            self.lanes.give_back(lane)
            if ending.kind == "crowded" and self.active:
                # It goes on from its checkpoint once another run has made room.
                self.lanes.limit = len(self.active)
                self.waiting.appendleft(task)
            else:
                yield task, replace(ending, kind="failed") if ending.kind == "crowded" else ending
