"""Has this machine's workers make whatever the store lacks of a list of jobs."""

from collections.abc import Sequence

from ablate.console import count, duration, say
from ablate.errors import UserError
from ablate.execution.job import Job, Request
from ablate.execution.placement import BYTES_PER_WORKER, place_workers
from ablate.execution.plan import Plan, announce_plan
from ablate.execution.pool import Pool
from ablate.execution.progress import Forecast, ProgressDisplay
from ablate.execution.scheduler import Scheduler
from ablate.reports.wandb.log import WandbLog
from ablate.spec.placement import Placement
from ablate.spec.settings import Settings
from ablate.store.store import Store


def run_missing(
    jobs: Sequence[Job],
    settings: Settings,
    log: WandbLog | None,
    bytes_per_worker: float = BYTES_PER_WORKER,
) -> None:
    store = Store.at(settings.store)
    plan = announce_plan(jobs, settings)
    if not plan.missing:
        return
    placements = jobs[0].place(plan.missing, settings, bytes_per_worker)
    with Pool(placements, jobs[0]) as pool:
        rehearsals = _rehearse(plan, store, pool) if jobs[0].REHEARSES else {}
        forecast = Forecast(plan, store, rehearsals, pool.at_once(plan.missing))
        guess = any(job.epochs_are_a_guess for job in plan.missing)
        if forecast.seconds_left():
            say(
                f"Estimated time: {duration(forecast.seconds_left())} on {_describe(placements)}"
                f"{', if early stopping takes its usual number of epochs' if guess else ''}."
            )
        elif not jobs[0].REHEARSES:
            say(f"On {_describe(placements)}. The time is known once a run has finished.")
        if not settings.dry_run:
            with ProgressDisplay(forecast) as progress:
                Scheduler(plan, store, pool, progress, log).run(forecast.seconds)


def time_alone(jobs: Sequence[Job], settings: Settings) -> None:
    """Has one run of each variant timed, if none is yet, with no other worker running."""
    store = Store.at(settings.store)
    timed = {job.variant for job in jobs if not job.needs_timing(store.run(job.id))}
    requests = {
        job.variant: Request("time", job, store.run(job.id))
        for job in reversed(jobs)
        if job.variant not in timed and store.run(job.id).outcome().status == "done"
    }
    if requests:
        # One thread unless asked otherwise, so that timings from different sweeps compare.
        trainer = settings.trainer.model_copy(update={"devices": 1})
        alone = settings.model_copy(update={"threads": settings.threads or 1, "trainer": trainer})
        with Pool(place_workers(alone, runs=1), jobs[0]) as pool:
            for request, ending in pool.run_all(list(requests.values())):
                if ending.kind != "ok":
                    say(f"{request.job.title}: it was not timed: {ending.value}", "yellow")


def _rehearse(plan: Plan, store: Store, pool: Pool) -> dict[str, tuple[float, float]]:
    """A few steps of each variant. This also finds the settings that a model cannot take."""
    requests = {job.variant: Request("rehearse", job, store.run(job.id)) for job in plan.missing}
    times = {}
    for request, ending in pool.run_all(list(requests.values())):
        if ending.kind == "fatal":
            raise UserError(ending.value)
        if ending.kind == "ok" and ending.value:
            times[request.job.variant] = ending.value
    return times


def _describe(placements: list[Placement]) -> str:
    first, workers = placements[0], count(len(placements), "worker")
    if first.device == "cpu":
        ranks = f"{len(first.group)} processes of " if first.group else ""
        return f"{workers} with {ranks}{count(first.threads, 'CPU thread')} each"
    gpus = {gpu for each in placements for gpu in each.visible_gpus or each.group or [each.device]}
    at_once = sum(each.lanes or 1 for each in placements)
    return f"{count(len(gpus), 'GPU')}, with up to {count(at_once, 'run')} at a time"
