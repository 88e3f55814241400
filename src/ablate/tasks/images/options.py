"""The config groups' options, and overrides rewritten so that Hydra takes them as typed."""

import functools
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import QuotedString, Transformer
from omegaconf import DictConfig, OmegaConf

from ablate.design.overrides import key_of, parse, quoted, swept_values
from ablate.errors import UserError
from ablate.paths import CONF
from ablate.spec.base import label
from ablate.tasks.images.combined import combined, is_combined
from ablate.tasks.images.spec import ImageSettings

# What a number means in each group that takes any number.
NUMBER_MEANINGS: dict[str, Callable[[float], Any]] = {
    "batch_size": lambda number: number,
    "dropout": lambda number: number,
    "ema": lambda number: number,
    "gradient_clip": lambda number: number,
    "label_smoothing": lambda number: {"amount": number},
    "regularization": lambda number: {"kind": "l2", "strength": number},
}
# By family, since asking torchvision would take seconds. Building the model checks the name.
TORCHVISION_NAME = re.compile(
    r"alexnet|googlenet|maxvit_t|(convnext|efficientnet|inception|mobilenet|regnet|swin|vit)_\w+"
    r"|(densenet|mnasnet|resnet|resnext|shufflenet_v|squeezenet|vgg|wide_resnet)\d\w*"
)
GROUPS_OF_KEYS = (
    "augmentation",
    "dataset",
    "mix",
    "probe",
    "pruning",
    "stopping",
    "trainer",
    "tta",
)
TEXT_KEYS = ("store", "data_dir", "reference", "hydra.sweep.dir", "wandb.project", "wandb.entity")
# For SLURM and the shell, commas, brackets and ampersands are part of the text.
SBATCH_TEXT_KEY = re.compile(
    r"hydra\.launcher\.(setup|teardown|srun_args|partition|constraint|exclude|nodelist|gres)"
)


@functools.cache
def groups() -> dict[str, list[str]]:
    folders = sorted(path for path in CONF.iterdir() if path.is_dir() and path.name != "hydra")
    return {folder.name: sorted(file.stem for file in folder.glob("*.yaml")) for folder in folders}


def canonical(overrides: Sequence[str]) -> list[str]:
    for key, times in Counter(map(key_of, overrides)).items():
        if times > 1:
            raise UserError(
                f"{key} is given {times} times, and only the last would count. "
                f"To sweep it, list its values once: {key}=a,b,c"
            )
    return [_canonical(override) for override in overrides]


def check_references(config: DictConfig) -> None:
    """`stopping: ${number}` in a user's file gives a plain value where a group's keys belong."""
    for group in GROUPS_OF_KEYS:
        if group in config and OmegaConf.is_interpolation(config, group):
            value = OmegaConf.select(config, group, throw_on_resolution_failure=False)
            if value is not None and not isinstance(value, Mapping):
                raise UserError(
                    f"{group} refers to {label(value)}, but it takes a mapping of keys. Choose an "
                    f"option with {group}=NAME, or put the reference under one of its keys."
                )


def preset_overrides(params: Mapping[str, Any]) -> list[str]:
    """`hydra.sweeper.params`, as it would be typed."""
    if not isinstance(params, Mapping):
        raise UserError("hydra.sweeper.params takes a line for each key, such as `seed: 0,1`.")
    for key in params:
        if ImageSettings.is_setting(name := key_of(str(key))) or name.startswith("hydra."):
            raise UserError(
                f"{key} would have no effect in hydra.sweeper.params, since it holds for the whole "
                "sweep. Set it at the top of the file, or on the command line."
            )
    return canonical([f"{key}={'null' if v is None else v}" for key, v in params.items()])


def _canonical(override: str) -> str:
    key, _, text = override.partition("=")
    if key == "hydra.run.dir":  # every command is a sweep, if only of one run
        key = "hydra.sweep.dir"
    is_text = key in TEXT_KEYS or (
        key == "dataset.path" and ("," not in text or Path(text).exists())
    )
    is_text |= key == "tune" and not text.startswith("[")  # a list without its brackets
    is_text |= bool(SBATCH_TEXT_KEY.fullmatch(key_of(key))) and not text.startswith("[")
    if is_text and text and text != "null" and text[0] not in "'\"":
        return f"{key}={quoted(text)}"
    parsed = parse(override)
    group = parsed.key_or_group
    if group not in groups() or parsed.is_delete() or override == "experiment=null":
        return override
    if parsed.is_interval_sweep() and group in NUMBER_MEANINGS:  # for `tune=` to draw from
        return override
    listed = [option for option in groups()[group] if option not in ("native", "custom")]
    values = (
        swept_values(parsed, Transformer.identity, listed) if parsed.is_sweep_override() else None
    )
    options = ",".join(quoted(option_name(group, value)) for value in values or [parsed.value()])
    # A sweep of one value stays a sweep, and keeps its column.
    return f"{key}=choice({options})" if values and len(values) == 1 else f"{key}={options}"


def option_name(group: str, value: Any) -> str:
    """One spelling for each option: `ReLU` is `relu`, and `1e-3` is `0.001`."""
    if group == "augmentation" and isinstance(value, list) and value:  # Hydra's way to pick several
        return "+".join(option_name(group, each) for each in value)
    name = value.text if isinstance(value, QuotedString) else label(value)
    if name.lower() in groups()[group]:
        return name.lower()
    number = _number(name) if group in NUMBER_MEANINGS else None
    return name if number is None else str(number)


def option_without_file(path: str) -> dict[str, Any] | None:
    """The global config for an option such as `dropout/0.3` or `augmentation/crop+flip`."""
    group, _, name = path.partition("/")
    if is_combined(group, name):
        return {group: combined(name)}
    if group == "model" and TORCHVISION_NAME.fullmatch(name):
        return {"defaults": ["torchvision", "_self_"], "model": {"name": name}}
    number = _number(name) if group in NUMBER_MEANINGS else None
    return None if number is None else {group: NUMBER_MEANINGS[group](number)}


def _number(text: str) -> float | None:
    try:
        return int(text) if text.isdecimal() else float(text)
    except ValueError:
        return None
