"""What one task of a SLURM array does on its node."""

from dataclasses import dataclass, replace
from pathlib import Path

from submitit.helpers import DelayedSubmission

from ablate.data.cache import CachedData
from ablate.data.catalog import open_dataset
from ablate.errors import UserError
from ablate.paths import data_dir
from ablate.reports.wandb.log import WandbLog
from ablate.spec.settings import DataSource, Settings
from ablate.store.store import Store
from ablate.sweep.execute import execute, time_inference
from ablate.sweep.jobs import Job
from ablate.sweep.placement import has_bf16, uses_gpus


@dataclass(frozen=True)
class ArrayTask:
    jobs: list[Job]
    settings: Settings
    folder: Path

    def __call__(self) -> None:
        # Setting runs aside was the submitting command's business, and is done.
        stale = "reuse" if self.settings.stale == "reuse" else "stop"
        settings = self.settings.model_copy(update={"stale": stale})
        try:
            jobs = [self._for_this_node(job) for job in self.jobs]
            with WandbLog(settings.wandb, self.folder) as log:
                execute(jobs, settings, log)
            time_inference(jobs, settings)
        except UserError as error:
            # The submitting command reads only the store.
            for stored in (Store.at(settings.store).run(job.id) for job in self.jobs):
                stored.fail(str(error))
            raise

    def checkpoint(self) -> DelayedSubmission:
        """At the time limit, submitit requeues this. The runs' own checkpoints are in the store."""
        return DelayedSubmission(self)

    def _for_this_node(self, job: Job) -> Job:
        if job.spec.precision == "bf16" and not has_bf16(self.settings):
            device = "GPU" if uses_gpus(self.settings) else "CPU"
            raise UserError(f"The node's {device} has no bf16. Add precision=fp32.")
        # The node may not see the submitting machine's cache.
        probed = job.probed and (job.probed[0], self._reopened(*job.probed))
        return replace(job, data=self._reopened(job.source, job.data), probed=probed)

    def _reopened(self, source: DataSource, submitted: CachedData) -> CachedData:
        data = open_dataset(source, data_dir(self.settings.data_dir))
        if data.dataset != submitted.dataset:
            raise UserError(f"The data of {source.name} has changed since it was submitted.")
        return data
