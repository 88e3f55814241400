"""How each figure of a summary is headed and written."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

MISSING = "–"


@dataclass(frozen=True)
class Column:
    header: str
    pattern: str = ".2f"
    scale: float = 100
    spread: str | None = None


COLUMNS = {
    "train_acc": Column("Train", spread="train_std"),
    "val_acc": Column("Validation", spread="val_std"),
    "test_acc": Column("Test", spread="test_std"),
    "ens_train_acc": Column("Ens. train"),
    "ens_test_acc": Column("Ens. test"),
    "test_class_acc": Column("Per-class", spread="test_class_acc_std"),
    "test_top5": Column("Top-5", spread="test_top5_std"),
    "test_log_loss": Column("Log loss", ".3f", 1, "test_log_loss_std"),
    "test_ece": Column("Calibration error", spread="test_ece_std"),
    "test_probe": Column("Probe", spread="test_probe_std"),
    "params": Column("Parameters", ",.0f", 1),
    "train_images": Column("Training images", ",.0f", 1),
    "epochs": Column("Epochs", ".4g", 1),
    "epochs_std": Column("Epochs std", ".1f", 1),
    "epochs_min": Column("Fewest epochs", ".0f", 1),
    "epochs_max": Column("Most epochs", ".0f", 1),
    "sec_per_epoch": Column("s/epoch", ",.2f", 1),
    "total_sec": Column("Total s", ",.0f", 1),
    "infer_1_ms": Column("1 image, ms", ",.1f", 1),
    "infer_128_ms": Column("128 images, ms", ",.1f", 1),
}


def cell(name: str, figures: Mapping[str, Any]) -> str:
    column = COLUMNS[name]
    text = number(name, figures.get(name, math.nan))
    spread = figures.get(column.spread or "", math.nan)
    return text if math.isnan(spread) else f"{text} ± {number(name, spread)}"


def number(name: str, value: float) -> str:
    column = COLUMNS[name]
    return MISSING if math.isnan(value) else format(value * column.scale, column.pattern)


def signed(name: str, value: float) -> str:
    if math.isnan(value):
        return MISSING
    return ("−" if value < 0 else "+") + number(name, abs(value))


def bracket(name: str, low: float, high: float) -> str:
    return MISSING if math.isnan(low) else f"[{signed(name, low)}, {signed(name, high)}]"
