"""The arguments by which commands name stored runs."""

from ablate.cli.arguments import default_of
from ablate.errors import UserError
from ablate.reports.members import find_members
from ablate.store.run import StoredRun
from ablate.store.store import Store


def runs_named(source: str, keys: dict[str, str]) -> list[StoredRun]:
    store = Store.at(keys.get("store", default_of("store")))
    if not (runs := find_members(source, store, keys.get("variant"))):
        raise UserError("None of these runs is done.")
    return runs


def split_named(keys: dict[str, str]) -> str:
    if (split := keys.get("split", "val")) not in ("val", "test"):
        raise UserError(f"split={split} is not valid. Choose from: val, test.")
    return split
