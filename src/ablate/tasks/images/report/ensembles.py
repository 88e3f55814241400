"""Each variant's ensemble, from its stored predictions, and the test set's own uncertainty."""

import contextlib
import itertools
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass

import numpy as np
from numpy import ndarray
from scipy import special

from ablate.files import atomic
from ablate.paths import cache_dir
from ablate.spec.digest import digest
from ablate.store.run import StoredRun
from ablate.tasks.images.records.predictions import (
    Predictions,
    ensemble_guesses,
    read_held_out_blocks,
    read_train,
    reading,
)

ORDERS = 4
RESAMPLES = 20_000


def ensemble_hits(
    blocks: Iterable[tuple[list[ndarray], ndarray]],
) -> tuple[ndarray, ndarray, ndarray]:
    """Per image, whether the ensemble is right and which share of members is; accuracy by size.

    Each block has the members' probabilities and the labels of a few images. The accuracy of k
    members is a mean over a few fixed choices of them, and exact for 1 and all.
    """
    parts = list(zip(*itertools.starmap(_count_hits, blocks), strict=True))
    hits, share_right = map(np.concatenate, parts[:2])
    settled, right = (np.sum(each, 0) for each in parts[2:])
    by_size = (settled + right.mean(0)) / len(hits)
    by_size[0], by_size[-1] = share_right.mean(), hits.mean()
    return hits, share_right, by_size


def _count_hits(members: list[ndarray], labels: ndarray) -> tuple[ndarray, ndarray, int, ndarray]:
    """The last two count right answers: where all agree, and elsewhere by (order, size)."""
    votes = np.stack([probs.argmax(1) for probs in members])
    share_right = (votes == labels).mean(0)
    # Where all members agree, so does every ensemble of them.
    contested = (votes != votes[0]).any(0)
    hits = votes[0] == labels
    settled, truth = hits[~contested].sum(), labels[contested]
    members = [probs[contested] for probs in members]
    starts = np.unique(np.arange(ORDERS) * len(members) // ORDERS)
    right = np.zeros((len(starts), len(members)))
    for order, start in enumerate(starts):
        total = np.zeros_like(members[0])
        for size, probs in enumerate(members[start:] + members[:start]):
            total += probs
            right[order, size] = (total.argmax(1) == truth).sum()
        if start == 0:
            hits[contested] = total.argmax(1) == truth
    return hits, share_right, settled, right


def resampled_interval(hits: ndarray, reference: ndarray, alpha: float) -> tuple[float, float]:
    """For a difference in accuracy, by the paired bootstrap over test images."""
    images = len(hits)
    # An image is won, lost or tied, so a resample is three counts. Half an image more of each
    # keeps a test set without any disagreement from giving an interval of no width.
    won, lost = (hits & ~reference).sum(), (~hits & reference).sum()
    shares = (np.array([won, lost, images - won - lost]) + 0.5) / (images + 1.5)
    counts = np.random.default_rng(0).multinomial(images, shares, RESAMPLES)
    low, high = np.quantile((counts[:, 0] - counts[:, 1]) / images, [alpha / 2, 1 - alpha / 2])
    return float(low), float(high)


def resolvable_difference(share_right: ndarray, reference: ndarray, alpha: float) -> float:
    """The smallest difference in mean accuracy that a test set of this size tells from chance."""
    error = (share_right - reference).std() / np.sqrt(len(reference))
    return max(float(-special.ndtri(alpha / 2) * error), 1 / len(reference))


CACHE_VERSION = 1


@dataclass(frozen=True)
class Ensemble:
    hits: ndarray
    share_right: ndarray
    by_size: ndarray
    train_acc: ndarray


def load_ensemble(members: list[StoredRun], tokens: list[str]) -> Ensemble:
    key = digest([CACHE_VERSION, [run.id for run in members], tokens])
    path = cache_dir() / "ensembles" / f"{key}.npz"
    with (
        contextlib.suppress(OSError, EOFError, ValueError, zipfile.BadZipFile),
        np.load(path) as file,
    ):
        return Ensemble(**file)
    ensemble = _compute(members)
    # A cache that is read-only or full only costs time.
    with contextlib.suppress(OSError), atomic(path) as file:
        np.savez(file, **asdict(ensemble))
    return ensemble


def join_folds(folds: list[Ensemble]) -> Ensemble:
    """Each test image is judged by the ensemble of its own fold, which never trained on it."""
    if len(folds) == 1:
        return folds[0]
    size, images = min(len(fold.by_size) for fold in folds), [len(fold.hits) for fold in folds]
    return Ensemble(
        np.concatenate([fold.hits for fold in folds]),
        np.concatenate([fold.share_right for fold in folds]),
        np.average([fold.by_size[:size] for fold in folds], 0, images),
        np.asarray(np.mean([fold.train_acc for fold in folds])),
    )


def _compute(members: list[StoredRun]) -> Ensemble:
    tests = zip(*map(_test_blocks, members), strict=True)
    hits = ensemble_hits(([m.probs for m in each], each[0].labels) for each in tests)
    classes, trains = next(_test_blocks(members[0])).probs.shape[1], []
    for run in members:
        with reading(run.folder):
            trains.append(read_train(run.folder))
    # The compact file rounds, which can tie a lone member's two best classes.
    guesses = ensemble_guesses(trains, classes) if len(members) > 1 else trains[0].classes[:, 0]
    return Ensemble(*hits, np.asarray((guesses == trains[0].labels).mean()))


def _test_blocks(run: StoredRun) -> Iterator[Predictions]:
    with reading(run.folder):
        yield from read_held_out_blocks(run.folder, "test")
