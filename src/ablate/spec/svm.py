"""Everything that decides the result of one SVM of a transfer study."""

import functools

from ablate.spec.base import Count, Fraction, Spec
from ablate.spec.identity import NUMERICS_VERSION, digest
from ablate.spec.settings import SvmSearch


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

    @functools.cached_property
    def id(self) -> str:
        return digest([NUMERICS_VERSION, self.plain()], 24)
