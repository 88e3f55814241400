"""`ablate clean`."""

import contextlib
import shutil
import sys

from rich.filesize import decimal
from rich.prompt import Confirm

from ablate.cli.arguments import default_of, key_values, parser_for
from ablate.console import count, say
from ablate.reports.render import print_table
from ablate.reports.table import Table
from ablate.store.inventory import disk_use, disposable
from ablate.store.run import Claimed
from ablate.store.store import Store


def main(arguments: list[str]) -> None:
    parser = parser_for("clean")
    parser.epilog = (
        "By default only runs that were set aside, or that failed with nothing to resume."
    )
    parser.add_argument("keys", nargs="*", metavar="store=PATH")
    parser.add_argument("--unfinished", action="store_true", help="also runs that could resume")
    parser.add_argument(
        "--unreferenced", action="store_true", help="also finished runs whose sweep folder is gone"
    )
    parser.add_argument("--yes", action="store_true", help="delete without asking")
    parsed = parser.parse_intermixed_args(arguments)
    store = Store.at(key_values(parsed.keys, ["store"]).get("store", default_of("store")))
    runs = disposable(store, parsed.unfinished, parsed.unreferenced)
    if not runs:
        return say("Nothing to delete.")
    sizes = {run: disk_use(run.folder) for run in runs}
    rows = [[run.id, reason, decimal(sizes[run])] for run, reason in runs.items()]
    title = f"To delete: {count(len(runs), 'run')}, {decimal(sum(sizes.values()))}"
    print_table(Table(title, ["Id", "Reason", "Size"], rows, 2))
    if not (parsed.yes or (sys.stdin.isatty() and Confirm.ask("Delete them?", default=False))):
        return say("Nothing was deleted. --yes deletes them.")
    # While the question stood, a sweep may have taken one of them up.
    still = [
        run for run in disposable(store, parsed.unfinished, parsed.unreferenced) if run in runs
    ]
    for run in still:
        with contextlib.suppress(Claimed), run.claim():
            shutil.rmtree(run.folder)
    say(f"Deleted {count(len(still), 'run')}.")
