"""When `until=decided` looks at its results."""

import math

import numpy as np

GROWTH = 1.5
COMPARISONS_WORTH_A_LEAD = 3


def plan_looks(cap: int) -> list[int]:
    """Seed counts. They follow from the cap alone, so that no result can add a look."""
    # After fewer seeds, a verdict on validation data too often fails to hold on the test set.
    first = 5 if cap >= 10 else 4
    if cap <= first:
        return [cap]
    further = max(round(math.log(cap / first, GROWTH)), 1)
    return [round(seeds) for seeds in np.geomspace(first, cap, further + 1)]


def reference_seeds(looks: list[int], seeds: int, open_comparisons: int) -> int:
    """A reference that several comparisons share runs a look ahead: its seeds narrow them all."""
    later = [look for look in looks if look > seeds]
    return later[0] if later and open_comparisons >= COMPARISONS_WORTH_A_LEAD else seeds
