"""Confusion matrices of stored runs."""

import numpy as np
from numpy import ndarray

from ablate.errors import UserError
from ablate.store.predictions import Predictions, read_held_out
from ablate.store.run import StoredRun


def ensemble_predictions(runs: list[StoredRun], split: str) -> Predictions:
    """Within a fold the runs are averaged. The folds' images follow each other."""
    folds: dict[int, list[Predictions]] = {}
    for run in runs:
        if (outcome := run.outcome()).status != "done":
            raise UserError(f"Run {run.id} is {outcome.status}. {outcome.message}".strip())
        folds.setdefault(run.config()["spec"].get("fold", 0), []).append(
            read_held_out(run.folder, split)
        )
    if not folds:
        raise UserError("None of these runs is done.")
    labels = np.concatenate([members[0].labels for members in folds.values()])
    if not len(labels):
        raise UserError("These runs have no validation set. split=test uses their test set.")
    means = [sum(each.probs for each in members) / len(members) for members in folds.values()]
    return Predictions(np.concatenate(means), labels)


def confusion(predictions: Predictions, probabilities: bool = False) -> ndarray:
    """Rows are true classes. With `probabilities`, an image is shared out by its probabilities."""
    matrix = np.zeros((predictions.probs.shape[1],) * 2)
    if probabilities:
        np.add.at(matrix, predictions.labels, predictions.probs)
    else:
        np.add.at(matrix, (predictions.labels, predictions.probs.argmax(1)), 1)
    return matrix


def confusion_of(runs: list[StoredRun], split: str, probabilities: bool) -> ndarray:
    return confusion(ensemble_predictions(runs, split), probabilities)
