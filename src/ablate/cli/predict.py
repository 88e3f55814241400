"""`ablate predict`."""

import argparse
from pathlib import Path

from ablate.cli.arguments import default_of, key_values, parser_for
from ablate.console import count, say
from ablate.errors import UserError
from ablate.reports.members import find_members
from ablate.reports.spreadsheets import write_csv
from ablate.store.run import StoredRun
from ablate.store.store import Store


def main(arguments: list[str]) -> None:
    parsed, runs = read_arguments("predict", arguments, "predictions.csv", "IMAGES")
    # After the arguments, so that a mistake need not wait for torch.
    from ablate.deployment.ensemble import Ensemble
    from ablate.deployment.labelling import label_images

    lines = label_images(Ensemble(runs), parsed.IMAGES)
    write_csv(parsed.output, lines)
    labelled = count(sum("label" in line for line in lines), "image")
    say(f"Labelled {labelled} with {count(len(runs), 'model')}: {parsed.output}")


def read_arguments(
    command: str, arguments: list[str], output: str, *paths: str
) -> tuple[argparse.Namespace, list[StoredRun]]:
    parser = parser_for(command)
    parser.add_argument("source", metavar="SWEEP_DIR | RUN", help="a run is a folder or an id")
    for name in paths:
        parser.add_argument(name, type=Path)
    parser.add_argument("keys", nargs="*", metavar="KEY=VALUE", help="variant, store")
    parser.add_argument(
        "-o", "--output", type=Path, default=Path(output), help=f"default: {output}"
    )
    parser.add_argument("--force", action="store_true", help="replace the output if it exists")
    parsed = parser.parse_intermixed_args(arguments)
    if parsed.output.exists() and not parsed.force:
        raise UserError(f"{parsed.output} exists. --force replaces it, and -o names another.")
    keys = key_values(parsed.keys, ["variant", "store"])
    store = Store.at(keys.get("store", default_of("store")))
    return parsed, find_members(parsed.source, store, keys.get("variant"))
