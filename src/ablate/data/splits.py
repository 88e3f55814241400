"""Stratified splits, the same for every variant and seed."""

import math
from dataclasses import dataclass

import numpy as np
from numpy import ndarray

from ablate.spec.run import RunSpec

SPLIT_SEED = 42
VALIDATION_SHARE = 0.1
TEST_SHARE = 0.33


@dataclass(frozen=True)
class Splits:
    """`train` and `val` index the data set's training arrays, and `test` its test arrays."""

    train: ndarray
    val: ndarray
    test: ndarray


def make_splits(spec: RunSpec, y_train: ndarray, y_test: ndarray) -> Splits:
    pool = stratified_sample(y_train, spec.subset)
    val = pool[:0]
    if spec.validation == "held_out":
        val = pool[stratified_sample(y_train[pool], math.ceil(len(pool) * VALIDATION_SHARE))]
    train = np.setdiff1d(pool, val)
    train = train[stratified_sample(y_train[train], spec.train_size)]
    return Splits(train, val, stratified_sample(y_test, spec.subset))


def hold_out_test_set(labels: ndarray) -> ndarray:
    """A mask of the thesis's 33% test images, for data that comes without a test set."""
    chosen = stratified_sample(labels, math.ceil(len(labels) * TEST_SHARE))
    return np.isin(np.arange(len(labels)), chosen)


def stratified_sample(labels: ndarray, count: int | None) -> ndarray:
    """Sorted indices in which each class has its share, to within one image.

    scikit-learn's splitters refuse classes of one image, and fewer images than classes.
    """
    if count is None or count >= len(labels):
        return np.arange(len(labels))
    # RandomState, because NumPy promises that its stream never changes.
    random = np.random.RandomState(SPLIT_SEED)
    sizes = np.bincount(labels)
    quotas, remainders = np.divmod(sizes * count, len(labels))
    by_remainder = np.lexsort((random.permutation(len(sizes)), -remainders))
    quotas[by_remainder[: count - quotas.sum()]] += 1
    by_class = np.lexsort((random.permutation(len(labels)), labels))
    rank_in_class = np.arange(len(labels)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return np.sort(by_class[rank_in_class < np.repeat(quotas, sizes)])
