"""Error against the size of the training set."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ablate.reports.pictures import WIDTH, plain_log_ticks

Results = Sequence[Mapping[str, Any]]


def errors_by_size(results: Results, split: str) -> dict[int, float]:
    """In percent, as the mean over the runs of each size."""
    errors = defaultdict(list)
    for result in results:
        errors[result["train_images"]].append(100 - 100 * result[f"{split}_acc"])
    return {size: float(np.mean(errors[size])) for size in sorted(errors)}


def draw_learning_curves(curves: Mapping[str, Results], split: str) -> Figure:
    figure = Figure(figsize=(WIDTH, 4), layout="constrained")
    axes = figure.add_subplot(xlabel="Training images", ylabel="Error (%)", xscale="log")
    for index, (name, results) in enumerate(curves.items()):
        for each, dashes in ((split, "-"), ("train", "--")):
            errors = errors_by_size(results, each)
            label = f"{name} {'validation' if each == 'val' else each}".strip()
            axes.plot(*zip(*errors.items(), strict=True), f"C{index % 10}o{dashes}", label=label)
    sizes = {result["train_images"] for results in curves.values() for result in results}
    plain_log_ticks(axes.xaxis, sorted(sizes))
    figure.legend(loc="outside right upper")
    return figure
