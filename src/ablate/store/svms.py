"""The fitted SVMs of transfer studies: a small file for each."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from numpy import ndarray

from ablate.files import read_json, write_json
from ablate.spec.svm import SvmSpec
from ablate.store.run import FORMAT_VERSION
from ablate.store.store import Store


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
    code: str

    @property
    def is_support(self) -> ndarray:
        return np.unpackbits(
            np.frombuffer(bytes.fromhex(self.support), np.uint8), count=self.samples
        )


def packed(mask: ndarray) -> str:
    return np.packbits(mask).tobytes().hex()


def read_svm(store: Store, spec: SvmSpec) -> SvmResult | None:
    """None if it is absent or damaged."""
    try:
        return SvmResult(**read_json(_path(store, spec))["result"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return None


def write_svm(store: Store, spec: SvmSpec, result: SvmResult) -> None:
    record = {"format": FORMAT_VERSION, "spec": spec.plain(), "result": asdict(result)}
    write_json(_path(store, spec), record)


def _path(store: Store, spec: SvmSpec) -> Path:
    return store.folder / "svms" / f"{spec.id}.json"
