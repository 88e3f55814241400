"""Launching: what Hydra's launchers are handed, and what they hand back."""

from collections.abc import Sequence
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from hydra.core.utils import JobReturn, JobStatus
from omegaconf import DictConfig

from ablate.errors import UserError
from ablate.reports.wandb.log import WandbLog
from ablate.spec.settings import Settings
from ablate.store.store import Store
from ablate.sweep.execute import execute
from ablate.sweep.jobs import Composer, Job, JobMaker, read_settings


def launch(composer: Composer, launches: Sequence[Sequence[str]]) -> list[JobReturn]:
    """A batch of jobs from any of Hydra's sweepers."""
    jobs = [composer.job(overrides) for overrides in launches]
    with WandbLog(composer.settings.wandb, Path(composer.master.hydra.sweep.dir)) as log:
        execute(jobs, composer.settings, log)
    returns = []
    for overrides, job in zip(launches, jobs, strict=True):
        returns.append(returned := JobReturn(overrides=list(overrides), status=JobStatus.COMPLETED))
        try:
            returned.return_value = _objective(job, composer.settings)
        except UserError as error:
            returned.status, returned.return_value = JobStatus.FAILED, error
    return returns


def task(config: DictConfig) -> float:
    """Hydra's task function, which its stock launchers call once for each job."""
    hydra: DictConfig = HydraConfig.get()  # type: ignore[assignment]
    settings = read_settings(config)
    # The launcher decides how many jobs share the machine.
    settings = settings.model_copy(update={"threads": settings.threads or 1})
    job = JobMaker(settings).make(config, hydra)
    with WandbLog(settings.wandb, Path(hydra.sweep.dir)) as log:
        execute([job], settings, log)
    return _objective(job, settings)


def _objective(job: Job, settings: Settings) -> float:
    """For a sweeper that optimises. It is never a test score."""
    outcome = Store.at(settings.store).run(job.id).outcome()
    if outcome.status != "done":
        raise UserError(f"Run {job.id} is {outcome.status}: {outcome.message}")
    return outcome.result.get(f"val_{settings.metric}", float("nan"))
