"""One SVM of a transfer study, as a run of the store."""

import contextlib
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from ablate.execution.job import Job
from ablate.files import read_json
from ablate.spec.base import Count, Fraction, Spec
from ablate.spec.digest import digest
from ablate.store.run import Claimed, StoredRun
from ablate.store.store import Store
from ablate.tasks.images.edits import doubt_about_edits
from ablate.tasks.images.job import ImageJob
from ablate.tasks.images.spec import NUMERICS_VERSION, SvmSearch


class SvmSpec(Spec):
    splits: str
    """A hash of the data and of what decides its splits."""
    network: str | None
    """The id and token of the run whose features it gets. Without one, it gets pixels."""
    samples: Count | None
    """By default the whole training split."""
    mixture: Fraction | None
    test_samples: Count | None
    trial: int
    search: SvmSearch


@dataclass(frozen=True)
class SvmResult:
    samples: int
    test_images: int
    test_acc: float
    search_acc: float
    C: float
    gamma: float
    gamma_factor: float
    support: str
    """A bit for each sample, set for the support vectors, in hexadecimal."""
    seconds: float
    token: str = ""

    @property
    def is_support(self) -> ndarray:
        return np.unpackbits(
            np.frombuffer(bytes.fromhex(self.support), np.uint8), count=self.samples
        )


@dataclass(frozen=True, kw_only=True)
class SvmJob(Job):
    RUNTIME = "ablate.studies.kishek.svm_runtime:SvmRuntime"
    PRELOAD = ImageJob.PRELOAD
    NOUN, VERB = "SVM", "fit"

    spec: SvmSpec
    network: ImageJob
    """Its data and splits are the SVM's, also where that gets pixels."""
    scratch: Path = Path()
    """Where a network's features are kept for all its SVMs."""

    @functools.cached_property
    def id(self) -> str:
        return f"{(whole := self.whole_hash)[:16]}-{whole[16:22]}"

    @property
    def whole_hash(self) -> str:
        return digest([NUMERICS_VERSION, self.spec.plain()], 24)

    @functools.cached_property
    def variant(self) -> str:
        return digest([self.spec.samples, self.spec.network is None])

    @property
    def title(self) -> str:
        return f"{self.name} trial={self.spec.trial}"

    def doubt_about(self, stored: StoredRun) -> str:
        return doubt_about_edits(stored.provenance())

    def store_result(self, stored: StoredRun, result: dict, provenance: dict) -> None:
        config = {"task": "svm", "variant": self.variant, "spec": self.spec.plain()}
        stored.begin(config, provenance | {"fast_paths": ["svm"]})
        stored.finish(result)


def adopt_old_results(jobs: Sequence[SvmJob], store: Store) -> None:
    """Up to version 0.2.1, each SVM was a file in `<store>/svms`."""
    for job in jobs if (store.folder / "svms").is_dir() else []:
        path, stored = store.folder / "svms" / f"{job.whole_hash}.json", store.run(job.id)
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, Claimed):
            result = read_json(path)["result"]
            with stored.claim():
                job.store_result(stored, result, {"code": result.pop("code")})
            path.unlink()
