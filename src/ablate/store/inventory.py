"""What a store holds, and what of it may go."""

from pathlib import Path

from ablate.errors import UserError
from ablate.store.run import Claimed, StoredRun
from ablate.store.store import Store
from ablate.store.sweep import MANIFEST, SWEEPS_JOURNAL, Manifest


def known_sweeps(store: Store) -> dict[Path, Manifest]:
    """The sweeps that have used the store, and whose folders are still where they were made."""
    folders = map(Path, store.recall(SWEEPS_JOURNAL))
    return {folder: Manifest.read(folder) for folder in folders if (folder / MANIFEST).is_file()}


def set_aside_runs(store: Store) -> list[StoredRun]:
    return [StoredRun(folder) for folder in sorted(store.set_aside_folder.glob("*"))]


def disk_use(folder: Path) -> int:
    try:
        return sum(path.lstat().st_size for path in folder.rglob("*") if path.is_file())
    except FileNotFoundError:  # a running sweep has just renamed a file
        return disk_use(folder)


def is_running(run: StoredRun) -> bool:
    try:
        with run.claim():
            return False
    except Claimed:
        return True
    except OSError:  # a store that cannot be written has no claims to try
        return False


def disposable(store: Store, unfinished: bool, unreferenced: bool) -> dict[StoredRun, str]:
    """Runs, each with the reason why it may go."""
    if not store.folder.is_dir():
        raise UserError(f"There is no store at {store.folder}.")
    found = dict.fromkeys(set_aside_runs(store), "set aside")
    in_use = _in_use(store) if unreferenced else set()
    for run in store.runs():
        status = run.outcome().status
        if status == "failed" and not run.has_progress():
            found[run] = "failed"
        elif unfinished and status in ("failed", "unfinished"):
            found[run] = status
        elif unreferenced and run.id not in in_use:
            found[run] = "in no sweep"
    return {run: reason for run, reason in found.items() if not is_running(run)}


def _in_use(store: Store) -> set[str]:
    variants = [variant for sweep in known_sweeps(store).values() for variant in sweep.variants]
    ids = {run_id for variant in variants for run_id in variant.run_ids}
    specs = [store.run(run_id).config().get("spec", {}) for run_id in ids]
    return ids.union(*([*spec.get("teachers", []), spec.get("init_from")] for spec in specs))
