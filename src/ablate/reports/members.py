"""Finds the runs behind a run, or behind one variant of a sweep."""

from pathlib import Path

from ablate.errors import UserError, nearest
from ablate.reports.references import is_named
from ablate.store.run import StoredRun
from ablate.store.store import Store
from ablate.store.sweep import MANIFEST, Manifest


def find_members(source: str, store: Store, variant: str | None = None) -> list[StoredRun]:
    """`source` is a sweep folder, a run folder, or the id of a run in `store`."""
    if (Path(source) / MANIFEST).is_file():
        return members_of(Manifest.read(Path(source)), variant)
    for run in (StoredRun(Path(source).absolute()), store.run(source)):
        if run.config():
            return [run]
    raise UserError(f"{source} is no sweep folder, no run folder and no run in {store.folder}.")


def members_of(manifest: Manifest, variant: str | None) -> list[StoredRun]:
    """The variant must be named, because choosing by test scores would flatter them."""
    names = ["/".join(each.labels.values()) for each in manifest.variants]
    found = [each for each in manifest.variants if variant is None or is_named(each, variant)]
    if not found:
        raise UserError(f"variant={variant} is not in this sweep. {nearest(variant or '', names)}")
    if len(found) > 1:
        raise UserError(f"Name one variant with variant=. This sweep has: {', '.join(names)}.")
    runs = map(Store.at(manifest.store).run, found[0].run_ids)
    return [run for run in runs if run.outcome().status == "done"]
