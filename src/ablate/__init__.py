"""Hyperparameter ablations with verdicts."""

from typing import TYPE_CHECKING, Any

from ablate.errors import UserError

if TYPE_CHECKING:
    from ablate.api import Sweep, load_run, open_sweep, run

__all__ = ["Sweep", "UserError", "load_run", "open_sweep", "run"]


def __getattr__(name: str) -> Any:
    """The API is imported on use, so that the command line starts without it."""
    if name not in __all__:
        raise AttributeError(f"module 'ablate' has no attribute '{name}'")
    from ablate import api

    return getattr(api, name)
