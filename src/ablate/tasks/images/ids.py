"""The ids that follow from a run's spec, and that say which runs may share work."""

from typing import Any

from ablate.spec.digest import digest
from ablate.tasks.images.spec import METRIC_KEYS, NUMERICS_VERSION, RunSpec


def run_id(spec: RunSpec) -> str:
    """`<weights id>-<scoring id>`, so that runs with the same weights share a prefix."""
    training = spec.plain()
    optional = [key for key in ("probe", *METRIC_KEYS) if key in training]
    scoring = training.pop("tta") | {key: training.pop(key) for key in optional}
    return f"{digest([NUMERICS_VERSION, training])}-{digest(scoring, 6)}"


def training_id(spec: RunSpec) -> str:
    """Shared by the runs that take the same steps, and differ in which weights they score.

    The average is what is validated, so it does steer a run that watches its validation score.
    """
    endings = ["scored_epoch", *["ema"] * (not spec.watches_validation)]
    ignored = ("tta", "probe", *METRIC_KEYS, *endings)
    return digest({key: value for key, value in spec.plain().items() if key not in ignored})


def variant_id(spec: RunSpec) -> str:
    """Shared by the runs that differ only in their seed and fold."""
    # The teachers' ids follow from the rest, but vary with the fold.
    varying = dict.fromkeys(("seed", "fold", "teachers"))
    shared = spec.model_copy(update={"pruned_from": None})
    return digest([NUMERICS_VERSION, shared.plain() | varying])


def family_id(spec: dict[str, Any]) -> str:
    """Shared by the runs that may lend each other weights or predictions, in any revision."""
    varying = ("seed", "fold", "teachers", "label_smoothing", "tta", "probe", "own_code")
    left_out = (*METRIC_KEYS, "pruning", "pruned_from")
    kept = {key: value for key, value in spec.items() if key not in left_out}
    return digest(kept | dict.fromkeys(varying))
