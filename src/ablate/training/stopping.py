"""When a run augments, and when it is over. Both follow from its history alone."""

import math
from dataclasses import dataclass

from ablate.spec.run import Stopping


@dataclass(frozen=True)
class NextEpoch:
    phase: int
    augmented: bool


def next_epoch(rule: Stopping, history: list[dict[str, float]]) -> NextEpoch | None:
    if rule.monitor is None:
        augmented_epochs = rule.epochs - int(rule.epochs * (rule.unaugmented_tail or 0) + 1e-9)
        return NextEpoch(1, len(history) < augmented_epochs) if len(history) < rule.epochs else None
    sign = -1 if rule.monitor == "train_loss" else 1
    for phase in (1, 2):
        scores = [sign * row[rule.monitor] for row in history if row["phase"] == phase]
        if not _phase_is_over(rule, scores):
            return NextEpoch(phase, augmented=phase == 1)
    return None


def _phase_is_over(rule: Stopping, scores: list[float]) -> bool:
    if not scores:
        return False
    unimproved = len(scores) - 1 - scores.index(max(scores))
    # As in Keras 2.0, a patience of 10 stops after 11 epochs without a new best.
    patience = math.inf if rule.patience is None else rule.patience
    return unimproved > patience or len(scores) >= rule.epochs
