"""One image run as the core sees it."""

import contextlib
import functools
import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from ablate.console import say
from ablate.errors import UserError
from ablate.execution.job import Job
from ablate.execution.placement import has_bf16, unused_gpu, uses_gpus
from ablate.inputs.targets import has_own_code, is_self_contained
from ablate.paths import data_dir
from ablate.spec.metrics import Metric
from ablate.spec.placement import Placement
from ablate.spec.settings import Settings
from ablate.store.run import StoredRun
from ablate.store.store import Store
from ablate.tasks.images.backbone import description
from ablate.tasks.images.data.cache import CachedData
from ablate.tasks.images.data.prepare import open_dataset, shortfall
from ablate.tasks.images.edits import doubt_about_edits
from ablate.tasks.images.ids import family_id, run_id, training_id, variant_id
from ablate.tasks.images.pruning.rounds import as_trained, earlier_run
from ablate.tasks.images.records.data import facts_of, split_key, update_stored
from ablate.tasks.images.records.predictions import INFERENCE_FILE
from ablate.tasks.images.records.scores import up_to_date
from ablate.tasks.images.spec import DataSource, RunSpec, without_metrics

Opened = tuple[DataSource, CachedData]
STEP = r"^round \d+( of |$)"


def expected_length(spec: RunSpec, source: DataSource) -> dict[str, Any]:
    rule = as_trained(spec).stopping
    epochs = source.typical_epochs if rule.monitor else rule.epochs
    return {"epochs": epochs, "epochs_are_a_guess": bool(rule.monitor)}


@dataclass(frozen=True, kw_only=True)
class ImageJob(Job):
    RUNTIME = "ablate.tasks.images.runtime:ImageRuntime"
    PRELOAD = ("ablate.tasks.images.preload",)

    spec: RunSpec
    source: DataSource
    data: CachedData
    probed: Opened | None
    """The probe's data set, if it has one of its own."""
    judged_by: Metric | None = None
    """The sweep's metric, if it is an added one, for a worker to check against its class."""

    @functools.cached_property
    def id(self) -> str:
        return run_id(self.spec)

    @functools.cached_property
    def variant(self) -> str:
        return variant_id(self.spec)

    @functools.cached_property
    def code(self) -> str | None:
        spec = without_metrics(self.spec).plain()
        return family_id(spec) if has_own_code(spec) else None

    @functools.cached_property
    def training(self) -> str | None:
        """A user's code may act on the validation scores, or remember what it was shown."""
        has_hooks = self.spec.callbacks or self.spec.module or self.spec.datamodule
        is_ours = not (self.code or has_hooks or self.spec.model.kind == "custom")
        return training_id(self.spec) if is_ours else None

    @property
    def probe_data(self) -> CachedData:
        return self.probed[1] if self.probed else self.data

    @property
    def sources_are(self) -> str:
        return "starting points" if self.spec.pruning else "teachers"

    @classmethod
    def place(cls, jobs: Sequence[Self], settings: Settings, bytes_each: float) -> list[Placement]:
        if settings.trainer.accelerator == "auto" and (reason := unused_gpu()):
            say(f"The sweep runs on the CPU. {reason} trainer=cpu hides this note.", "yellow")
        return super().place(jobs, settings, bytes_each)

    def needs(self) -> list["ImageJob"]:
        return [*self.earlier.needs(), self.earlier] if self.earlier else self.teachers()

    @functools.cached_property
    def earlier(self) -> "ImageJob | None":
        """The run that a pruned one starts from."""
        if (spec := earlier_run(self.spec)) is None:
            return None
        choices = {k: each for k, each in self.choices.items() if not k.startswith("pruning.")}
        own = {f"pruning.{k}": each for k, each in spec.plain().get("pruning", {}).items()}
        choices |= {key: own[key] for key in own.keys() & self.choices.keys()}
        step = f"round {spec.pruning.rounds}" if spec.pruning else "dense run"
        return replace(
            self,
            spec=spec,
            choices=choices if spec.pruning else choices | {"pruning": "none"},
            name=" of ".join(filter(None, [step, re.sub(STEP, "", self.name)])),
            bar=None,
            **expected_length(spec, self.source),
        )

    def teachers(self) -> list["ImageJob"]:
        """The same configuration, dense and without label smoothing, over the seeds 0, 1, ..."""
        smoothing = self.spec.label_smoothing
        plain = dict.fromkeys(("label_smoothing", "teachers", "pruning", "pruned_from"))
        # The teachers' ids are part of this run's weights, which an added metric must not change.
        choices = {
            key: each for key, each in self.choices.items() if key.split(".")[0] != "metrics"
        }
        return [
            replace(
                self,
                seed=seed,
                spec=without_metrics(self.spec).model_copy(update={**plain, "seed": seed}),
                choices={**choices, "label_smoothing": "none", "pruning": "none", "seed": seed},
                name=f"teacher of {self.name}" if self.name else "teacher",
            )
            for seed in range(smoothing.teachers or 0 if smoothing else 0)
        ]

    def sources(self) -> list[str]:
        return [*super().sources(), *filter(None, [self.spec.init_from])]

    def doubt_about(self, stored: StoredRun) -> str:
        if doubt := doubt_about_edits(stored.provenance()):
            return doubt
        if self.code and stored.inputs() is None:
            # Such a run's id and spec also leave out any argument that was null.
            choices = stored.config().get("choices", {})
            has_null = any(value is None and "." in key for key, value in choices.items())
            if has_null or not is_self_contained(without_metrics(self.spec).plain()):
                return "there is no record of the files and packages that your code used then"
        return ""

    def departure(self) -> str:
        return shortfall(self.data.dataset.name, self.data.train_count, self.data.test_count)

    def progress(self, figures: Mapping[str, float]) -> str:
        # The validation score, so that nobody is tempted to steer by the test set.
        loss, accuracy = figures.get("train_loss"), figures.get("val_acc", math.nan)
        text = f", loss {loss:.3f}" if "epoch" in figures else ""
        return text + f", validation {accuracy:.1%}" * (not math.isnan(accuracy))

    def pinned(self) -> list[str]:
        return [f"precision={self.spec.precision}"]

    def on_node(self, settings: Any) -> Self:
        def reopened(source: DataSource, submitted: CachedData) -> CachedData:
            data = open_dataset(source, data_dir(settings.data_dir))
            if data.dataset != submitted.dataset:
                raise UserError(f"The data of {source.name} has changed since it was submitted.")
            return data

        if self.spec.precision == "bf16" and not has_bf16(settings):
            device, other = ("GPU", "fp16") if uses_gpus(settings) else ("CPU", "fp32")
            raise UserError(f"The node's {device} has no bf16. Add precision={other}.")
        probed = self.probed and (self.probed[0], reopened(*self.probed))
        return replace(self, data=reopened(self.source, self.data), probed=probed)

    def needs_timing(self, stored: StoredRun) -> bool:
        return not stored.read(INFERENCE_FILE)

    @classmethod
    def announce(cls, jobs: Sequence[Self], store: Store, dry_run: bool) -> None:
        """Says what was read, and brings the stored runs up to date with it."""
        alike: dict[tuple[CachedData, str], list[ImageJob]] = defaultdict(list)
        for job in jobs:
            alike[job.data, split_key(job.spec)].append(job)
        first_fold = min(job.spec.fold or 0 for job in jobs)
        for first, *others in alike.values():
            facts = facts_of(first.spec, first.data)
            if (first.fold or 0) == first_fold:
                say(facts["description"])
            specs = {job.id: job.spec for job in (first, *others) if not dry_run}
            with contextlib.suppress(OSError):  # a read-only store can still answer
                update_stored(specs, first.data, facts, store)
        for line in filter(None, dict.fromkeys(description(job.spec) for job in jobs)):
            say(line)
        for run in (store.run(job.id) for job in jobs if not dry_run):
            if (outcome := run.outcome()).status == "done":
                up_to_date(run, outcome.result)  # a search reads its objective from the store
