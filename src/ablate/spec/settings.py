"""How a sweep is run and judged. Nothing here is part of a run's id."""

from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from ablate.spec.base import Amount, Count, Spec

Metric = Literal["acc", "class_acc", "top5", "log_loss", "ece"]


class DataSource(Spec):
    name: str
    size: Annotated[Count, Field(le=1024)]
    path: str | None = None
    crop: bool = False
    """Crop the centre of an image that is not square, instead of stretching it."""
    label: str | None = None
    group: str | None = None
    """With `label`, columns of a CSV file that go by other names."""
    channels: Count | None = None
    classes: Count | None = None
    """With `channels`, for describing a network without the data. Training goes by the data."""
    views: Count = 1
    """The thesis's number of test-time views."""
    max_epochs: Count = 1000
    typical_epochs: Count = 100


class TrainerSettings(Spec):
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: Count = 1


class WandbSettings(Spec):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: str = "ablate"
    entity: str | None = None


class Analysis(Spec):
    reference: str | None = None
    metric: Metric = "acc"
    margin: Amount = 1.0
    """In points: hundredths of the metric."""
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05


class PublishedRow(Spec):
    """Figures under summary.csv's column names, but with accuracies in percent, as printed."""

    model_config = ConfigDict(extra="allow")

    n: Count = 10
    doubtful: list[str] = Field(default_factory=list)

    @property
    def figures(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Experiment(Spec):
    title: str
    source: str = ""
    kind: Literal["training", "layers", "activations"] = "training"
    columns: list[str] | None = None
    """Columns of summary.csv to show, in place of the usual ones."""
    published: dict[str, PublishedRow] = Field(default_factory=dict)
    """By variant, written as its swept values joined by `/`."""
    context: dict[str, PublishedRow] = Field(default_factory=dict)
    """Published rows that no variant here corresponds to, such as timings on other devices."""
    note: str = ""


class Placement(Spec):
    """Where and how one worker computes."""

    device: str
    threads: Count
    workers_on_device: Count
    fast_path: bool
    group: tuple[str, ...] = ()
    """Under DDP, the device of each rank."""
    rank: int = 0
    lanes: Count | None = None
    """On a GPU, how many runs the worker advances in turns. Without it, a `Trainer` has each."""


class Settings(Analysis):
    store: str
    data_dir: str | None
    workers: Count | None
    threads: Count | None
    trainer: TrainerSettings
    fast_path: bool
    stale: Literal["stop", "reuse", "retrain"]
    dry_run: bool
    design: Literal["grid", "one_at_a_time"]
    until: Literal["decided"] | None
    max_seeds: Count | None
    wandb: WandbSettings
    experiment: Experiment | None = None
    gpus_elsewhere: bool = False
    """Whether the launcher asks a cluster for GPUs, which this machine then need not have."""
