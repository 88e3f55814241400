"""The entry point: picks the command, and turns its errors into messages and exit statuses."""

import gc
import importlib
import signal
import sys

from ablate.console import exit_status
from ablate.errors import UserError, nearest
from ablate.paths import CONF

COMMANDS = {
    "report": "rebuild a sweep's reports, or tabulate stored runs that match overrides",
    "compare": "judge results made elsewhere, from a CSV or Excel file with a row per run",
    "status": "list sweeps and runs, with their disk use",
    "clean": "preview, then delete, runs that are no longer needed",
    "summary": "show a model's layers, parameters, FLOPs and training memory",
    "data": "list, fetch and prepare data sets",
    "analyze": "diagnose a run or a variant, in one HTML report",
    "order": "order a confusion matrix, and find clusters of classes",
    "predict": "label a folder of images with a run or an ensemble",
    "export": "write a run or an ensemble as ONNX",
    "sync": "log a sweep's stored runs to W&B",
    "dashboard": "create a saved comparison view in W&B",
}
SHARED_FILES = {"summary": "sweep", "usage": "sweep", "clean": "status", "dashboard": "sync"}
SHARED_FILES |= dict.fromkeys(("export", "analyze"), "predict")


def main() -> None:
    for stop in (signal.SIGTERM, signal.SIGINT):  # a shell may have left the second ignored
        signal.signal(stop, signal.default_int_handler)
    gc.set_threshold(100_000)  # imports make many objects, and hardly any garbage
    status = run(sys.argv[1:])
    gc.freeze()  # or Python would go through all objects several times as it ends
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """The exit status, which is 0 only when every run is done."""
    return exit_status(lambda: _dispatch(arguments))


def _dispatch(arguments: list[str]) -> None:
    first = arguments[0] if arguments else "--help"
    if first in COMMANDS:
        name, arguments = first, arguments[1:]
    elif first == "help" or {"-h", "--help"} & {first, *arguments}:
        name = "usage"
    elif first.isalpha():
        advice = nearest(first, COMMANDS)
        if (CONF / first).is_dir() or first in ("seed", "epochs", "subset"):
            advice = f"Write {first}={arguments[1] if arguments[1:] else 'VALUE'}."
        raise UserError(f"'{first}' is not a command, nor key=value. {advice}")
    else:
        name = "sweep"
    # On use, so that no command waits for another's imports.
    getattr(importlib.import_module(f"ablate.cli.{SHARED_FILES.get(name, name)}"), name)(arguments)
