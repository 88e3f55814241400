"""How a sweep is run and judged. Nothing here is part of a run's id."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field

from ablate.spec.base import Amount, Count, Spec
from ablate.spec.metrics import without_split


class TrainerSettings(Spec):
    accelerator: Literal["auto", "cpu", "gpu"]
    devices: Count = 1


class WandbSettings(Spec):
    mode: Literal["auto", "online", "offline", "disabled"]
    project: str = "ablate"
    entity: str | None = None


class Analysis(Spec):
    reference: str | None = None
    metric: Annotated[str, AfterValidator(without_split)]
    direction: Literal["max", "min"] | None = None
    margin: Amount | None = None
    """In hundredths for a metric that the task knows, and else in the metric's own units."""
    alpha: Annotated[float, Field(gt=0, lt=0.5)] = 0.05


class PublishedRow(Spec):
    """Figures under summary.csv's column names, but with fractions in percent, as printed."""

    model_config = ConfigDict(extra="allow")

    n: Count = 10
    doubtful: list[str] = Field(default_factory=list)

    @property
    def figures(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


class Experiment(Spec):
    title: str
    source: str = ""
    kind: str = "training"
    """Any other kind is a study."""
    columns: list[str] | None = None
    """Columns of summary.csv to show, in place of the usual ones."""
    published: dict[str, PublishedRow] = Field(default_factory=dict)
    """By variant, written as its swept values joined by `/`."""
    context: dict[str, PublishedRow] = Field(default_factory=dict)
    """Published rows that no variant here corresponds to, such as timings on other devices."""
    note: str = ""


def _as_list(keys: Any) -> Any:
    return [key.strip() for key in keys.split(",")] if isinstance(keys, str) else keys


class Settings(Analysis):
    DECIDING: ClassVar[tuple[str, ...]] = ()
    """The beginnings of keys that change no run, but do change what a study makes of the runs."""

    store: str
    workers: Count | None
    threads: Count | None
    trainer: TrainerSettings
    fast_path: bool
    stale: Literal["stop", "reuse", "retrain"]
    dry_run: bool
    design: Literal["grid", "one_at_a_time", "cumulative", "leave_one_out", "search"]
    rows: dict[Any, Any] | str | None = None
    tune: Annotated[list[str] | None, BeforeValidator(_as_list)] = None
    trials: Count | None = None
    stop_trials: bool = True
    sampler: Literal["tpe", "random", "nsga2"] | None = None
    sampler_seed: Annotated[int, Field(strict=True, ge=0, lt=2**32)] = 0
    cost: str | None = None
    until: Literal["decided"] | None
    max_seeds: Count | None
    wandb: WandbSettings
    experiment: Experiment | None = None
    gpus_elsewhere: bool = False
    """Whether the launcher asks a cluster for GPUs, which this machine then need not have."""

    @classmethod
    def is_setting(cls, key: str) -> bool:
        """Whether the key says how the sweep is run and judged, and so changes no run's result."""
        group, _, rest = key.partition(".")
        is_trainer_option = group == "trainer" and rest not in ("", *TrainerSettings.model_fields)
        return group in cls.model_fields and not is_trainer_option
