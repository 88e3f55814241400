"""What identifies a W&B run, so that nothing is logged twice."""

from pathlib import Path

from ablate.reports.wandb.destination import Destination
from ablate.spec.identity import digest
from ablate.store.run import StoredRun
from ablate.store.store import Store
from ablate.store.sweep import Manifest

SWEEP_JOURNAL = "wandb-sweeps"


def wandb_run_id(stored: StoredRun) -> str:
    """A resumed run keeps its id. One trained anew gets another, as W&B never reuses one."""
    return f"{stored.id}-{stored.provenance().get('attempt', 'none')}"


def state(stored: StoredRun) -> str:
    return f"{wandb_run_id(stored)} {stored.outcome().status}"


def is_logged(stored: StoredRun, destination: Destination) -> bool:
    return stored.wandb_destinations().get(destination.key) == state(stored)


def sweep_entry(manifest: Manifest, destination: Destination) -> str:
    return f"{destination.key} {wandb_sweep_id(manifest)}"


def wandb_sweep_id(manifest: Manifest) -> str:
    store = Store.at(manifest.store)
    rows = [
        [variant.labels, [state(store.run(run_id)) for run_id in variant.run_ids]]
        for variant in manifest.variants
    ]
    return f"sweep-{digest([rows, manifest.analysis.plain(), manifest.looks])}"


def study_entry(folder: Path, destination: Destination) -> str:
    return f"{destination.key} {wandb_study_id(folder)}"


def wandb_study_id(folder: Path) -> str:
    return f"study-{digest((folder / 'summary.csv').read_text(encoding='utf-8'))}"
