"""One sweep from start to end: its rounds of runs, and its reports."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from ablate.console import count, say
from ablate.design.decide import plan_looks, reasons_to_stop, reference_seeds
from ablate.design.design import Design
from ablate.errors import UserError
from ablate.execution.job import Job
from ablate.execution.local import run_missing, time_alone
from ablate.inputs.record import check_same_inputs
from ablate.leases import hold
from ablate.reports.presentation import presentation_of
from ablate.reports.publish import ended_well, publish
from ablate.reports.references import choose_references, step_references
from ablate.reports.results import Results
from ablate.reports.wandb.log import WandbLog
from ablate.spec.design import Look, Tuning
from ablate.spec.settings import Analysis, Experiment
from ablate.store.inventory import use_arrays
from ablate.store.looks import earlier_looks
from ablate.store.registry import register
from ablate.store.store import Store
from ablate.store.sweep import MANIFEST, Manifest, Member, as_overrides
from ablate.sweep.trials import Trials
from ablate.sweep.tuning import Tuner

Launcher = Callable[[list[Job]], None] | None
"""Has the missing ones of these jobs made elsewhere. Without one, this machine makes them."""


class Sweep:
    def __init__(self, design: Design, folder: Path, launcher: Launcher) -> None:
        self.design, self.folder, self.launcher = design, folder, launcher
        self.settings = design.settings
        self.store = Store.at(self.settings.store)
        self.tuning: Tuning | None = None
        self.looks = plan_looks(len(design.seeds)) if self.settings.until else []
        self.earlier_looks: list[Look] = []
        self.analysis = Analysis(**self.settings.model_dump(include=set(Analysis.model_fields)))
        self.presentation = presentation_of(design.composer.task.NAME)
        self.presentation.metric(self.analysis)  # or it fails too late
        self._plan()
        if self.looks and not all(job.has_validation for job in self.jobs):
            raise UserError("until=decided needs validation data. Remove validation=merged.")

        self.tuner = Tuner(design, self.variants, launcher is None) if design.space else None
        self.trial_jobs = self.tuner.jobs if self.tuner else []
        self.cached_data = {
            folder for job in self.jobs + self.trial_jobs for folder in job.cached_data
        }

    def _plan(self) -> None:
        self.variants, self.jobs_by_variant = self.design.variants()
        named = self.analysis.reference
        self.references = step_references(self.design.steps, named, len(self.variants))
        self.references = self.references or choose_references(self.variants, named)

    @property
    def jobs(self) -> list[Job]:
        return [job for jobs in self.jobs_by_variant for job in jobs]

    def run(self) -> bool:
        """Whether every run is done."""
        with WandbLog(self.settings.wandb, self.folder) as log:
            trials = Trials(self._manifest(), lambda jobs: self._make(jobs, log))
            if self.settings.dry_run:
                self._price(trials, log)
                return True
            for folder in self.cached_data:
                use_arrays(self.store, folder)
            self._choose(trials)
            self._run_rounds(log)
            manifest = self.record()
            log.expect(manifest)
            if self.launcher is None:  # else the runs had other machines, and were timed there
                time_alone(self.jobs, self.settings)
            results = publish(manifest, self.folder, quiet=self.design.is_part, reuse_figures=True)
            log.sweep(manifest)
        return ended_well(results)

    def departures(self, experiment: Experiment | None) -> list[str]:
        if not (experiment and (experiment.published or experiment.context)):
            return []
        own = dict.fromkeys(jobs[0].departure() for jobs in self.jobs_by_variant)
        return [*self.design.departures, *filter(None, own)]

    def record(self, further_runs: Iterable[str] = ()) -> Manifest:
        """Writes the manifest. `clean` then keeps a study's `further_runs` too."""
        manifest = self._manifest(further_runs)
        manifest.write(self.folder)
        register(self.store, self.folder)
        hold(self.store.folder)  # a study keeps its scratch files there
        return manifest

    def _manifest(self, further_runs: Iterable[str] = ()) -> Manifest:
        task = self.design.composer.task
        sources = {each for job in self.jobs + self.trial_jobs for each in job.sources()}
        return Manifest(
            task=task.NAME,
            program=task.program,
            command=self.design.command,
            store=str(self.store.folder),
            keys=[
                key
                for key in self.design.columns
                if self.tuning or key not in self.design.tuned_keys
            ],
            variants=self.variants,
            analysis=self.analysis,
            wandb=self.settings.wandb,
            looks=self.looks,
            steps=self.design.steps,
            rows=self.design.rows or None,
            tuning=self.tuning,
            earlier_looks=self.earlier_looks or None,
            seed_key=None if task.seed_key == "seed" else task.seed_key,
            experiment=self.settings.experiment,
            departures=self.departures(self.settings.experiment),
            sources=sorted(sources.union(further_runs, (job.id for job in self.trial_jobs))),
            arrays=sorted(folder.name for folder in self.cached_data),
        )

    def _price(self, trials: Trials, log: WandbLog) -> None:
        missing = self.tuner.missing(trials) if self.tuner else []
        if missing:
            say(
                f"Tuning needs {count(len(missing), 'more trial')}. They are priced at full "
                "length, and the runs that follow them at one of the values."
            )
        elif self.tuner:
            self._take_choices(self.tuner, trials)
        self._make([*missing, *self.jobs], log)

    def _choose(self, trials: Trials) -> None:
        """Settles by trials whatever the design leaves open."""
        if not (tuner := self.tuner):
            return
        if not (self.folder / MANIFEST).exists():  # else it still describes an earlier report
            self.record()  # so that `clean` keeps the trials
        tuner.run(trials)
        self._take_choices(tuner, trials)
        for variant in self.variants:
            say(f"{variant.untuned_name} takes {as_overrides(variant.tuned_labels)}.")

    def _take_choices(self, tuner: Tuner, trials: Trials) -> None:
        self.tuning, records, points = tuner.choose(trials)
        self.variants, self.jobs_by_variant = self.design.variants(points)
        for index, tuned in enumerate(records):
            self._update(index, tuned=tuned, labels=self.variants[index].labels | tuned.best.labels)

    def _run_rounds(self, log: WandbLog) -> None:
        """A fixed design has one round, and `until=decided` has one for each look."""
        pairs = zip(self.variants, self.jobs_by_variant, strict=True)
        planned = [variant.model_copy(update={"runs": _members(jobs)}) for variant, jobs in pairs]
        self.earlier_looks = earlier_looks(self.store, planned, self.looks)
        for look in self.looks or [len(self.design.seeds)]:
            active = [index for index, variant in enumerate(self.variants) if not variant.stopped]
            if not active:
                break
            sharing = Counter(self.references[i] for i in active if self.references[i] != i)
            due: list[Job] = []
            for index in active:
                seeds = reference_seeds(self.looks, look, sharing[index])
                due += (jobs := self.jobs_by_variant[index][: seeds * len(self.design.folds)])
                self._update(index, runs=_members(jobs))
            manifest = self.record()
            self._make(due, log)
            made = (job for job in due + self.trial_jobs if job.code)
            check_same_inputs(self.store.run(job.id).inputs() for job in made)
            if self.looks:
                results = Results(manifest)
                self.references = results.references  # another one, if all the runs of one failed
                for index, reason in reasons_to_stop(results, look).items():
                    self._update(index, stopped=reason)
                    say(f"{self.variants[index].name} stops: {reason}.")

    def _update(self, index: int, **changes: object) -> None:
        self.variants[index] = self.variants[index].model_copy(update=changes)

    def _make(self, jobs: Sequence[Job], log: WandbLog) -> None:
        if self.launcher:
            self.launcher(list(jobs))
        else:
            run_missing(jobs, self.settings, log if self.presentation.logs_runs else None)


def _members(jobs: Sequence[Job]) -> list[Member]:
    return [Member(id=job.id, seed=job.seed, fold=job.fold) for job in jobs]
