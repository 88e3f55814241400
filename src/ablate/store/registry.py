"""Which sweep folders use a store, wherever they or the store have been moved.

A store keeps two traces of a sweep. Its journal has the folder's path. Its `sweeps` folder has a
hard link to the manifest, which outlasts the sweep's folder, and whose link count shows whether
that folder still exists under any name on the file system.
"""

import contextlib
import itertools
import os
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from ablate.errors import UserError
from ablate.files import read_json, write_bytes
from ablate.spec.digest import digest
from ablate.store.store import RUN_ID, Store
from ablate.store.sweep import MANIFEST, Manifest, store_places

JOURNAL = "sweeps"
# A search stays within about a second, also in a home folder or beside a large data set.
MOST_ENTRIES_SEARCHED, MOST_ENTRIES_OF_A_FOLDER = 200_000, 5_000
NEVER_SEARCHED = ("site-packages", "node_modules", "__pycache__")


def register(store: Store, folder: Path) -> None:
    """Tells the store of the manifest in `folder`."""
    with contextlib.suppress(OSError):  # a read-only store can still answer
        store.remember(JOURNAL, os.path.normpath(folder.absolute()))
        manifest = folder / MANIFEST
        content = manifest.read_bytes()
        record = store.sweeps_folder / f"{digest([content.decode(), manifest.stat().st_ino])}.json"
        if not record.exists():
            store.sweeps_folder.mkdir(exist_ok=True)
            try:
                record.hardlink_to(manifest)
            except OSError:  # they are on different file systems
                write_bytes(record, content)


def sweep_folders(store: Store, thorough: bool = False) -> list[Path]:
    """Those in the journal, and those of the store's that lie beside it.

    A `thorough` search also covers the folders around the store, around the working folder and
    around each sweep that has left its place.
    """
    entries = [Path(entry) for entry in store.recall(JOURNAL)]
    listed = [entry for entry in entries if os.path.isfile(entry / MANIFEST)]  # noqa: PTH113
    roots = [store.folder.parent]
    if thorough:
        roots += [Path.cwd(), *store.folder.parents[:3], Path.cwd().parent]
        roots += (_surviving_parent(entry) for entry in entries if entry not in listed)
    nearby = [*_moved_with(store, entries), *_search(roots)]
    folders = [*listed, *_written_for(store, entries, [*listed, *nearby])]
    return list({folder.resolve(): folder for folder in folders}.values())


def live_sweeps(store: Store, thorough: bool = False) -> list[Manifest]:
    """The sweeps whose folders still exist. A damaged one is an error: it may need any run."""
    linked = (record for record in _records(store) if record.stat().st_nlink > 1)
    found = map(Manifest.read, sweep_folders(store, thorough))
    return [*found, *map(Manifest.from_file, linked)]


def past_and_live_sweeps(store: Store) -> Iterator[Manifest]:
    folders = sweep_folders(store, thorough=True)
    for path in (*(folder / MANIFEST for folder in folders), *_records(store)):
        with contextlib.suppress(UserError):
            yield Manifest.from_file(path)


def sweeps_naming(store: Store, variant_ids: Collection[str]) -> Iterator[Manifest]:
    """The past and live sweeps that may have any of these variants. No folder is searched."""
    listed = (Path(entry, MANIFEST) for entry in store.recall(JOURNAL))
    for path in (*listed, *_records(store)):
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError, UserError):
            if any(variant["id"] in variant_ids for variant in read_json(path)["variants"]):
                yield Manifest.from_file(path)


def forget_emptied_sweeps(store: Store) -> None:
    """Drops the records of deleted sweeps once none of their runs is left."""
    stored = {run.id for run in store.runs()}
    for record in _records(store):
        if record.stat().st_nlink == 1 and stored.isdisjoint(RUN_ID.findall(record.read_text())):
            record.unlink()


def _records(store: Store) -> list[Path]:
    return sorted(store.sweeps_folder.glob("*.json"))


def _surviving_parent(path: Path) -> Path:
    return next((each for each in path.parents if os.path.isdir(each)), path)  # noqa: PTH112


def _moved_with(store: Store, entries: list[Path]) -> Iterator[Path]:
    """Where the journal's folders are if a folder above both them and the store was moved."""
    for entry, above in itertools.product(entries, store.folder.parents):
        for cut in range(1, len(entry.parts) + 1):
            if os.path.isfile(path := above.joinpath(*entry.parts[cut:], MANIFEST)):  # noqa: PTH113
                yield path.parent


def _search(roots: Iterable[Path]) -> Iterator[Path]:
    """Folders with a manifest, the shallowest first."""
    seen: set[str] = set()
    for root in dict.fromkeys(root for root in roots if root != root.parent):
        waiting, entries_left = deque([str(root)]), MOST_ENTRIES_SEARCHED
        while waiting and entries_left > 0:
            if (folder := waiting.popleft()) in seen:
                continue
            seen.add(folder)
            with contextlib.suppress(OSError), os.scandir(folder) as entries:
                for entry in itertools.islice(entries, MOST_ENTRIES_OF_A_FOLDER):
                    entries_left -= 1
                    if entry.name == MANIFEST:
                        yield Path(folder)
                    elif entry.is_dir(follow_symlinks=False) and _may_hold_sweeps(entry.name):
                        waiting.append(entry.path)


def _may_hold_sweeps(name: str) -> bool:
    return not (name.startswith(".") or name in NEVER_SEARCHED or RUN_ID.fullmatch(name))


def _written_for(store: Store, entries: list[Path], folders: list[Path]) -> Iterator[Path]:
    """Those of the folders whose manifests name the store, at its present or an earlier place."""
    named: dict[Path, tuple[str, str]] = {}
    for folder in dict.fromkeys(folders):
        # Other programs write files of this name too.
        with contextlib.suppress(OSError, ValueError, KeyError, TypeError):
            content = read_json(folder / MANIFEST)
            named[folder] = str(content["store"]), str(content["store_from_here"])
    ways = {way for _, way in named.values()}
    places = {os.path.normpath(entry / way) for entry in entries for way in ways}
    here = store.folder.resolve()
    for folder, (place, way) in named.items():
        if place in places or here in (each.resolve() for each in store_places(folder, place, way)):
            yield folder
