"""Whether a reproduction agrees with a published mean."""

import math

STANDARD_ERRORS = 3


def sample_std(population_std: float, n: int) -> float:
    """The thesis divides by n, and these reports by n - 1."""
    return population_std * math.sqrt(n / max(n - 1, 1))


def agrees(
    ours: float, our_std: float, our_n: int, theirs: float, their_std: float, their_n: int
) -> bool | None:
    """Each side borrows the other's spread where its own is unknown (NaN), or is from two seeds."""
    if math.isnan(their_std):
        their_std = our_std
    elif our_n < 3:
        our_std = their_std
    if math.isnan(our_std) or math.isnan(ours):
        return None
    error = math.sqrt(our_std**2 / our_n + their_std**2 / their_n)
    return abs(ours - theirs) <= STANDARD_ERRORS * error
