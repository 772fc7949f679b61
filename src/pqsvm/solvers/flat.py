"""The best that w = 0 can do, which every solver compares itself with."""

import math

from pqsvm.runtime.compiled import inner


@inner
def flat_plane(positive: float, negative: float, squared: bool, free: bool) -> tuple[float, float]:
    """Return the loss of w = 0 and its best bias, given the two classes' weights."""
    total = positive + negative
    if not free or abs(positive - negative) <= 1e-13 * total:
        return total, 0.0
    if squared:
        return 4.0 * positive * negative / total, (positive - negative) / total
    return 2.0 * min(positive, negative), math.copysign(1.0, positive - negative)
