"""`ablate dashboard`."""

import os

from ablate.cli.sync import read_arguments, send
from ablate.console import say
from ablate.errors import UserError


def main(arguments: list[str]) -> None:
    manifest, folder = read_arguments("dashboard", arguments)
    if manifest.wandb.mode != "online":
        raise UserError("A saved view lives on the W&B server, so it needs wandb=online.")
    os.environ["WANDB_ERROR_REPORTING"] = "false"  # W&B reads this when it is imported
    import wandb

    from ablate.reports.wandb.dashboard import build_view

    view = build_view(manifest, manifest.wandb.entity or "", manifest.wandb.project)
    send(manifest, folder)
    try:
        view.entity = view.entity or wandb.Api().default_entity
        say(f"Dashboard: {view.save().url}")
    except Exception as error:  # W&B's client has no common base for its errors
        raise UserError(f"W&B did not save the view: {error}") from error
