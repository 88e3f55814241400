"""Hands a design to the code for its kind of experiment."""

import importlib
from pathlib import Path

from ablate.reports.wandb.log import WandbLog
from ablate.store.store import Store
from ablate.sweep.conduct import Launcher, Sweep
from ablate.sweep.design import Design

MODULES = {
    "layers": "describe",
    "activations": "describe",
    "clusters": "clusters",
    "hierarchy": "clusters",
    "transfer": "transfer",
}


def conduct(design: Design, folder: Path, launcher: Launcher) -> bool:
    """Whether every run is done."""
    settings, experiment = design.settings, design.settings.experiment
    if experiment is None or experiment.kind == "training":
        return Sweep(design, folder, launcher).conduct()
    # On use, so that a sweep need not wait for what the studies import.
    module = importlib.import_module(f"ablate.sweep.studies.{MODULES[experiment.kind]}")
    is_done = module.conduct(design, folder, launcher)
    if is_done and MODULES[experiment.kind] != "describe" and not settings.dry_run:
        with WandbLog(settings.wandb, folder) as log:
            log.study(experiment.title, Store.at(settings.store))
    return is_done
