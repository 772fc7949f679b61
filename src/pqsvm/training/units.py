"""Regression in units of the targets' own spread, in which the solvers' constants are set.

With t = centre + scale t′ and w = scale w′, the penalty gains a factor scale^r and the loss one of
scale, or its square. So the problem in t′ has the same solution at another C.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from pqsvm.solvers.batch import EPSILON, INTERCEPT, NORM, OBJECTIVE, Problems, Settings, Solutions

LARGEST_LOG = 300.0  # of scale^r, which must stay far inside a float's range as p nears 1


def has_tube(problems: Problems) -> bool:
    """Whether these are regressions: only their entries have a loss on both sides."""
    return bool(problems.low[0] < 0.0 < problems.high[0])


class Units(NamedTuple):
    centre: float
    scale: float
    deviation: float  # of the targets
    penalty_degree: float
    loss_degree: float

    @classmethod
    def of(cls, targets: np.ndarray, weights: np.ndarray, r: float, settings: Settings) -> Self:
        # Measured from one of the targets, so that equal ones have no spread at all.
        shares, origin = weights / weights.sum(), targets[weights.argmax()]
        mean = origin + shares @ (targets - origin)
        deviation = math.sqrt(shares @ (targets - mean) ** 2)
        centre = mean if settings.fit_intercept else 0.0
        size, degree = math.hypot(deviation, mean - centre) or 1.0, 1.0 if r == np.inf else r
        log_scale = min(max(math.log(size), -LARGEST_LOG / degree), LARGEST_LOG / degree)
        return cls(centre, math.exp(log_scale), deviation, degree, 1.0 + settings.squared)

    def problems(self, problems: Problems) -> Problems:
        targets = (problems.targets - self.centre) / self.scale
        return problems._replace(targets=targets, epsilon=problems.epsilon / self.scale)

    def costs(self, costs: np.ndarray) -> np.ndarray:
        return costs * self.scale ** (self.loss_degree - self.penalty_degree)

    def kernel_settings(self, settings: Settings) -> Settings:
        """A kernel fit ends at a violation of tol × min(1, the targets' deviation)."""
        return settings._replace(tol=settings.tol * min(1.0, self.deviation or 1.0) / self.scale)

    def enter(self, solutions: Solutions) -> None:
        """Rewrite a start in these units. One that is all zeros stays so."""
        if solutions.dual.any() or solutions.coef.any():
            solutions.report[..., INTERCEPT] -= self.centre
            self._stretch(solutions, 1.0 / self.scale)
        else:
            solutions.clear()

    def leave(self, solutions: Solutions) -> None:
        """Rewrite solutions in the user's units."""
        self._stretch(solutions, self.scale)
        solutions.report[..., INTERCEPT] += self.centre

    def _stretch(self, solutions: Solutions, factor: float) -> None:
        solutions.dual[...] *= factor ** (self.penalty_degree - 1.0)
        solutions.coef[...] *= factor
        solutions.report[..., [INTERCEPT, NORM, EPSILON]] *= factor
        solutions.report[..., OBJECTIVE] *= factor**self.penalty_degree
