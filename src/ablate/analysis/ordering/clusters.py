"""Cuts an order of classes into clusters, wherever neighbours are seldom confused."""

import math
from collections.abc import Callable

import numpy as np
from numpy import ndarray

USUAL_SHARE = 0.1
"""Of neighbours to join, as the thesis suggests."""


def links(matrix: ndarray, order: ndarray) -> ndarray:
    """The confusions between each class and the next, both ways."""
    return matrix[order[:-1], order[1:]] + matrix[order[1:], order[:-1]]


def clusters_above(matrix: ndarray, order: ndarray, threshold: float) -> list[list[int]]:
    """Neighbours share a cluster if their link is at least the threshold, and not 0."""
    strengths = links(matrix, order)
    cuts = np.flatnonzero((strengths < threshold) | (strengths == 0)) + 1
    return [cluster.tolist() for cluster in np.split(order, cuts)]


def threshold_for(matrix: ndarray, order: ndarray, joined: float) -> float:
    """One that joins this share of the neighbours, or more where links are equal."""
    strengths = np.sort(links(matrix, order))
    return float(strengths[-max(round(joined * len(strengths)), 1)])


def threshold_by_asking(
    matrix: ndarray, order: ndarray, belong: Callable[[int, int], bool]
) -> float:
    """Bisects the links, so it asks about log₂ of their number."""
    values, places = np.unique(links(matrix, order), return_index=True)
    low, high = int(values[0] == 0), len(values)
    while low < high:
        middle = (low + high) // 2
        if belong(*order[places[middle] : places[middle] + 2]):
            high = middle
        else:
            low = middle + 1
    return float(values[low]) if low < len(values) else math.inf
