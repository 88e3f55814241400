"""Main effects and two-way interactions of a full grid."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

MOST_CELLS = 500


@dataclass(frozen=True)
class Effect:
    keys: tuple[str, ...]
    size: float
    """The range of a key's level means, or of what two keys' main effects leave unexplained."""
    p_value: float
    """Holm-corrected over all effects. NaN unless every variant has two seeds."""


def effects(keys: Sequence[str], cells: dict[tuple[str, ...], ndarray]) -> list[Effect]:
    """`cells` holds each variant's values by its levels. Empty unless they fill the grid."""
    levels = [list(dict.fromkeys(cell[axis] for cell in cells)) for axis in range(len(keys))]
    grid = list(itertools.islice(itertools.product(*levels), MOST_CELLS + 1))
    axes = [axis for axis in range(len(keys)) if len(levels[axis]) > 1]
    if len(axes) < 2 or len(grid) > MOST_CELLS or not all(len(cells.get(c, ())) for c in grid):
        return []
    means = np.reshape([cells[cell].mean() for cell in grid], [len(each) for each in levels])
    terms = [*itertools.combinations(axes, 1), *itertools.combinations(axes, 2)]
    testable = min(map(len, cells.values())) > 1 and any(np.ptp(v) for v in cells.values())
    p_values = _p_values(cells, terms) if testable else [math.nan] * len(terms)
    return [
        Effect(tuple(keys[axis] for axis in term), _size(means, term), float(p_value))
        for term, p_value in zip(terms, p_values, strict=True)
    ]


def _size(means: ndarray, term: tuple[int, ...]) -> float:
    effect = means.mean(tuple(axis for axis in range(means.ndim) if axis not in term))
    for axis in range(effect.ndim):
        effect = effect - effect.mean(axis, keepdims=True)
    return float(np.ptp(effect))


def _p_values(cells: dict[tuple[str, ...], ndarray], terms: list[tuple[int, ...]]) -> list[float]:
    # These take a second to import, which sweeps of one key need not wait for.
    import pandas as pd
    from statsmodels.regression.linear_model import OLS
    from statsmodels.stats.anova import anova_lm
    from statsmodels.stats.multitest import multipletests

    # Columns go by position, because a formula would evaluate a user's key as code.
    frame = pd.DataFrame(
        {**{f"k{axis}": level for axis, level in enumerate(cell)}, "y": value}
        for cell, values in cells.items()
        for value in values
    )
    names = [":".join(f"C(k{axis})" for axis in term) for term in terms]
    table = anova_lm(OLS.from_formula("y ~ " + " + ".join(names), frame).fit(), typ=2)
    return list(multipletests(table.loc[names, "PR(>F)"], method="holm")[1])
