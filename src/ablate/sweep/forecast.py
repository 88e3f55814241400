"""How long the missing runs will take: first from rehearsals, then from the runs themselves."""

import statistics
from collections import defaultdict

from ablate.store.store import Store
from ablate.sweep.jobs import Job
from ablate.sweep.plan import Plan


class Forecast:
    def __init__(
        self, plan: Plan, store: Store, rehearsals: dict[str, tuple[float, float]], workers: int
    ) -> None:
        self.workers = workers
        self.epoch_seconds = {variant: times[0] for variant, times in rehearsals.items()}
        self.scoring_seconds = {variant: times[1] for variant, times in rehearsals.items()}
        self.lengths: dict[str, list[int]] = defaultdict(list)
        for job in plan.needed:
            if result := store.run(job.id).outcome().result:
                self.lengths[job.variant].append(result["epochs"])
        self.open = {job.id: job for job in plan.missing}
        self.trained = {job.id: float(len(store.run(job.id).history())) for job in plan.missing}
        self.scored = dict.fromkeys(plan.twins, 0.0)

    def epochs(self, job: Job) -> float:
        if job.spec.stopping.monitor is None:
            return job.spec.stopping.epochs
        usual = statistics.fmean(self.lengths[job.variant] or [job.source.typical_epochs])
        return max(usual, self.trained[job.id] + 1)

    def seconds(self, job: Job) -> float:
        scoring = self.scoring_seconds.get(job.variant, 0)
        if job.id in self.scored:
            return scoring * (1 - self.scored[job.id])
        epochs_left = self.epochs(job) - self.trained[job.id]
        return epochs_left * self.epoch_seconds.get(job.variant, 0) + scoring

    def seconds_left(self) -> float:
        each = [self.seconds(job) for job in self.open.values()]
        return max([sum(each) / self.workers, *each])

    def note_epoch(self, job: Job, row: dict[str, float]) -> None:
        self.trained[job.id] = row["epoch"]
        self.epoch_seconds[job.variant] = row["seconds"]

    def note_end(self, job: Job, result: dict) -> None:
        del self.open[job.id]
        if result:
            self.lengths[job.variant].append(result["epochs"])
            self.scoring_seconds[job.variant] = result["score_sec"]
