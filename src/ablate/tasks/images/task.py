"""From a composed config to the job of one image run."""

import functools
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from omegaconf import DictConfig, OmegaConf

from ablate.console import say
from ablate.design.compose import Task, plain
from ablate.design.overrides import key_of
from ablate.errors import UserError, nearest
from ablate.execution.placement import has_bf16, uses_gpus
from ablate.inputs.targets import source_digest
from ablate.paths import CONF, data_dir
from ablate.reports.presentation import presentation_of
from ablate.spec.base import validated
from ablate.spec.metrics import Metric, without_split
from ablate.spec.settings import Settings
from ablate.store.revisions import Revisions
from ablate.store.store import Store
from ablate.tasks.images.backbone import add_backbone, settle_fine_tuning
from ablate.tasks.images.data.cache import CachedData
from ablate.tasks.images.data.prepare import open_dataset
from ablate.tasks.images.data.splits import remaining_classes
from ablate.tasks.images.ids import family_id
from ablate.tasks.images.job import ImageJob, expected_length
from ablate.tasks.images.options import canonical, check_references
from ablate.tasks.images.pruning.rounds import check_pruning, with_origin
from ablate.tasks.images.records.scores import OWN
from ablate.tasks.images.report.metrics import F1_ADVICE, METRICS, SCORE_NAMES
from ablate.tasks.images.shape import reshaped
from ablate.tasks.images.spec import DataSource, ImageSettings, RunSpec, Schedule, without_metrics
from ablate.tasks.images.transfer.overlap import check_start

ALWAYS_LISTED = ("seed", "epochs", "subset", "train_size", "validation", "optimizer.lr", "fold")
USUAL_FOLDS = 5
OFF_AT_ZERO = (
    ("regularization", "strength"), ("label_smoothing", "amount"),
    ("mix", "alpha"), ("mix", "probability"),
)  # fmt: skip


class ImageTask(Task):
    NAME = "images"
    SETTINGS = ImageSettings
    IDLE_KEYS: ClassVar = {
        "pruning=none": ("pruning.",),
        "pruning=dense": ("pruning.amount", "pruning.from_scratch"),
    }

    def __init__(self, config: DictConfig) -> None:
        check_references(config)
        super().__init__(config)
        self.open = functools.cache(self._open)
        self.revisions = Revisions(Store.at(self.settings.store), family_id)
        self.typed_keys = set(map(key_of, OmegaConf.select(config, "hydra.overrides.task") or ()))

    def spelled(self, overrides: Sequence[str]) -> list[str]:
        return canonical(overrides)

    def resolve(self, config: DictConfig, hydra: DictConfig) -> ImageJob:
        check_references(config)
        values = run_values(config)
        source = validated(DataSource, values["dataset"], "dataset")
        source = add_backbone(values, source, size_is_chosen(source, hydra))
        data = self.open(source)
        values["dataset"] = data.dataset
        # A subset of everything changes nothing, so it must not change the id.
        counts = (data.train_count, data.test_count)
        available = max(counts) if values["fold"] is None else sum(counts)
        if type(values["subset"]) is int and values["subset"] >= available:
            values["subset"] = None
        probed = resolve_probe(values, source, self.open)
        values["classes"] = resolve_classes(values, data.class_names)
        spec = make_spec(values, self.settings)
        own_code = self.revisions.name(without_metrics(spec).plain())
        metrics_code = source_digest(spec.plain()["metrics"]) if spec.metrics else None
        spec = spec.model_copy(update={"own_code": own_code, "metrics_code": metrics_code})
        check_start(spec, (source, data), probed, self.settings)
        self._check_metric(spec)
        check_pruning(spec)
        choices = read_choices(config, hydra)
        self._check_pruning_is_chosen(choices)
        job = ImageJob(
            spec=spec, source=source, data=data, probed=probed, choices=choices,
            seed=spec.seed, fold=spec.fold, folds=spec.folds, test_set=data.test_set(spec),
            has_validation=spec.validation != "merged",
            cached_data=(data.folder, *([probed[1].folder] if probed else [])),
            judged_by=self._added_metric(spec), **expected_length(spec, source),
        )  # fmt: skip
        if teachers := [teacher.id for teacher in job.teachers()]:
            spec = spec.model_copy(update={"teachers": teachers})
        return replace(job, spec=with_origin(spec))

    def spec_without_data(self, config: DictConfig) -> RunSpec:
        """Enough to build the network, for which a named data set need not be downloaded."""
        values = run_values(config)
        source = validated(DataSource, values["dataset"], "dataset")
        needs_data = any(values[key] for key in ("classes", "held_out_classes", "probe"))
        if needs_data or source.path or source.channels is None or source.classes is None:
            return self.resolve(config, config.hydra).spec
        is_chosen = size_is_chosen(source, config.hydra)
        source = add_backbone(values, source, is_chosen, with_weights=False)
        shape = {"size": source.size, "channels": source.channels, "classes": source.classes}
        values["dataset"] = {"name": source.name, "digest": "", **shape}
        return make_spec(values, self.settings)

    def _open(self, source: DataSource) -> CachedData:
        data = open_dataset(source, data_dir(self.settings.data_dir))
        for notice in data.notices:
            say(notice, "yellow")
        return data

    def _check_metric(self, spec: RunSpec) -> None:
        metric = self.settings.metric
        if metric == "probe" and not spec.probe:
            raise UserError("metric=probe needs probe=svm or probe=linear in every variant.")
        can_log = spec.callbacks or spec.module or spec.model.kind == "custom"
        known = [*METRICS, *(spec.metrics or ())]
        if metric not in known and not can_log:
            invalid = f"metric={metric} is not valid. {nearest(metric, known)}"
            raise UserError(F1_ADVICE if metric == "f1" else invalid)

    def _check_pruning_is_chosen(self, choices: dict[str, Any]) -> None:
        """`pruning=none` ignores the group's keys, for the sake of the variants beside it."""
        is_chosen = "pruning" in self.typed_keys or self.settings.rows or self.settings.experiment
        idle = [key for key in choices if key.startswith("pruning.")]
        if idle and not is_chosen and choices.get("pruning") == "none":
            raise UserError(f"{idle[0]} needs a method, such as pruning=magnitude.")

    def _added_metric(self, spec: RunSpec) -> Metric | None:
        is_added = self.settings.metric in (spec.metrics or ())
        return presentation_of(self.NAME).metric(self.settings) if is_added else None


def read_choices(config: DictConfig, hydra: DictConfig) -> dict[str, Any]:
    options = {key: value for key, value in hydra.runtime.choices.items() if "/" not in key}
    named = [*ALWAYS_LISTED, *(key_of(override) for override in hydra.overrides.task)]
    values = {key: OmegaConf.select(config, key) for key in named if key not in options}
    return {
        key: str(value) if OmegaConf.is_config(value) else value
        for key, value in (options | values).items()
        if not ImageSettings.is_setting(key)
    }


def size_is_chosen(source: DataSource, hydra: DictConfig) -> bool:
    """Whether `dataset.size` is the user's, and not just what our option for the data says."""
    if "dataset.size" in map(key_of, hydra.overrides.task):
        return True
    return source.size != _usual_size(str(hydra.runtime.choices.get("dataset")))


@functools.cache
def _usual_size(option: str) -> int | None:
    file = CONF / "dataset" / f"{option}.yaml"
    return OmegaConf.select(OmegaConf.load(file), "dataset.size") if file.exists() else None


def run_values(config: DictConfig) -> dict[str, Any]:
    is_setting = ImageSettings.is_setting
    values = plain(config, [key for key in config if key != "hydra" and not is_setting(str(key))])
    options = plain(config.trainer, [k for k in config.trainer if not is_setting(f"trainer.{k}")])
    values["trainer"] = {key: value for key, value in options.items() if value is not None} or None
    for key in ("module", "datamodule"):
        values[key] = None if values.get(key) == {"_target_": None} else values.get(key)
    return values


def make_spec(values: dict[str, Any], settings: Settings) -> RunSpec:
    del values["teachers"]  # label_smoothing=ensemble refers to it
    del values["held_out_classes"]  # `classes` says which
    values["model"] = reshaped(values["model"], values.pop("shape"))
    values["drop_path"] = values["drop_path"] or None
    if isinstance(values["pruning"], dict) and values["pruning"].get("kind") == "none":
        values["pruning"] = None
    values["frozen"] = values["frozen"] or None
    settle_fine_tuning(values)
    values["init_from"] = values["init_from"] and Path(str(values["init_from"])).name
    values["callbacks"] = values["callbacks"] or None
    values["metrics"] = values["metrics"] or None
    values["folds"] = None if values["fold"] is None else values["folds"] or USUAL_FOLDS
    if (epochs := values.pop("epochs")) is not None:
        if type(epochs) is not int or epochs < 1:
            raise UserError(f"epochs={epochs} is not valid: it should be a whole number from 1.")
        tail = values["stopping"].get("unaugmented_tail")
        values["stopping"] = {"epochs": epochs, "unaugmented_tail": tail}
    for group, amount in OFF_AT_ZERO:
        if values[group] and values[group].get(amount) == 0:
            values[group] = None
    for key in ("ema", "gradient_clip"):
        values[key] = values[key] or None
    if values["schedule"] and not validated(Schedule, values["schedule"], "schedule").plain():
        values["schedule"] = None
    if values["precision"] == "auto":
        values["precision"] = fastest_precision(settings)
    if settings.trainer.devices > 1:
        values["devices"] = settings.trainer.devices
    spec = validated(RunSpec, values)
    for name in spec.metrics or ():
        _check_name(name)
    return spec


def _check_name(name: str) -> None:
    """An added metric's name becomes part of its columns, such as `test_NAME_std`."""
    if name in SCORE_NAMES:
        raise UserError(f"metrics.{name} has a name that ablate uses itself. Choose another.")
    if without_split(name) != name or not re.fullmatch(rf"(?!{OWN})\w+(?<!_std)", name):
        raise UserError(
            f"metrics.{name} needs another name: letters, digits and underscores, without a "
            f"split or {OWN} in front, or _std at the end."
        )


def fastest_precision(settings: Settings) -> str:
    if settings.gpus_elsewhere or has_bf16(settings):
        return "bf16"
    return "fp16" if uses_gpus(settings) else "fp32"


HELD_OUT_FOR_A_PROBE = 0.2


def resolve_probe(
    values: dict[str, Any], own: DataSource, open_data: Callable[[DataSource], CachedData]
) -> tuple[DataSource, CachedData] | None:
    """Opens the probe's data at the network's input size, and names it in `values`."""
    if not (probe := values["probe"]):
        return None
    name, path = probe.pop("dataset"), probe.pop("path")
    if name and path:
        raise UserError("Give probe.dataset or probe.path, not both.")
    if path:
        place = Path(path).expanduser()
        name = "folder" if place.is_dir() else "npz" if place.suffix.lower() == ".npz" else "csv"
    if name is None:
        return None
    source = DataSource(name=str(name), size=own.size, path=path, crop=own.crop)
    data = open_data(source)
    if (source.name, source.path) == (own.name, own.path) or data.dataset == values["dataset"]:
        raise UserError(
            "The probe's data set is the one that the run trains on. Leave it out to probe "
            "on held-out classes."
        )
    probe["dataset"] = data.dataset
    return source, data


def resolve_classes(values: dict[str, Any], names: Sequence[str]) -> list[int] | None:
    listed, share = values["classes"], values["held_out_classes"]
    probes_held_out = values["probe"] and "dataset" not in values["probe"]
    if listed is None:
        if share is None and not probes_held_out:
            return None
        if share is not None and not (isinstance(share, float) and 0 < share < 1):
            raise UserError(f"held_out_classes={share} is not valid: it is a share, such as 0.2.")
        return remaining_classes(len(names), share or HELD_OUT_FOR_A_PROBE)
    if share is not None:
        raise UserError("Give classes or held_out_classes, not both.")
    if not isinstance(listed, list):
        raise UserError("classes takes a list in brackets: 'classes=[3,5,8]'.")
    classes = sorted({_index(each, names) for each in listed})
    if len(classes) < max(len(listed), 2):
        raise UserError("classes must list at least two classes, each once.")
    if probes_held_out and len(names) - len(classes) < 2:
        raise UserError("The probe needs two classes that are not in classes=, or probe.dataset=.")
    return classes if len(classes) < len(names) else None


def _index(given: Any, names: Sequence[str]) -> int:
    if type(given) is not int:
        if str(given) not in names:
            raise UserError(f"There is no class '{given}'. {nearest(str(given), names)}")
        return names.index(str(given))
    if not 0 <= given < len(names):
        raise UserError(f"There is no class {given}: they count from 0 to {len(names) - 1}.")
    return given
