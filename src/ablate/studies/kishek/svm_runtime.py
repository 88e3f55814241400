"""An SVM in a worker: its features, its sample, its search, its fit and its score."""

import time
from collections.abc import Generator
from dataclasses import asdict

import numpy as np
from filelock import FileLock
from numpy import ndarray
from threadpoolctl import threadpool_limits

from ablate.errors import UserError
from ablate.execution.job import Context, Request, Runtime
from ablate.files import atomic
from ablate.spec.placement import Placement
from ablate.store.run import StoredRun
from ablate.studies.kishek.svm_job import SvmJob, SvmResult, SvmSpec
from ablate.tasks.images.data.cache import CachedData
from ablate.tasks.images.edits import present_edits
from ablate.tasks.images.runtime import tune_process
from ablate.tasks.images.spec import RunSpec
from ablate.tasks.images.training.checkpoint import restore
from ablate.tasks.images.training.run import Run
from ablate.tasks.images.transfer import svm
from ablate.tasks.images.transfer.features import extract


class SvmRuntime(Runtime):
    def __init__(self, placement: Placement, meeting_file: str) -> None:
        super().__init__(placement, meeting_file)
        tune_process()

    def answer(self, request: Request, context: Context) -> Generator[None, None, None]:
        job = request.job
        assert isinstance(job, SvmJob)
        if request.action == "run":
            network, stored = job.network, request.stored.sibling(job.network.id)
            source = (
                self._features(job, stored) if job.spec.network else network.data.load("images")
            )
            result = fit_trial(job.spec, network.spec, network.data, source, self.placement.threads)
            job.store_result(request.stored, asdict(result), {"edits": present_edits()})
        yield

    def _features(self, job: SvmJob, stored: StoredRun) -> ndarray:
        """Of every image of the data set. The first worker to need them writes them for all."""
        path, spec, data = job.scratch / f"{stored.id}.npy", job.network.spec, job.network.data
        with FileLock(path.with_suffix(".lock")):
            if not path.exists():
                if not restore(run := Run(spec, data, self.placement), stored.weights_path):
                    raise UserError(f"{stored.weights_path} is damaged.")
                images, channels = data.load("images"), spec.dataset.channels
                rows = np.arange(len(images))
                with atomic(path) as file:
                    np.save(file, extract(run.classifier, images, rows, channels, run.device))
        return np.load(path, mmap_mode="r")


def fit_trial(
    spec: SvmSpec, network: RunSpec, data: CachedData, source: ndarray, threads: int
) -> SvmResult:
    started, labels = time.perf_counter(), data.load("labels")
    train, test = draw_rows(spec, network, data)

    def vectors(rows: ndarray) -> ndarray:
        values = np.asarray(source[rows]).reshape(len(rows), -1)
        return values if spec.network else values / np.float32(255)

    with threadpool_limits(threads):
        choice = svm.search(x := vectors(train), labels[train], spec.search)
        machine = svm.fit(x, labels[train], choice)
        accuracy = np.mean(machine.predict(vectors(test)) == labels[test])
    return SvmResult(
        samples=len(train),
        test_images=len(test),
        test_acc=float(accuracy),
        search_acc=choice.accuracy,
        C=choice.C,
        gamma=choice.gamma,
        gamma_factor=choice.gamma_factor,
        support=np.packbits(np.isin(np.arange(len(train)), machine.support)).tobytes().hex(),
        seconds=time.perf_counter() - started,
    )


def draw_rows(spec: SvmSpec, network: RunSpec, data: CachedData) -> tuple[ndarray, ndarray]:
    """Training and test images, in random order. Pixels and features get the same ones."""
    splits = data.splits(network.model_copy(update={"classes": None, "train_size": None}))
    seeds = [spec.trial, spec.samples or 0, round(1000 * (spec.mixture or 0))]
    random = np.random.RandomState(seeds)  # NumPy promises that its stream never changes
    if spec.mixture is None:
        return _some(splits.train, spec.samples or len(splits.train), random), splits.test
    labels, drawn = data.load("labels"), []
    for rows, count in ((splits.train, spec.samples), (splits.test, spec.test_samples)):
        is_seen = np.isin(labels[rows], network.classes or [])
        seen, unseen = rows[is_seen], rows[~is_seen]
        count = count or min(len(seen), len(unseen))
        new = random.binomial(count, spec.mixture)
        both = [_some(seen, count - new, random), _some(unseen, new, random)]
        drawn.append(random.permutation(np.concatenate(both)))
    return drawn[0], drawn[1]


def _some(rows: ndarray, count: int, random: np.random.RandomState) -> ndarray:
    if count > len(rows):
        raise UserError(
            f"An SVM needs {count:,} images of a kind of which there are {len(rows):,}. "
            "Lower transfer.samples or transfer.test_samples."
        )
    return random.permutation(rows)[:count]
