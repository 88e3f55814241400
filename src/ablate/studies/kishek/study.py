"""Kishek's studies: trains networks, then fits SVMs to their features and to pixels."""

import itertools
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from ablate.console import count, say
from ablate.design.design import Design
from ablate.errors import UserError
from ablate.execution.local import run_missing
from ablate.execution.placement import BYTES_PER_WORKER
from ablate.reports.notes import not_comparable
from ablate.spec.base import Count, Fraction, Spec, validated
from ablate.spec.digest import digest
from ablate.spec.settings import Settings
from ablate.store.store import Store
from ablate.studies.kishek import report
from ablate.studies.kishek.svm_job import SvmJob, SvmResult, SvmSpec, adopt_old_results
from ablate.studies.study import publish_study
from ablate.sweep.sweep import Launcher, Sweep
from ablate.tasks.images.job import ImageJob
from ablate.tasks.images.spec import SvmSearch

SPLIT_FIELDS = {"dataset", "subset", "fold", "folds", "validation"}


class TransferStudy(Spec):
    """SVMs on a network's features, beside SVMs on pixels."""

    samples: Annotated[list[Annotated[Count, Field(ge=10)] | Literal["all"]], Field(min_length=1)]
    trials: Annotated[Count, Field(le=1000)]
    search: SvmSearch
    mixtures: list[Fraction] | None = None
    """Each a probability that an image is of a class that the network never saw."""
    test_samples: Count | None = None
    """The size of a mixture's test set."""


def study_transfer(design: Design, folder: Path, launcher: Launcher) -> bool:
    settings = design.composer.task.settings
    if (experiment := settings.experiment) is None or settings.transfer is None:
        raise UserError("An experiment of the kind `transfer` needs the key `transfer`.")
    study, store = validated(TransferStudy, settings.transfer, "transfer"), Store.at(settings.store)
    networks = Sweep(design.as_part(), folder / "networks", launcher)
    jobs: list[Any] = networks.jobs_by_variant
    if study.mixtures and not all(own[0].spec.classes for own in jobs):
        raise UserError("transfer.mixtures needs unseen classes. Add held_out_classes=0.5.")
    if not networks.run():
        return False
    grid = list(itertools.product(study.samples, study.mixtures or [None]))  # type: ignore[list-item]
    if settings.dry_run:
        say(f"Up to {count(2 * len(jobs) * len(grid) * study.trials, 'SVM')} follow.")
        return True
    cells = [
        (variant.labels, size, mixture, list(_svms(own, size, mixture, study, store)))
        for variant, own in zip(networks.variants, jobs, strict=True)
        for size, mixture in grid
    ]
    svms = [svm for *_, own in cells for svm in own]
    networks.record(further_runs=[svm.id for svm in svms])
    results = _fit(svms, store, settings)
    conditions = [
        report.Condition(
            labels, size, mixture, *([results[svm.id] for svm in own[side::2]] for side in (0, 1))
        )
        for labels, size, mixture, own in cells
    ]
    lines = report.summary_lines(conditions, networks.analysis)
    warning = not_comparable(networks.departures(experiment))
    sizes = (each.size for each in conditions for _ in range(2))
    by_name = {
        f"{line['representation']}/{size}": line for line, size in zip(lines, sizes, strict=True)
    }
    scores = [store.run(job.id).outcome().result["test_acc"] for job in jobs[0]]
    by_name["network"] = {"test_acc": sum(scores) / len(scores)}
    tables = [
        report.main_table(conditions, lines, experiment.title, warning),
        report.published_table(by_name, experiment, warning) if len(jobs) == 1 else None,
    ]
    sheets = {"summary": lines, "trials": report.trial_lines(conditions)}
    pictures = report.draw_transfer(conditions)
    publish_study(design, folder, list(filter(None, tables)), sheets, pictures)
    return True


def _svms(
    jobs: list[ImageJob], size: int | str, mixture: float | None, study: TransferStudy, store: Store
) -> Iterator[SvmJob]:
    """For each trial, on features and on pixels. Trials take the seeds' networks in turn."""
    fields = SPLIT_FIELDS | ({"classes"} if study.mixtures else set())
    stamps = [
        (job, digest(job.spec.model_dump(mode="json", include=fields)), store.run(job.id).outcome())
        for job in jobs
    ]
    for trial in range(max(study.trials, len(jobs))):
        job, splits, outcome = stamps[trial % len(jobs)]
        for network in (f"{job.id} {outcome.result['token']}", None):
            svm = SvmSpec(
                splits=splits,
                network=network,
                samples=size if isinstance(size, int) else None,
                mixture=mixture,
                test_samples=study.test_samples if study.mixtures else None,
                trial=trial,
                search=study.search,
            )
            name = f"SVM on {'features' if network else 'pixels'}, samples={size}"
            yield SvmJob(spec=svm, network=job, name=name + f" p={mixture}" * (mixture is not None))


def _fit(svms: list[SvmJob], store: Store, settings: Settings) -> dict[str, SvmResult]:
    def samples(svm: SvmJob) -> int:
        return svm.spec.samples or svm.network.data.train_count

    adopt_old_results(svms, store)
    trainer = settings.trainer.model_copy(update={"accelerator": "cpu", "devices": 1})
    # A search holds its distances in float32 and a kernel in float64, with some to spare.
    memory = BYTES_PER_WORKER + 16 * min(max(map(samples, svms)), 16_000) ** 2
    # Features take seconds to compute again, and hundreds of megabytes to keep.
    scratch = store.folder / f".features-{uuid.uuid4().hex[:8]}"
    largest_first = [replace(svm, scratch=scratch) for svm in sorted(svms, key=samples)[::-1]]
    try:
        run_missing(largest_first, settings.model_copy(update={"trainer": trainer}), None, memory)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    outcomes = {svm.id: store.run(svm.id).outcome() for svm in svms}
    for outcome in (each for each in outcomes.values() if each.status != "done"):
        raise UserError(f"An SVM is {outcome.status}: {outcome.message} Finished SVMs are kept.")
    return {key: SvmResult(**outcome.result) for key, outcome in outcomes.items()}
