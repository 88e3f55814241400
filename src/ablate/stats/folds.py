"""Comparisons under cross-validation, whose folds share most of their training images."""

import math

from numpy import ndarray
from scipy import special

from ablate.stats.compare import Comparison, Rules, verdict


def compare_folds(differences: ndarray, folds: int, rules: Rules) -> Comparison:
    """Nadeau and Bengio's corrected t-test, on a difference for each fold that both sides have."""
    if len(differences) < 2:
        return Comparison(float(differences[0])) if len(differences) else Comparison()
    delta, variance = differences.mean(), max(differences.var(ddof=1), rules.resolution**2)
    # The second term is the size of a fold against that of its training set.
    error = math.sqrt(variance * (1 / len(differences) + 1 / (folds - 1)))
    reach = -special.stdtrit(len(differences) - 1, rules.alpha / 2) * error
    low, high = max(delta - reach, -rules.limit), min(delta + reach, rules.limit)
    return Comparison(float(delta), float(low), float(high), str(verdict(low, high, rules)))
