"""Find a free ε: the one at which the multipliers of the ordinary problem have the right mass.

The objective, minimised over the rest, is convex in ε, and its slope is C mass − Σ |β|. The
secant rule narrows a bracket around that slope's zero, each fit starting from a neighbour. The
multipliers at the two ends mix into a feasible point, and their bounds into the certificate.
For a ν classifier ε = −ρ is negative, and the search runs over its size.
"""

from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from pqsvm.solvers.batch import (
    EPSILON,
    GAP,
    INTERCEPT,
    ITERATION_LIMIT,
    ITERATIONS,
    NORM,
    NOT_SEPARABLE,
    OBJECTIVE,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
    Solutions,
)
from pqsvm.solvers.linear.certificate import FLOOR_GAP, LEAST_GAP

MOST_TRIALS = 120  # about ten are usual
FIRST_EPSILON = 0.5  # the targets are of order one
GROWTH = 2.0  # of |ε| until there is a bracket; the factor itself grows by as much at each step
MOST_GROWTH = 64.0  # beyond it a start is of no use
WIDE = 4.0  # a bracket whose ends differ by more than this factor is cut at their geometric mean
EXACT_MASS = 1e-12  # an excess below this share of the mass is rounding
SAME_MASS = 1e-6  # of the mass: two trials this close lie on one linear piece
WIDTH_SHARE = 0.1  # of `tol`: the relative width of the last bracket
FIT_SHARE, BRACKET_SHARE = 0.1, 0.3  # of the target gap, for each fit and for the bracket's width
LEAST_FIT_TOL = LEAST_GAP**0.5
# ρ = 0 is optimal once ‖w‖² is this small beside ρ Σ |β|: the penalty has then ceased to matter.
NO_MARGIN = 1e-10


class Trial(NamedTuple):
    """The ordinary problem's solution at one ε."""

    state: Solutions
    mass: float  # Σ |β|
    report: list[float]
    size: float  # |ε|

    @classmethod
    def of(cls, state: Solutions, mass: float) -> Self:
        report = state.report[0, 0].tolist()
        return cls(state, mass, report, abs(report[EPSILON]))

    @property
    def bound(self) -> float:
        """The multipliers' dual value, without the term in ε."""
        report = self.report
        return report[OBJECTIVE] * (1.0 - report[GAP]) + report[EPSILON] * self.mass


Fit = Callable[[float, Settings, Solutions], Trial]  # takes ε and a start, which it leaves as it is


class Search:
    """`inner` and `outer` are the bracket's ends, nearer to ε = 0 and further from it."""

    def __init__(self, fit: Fit, mass: float, is_classifier: bool, settings: Settings) -> None:
        self.fit, self.mass, self.settings = fit, mass, settings
        self.sign = -1.0 if is_classifier else 1.0
        self.target = max(settings.tol**2, LEAST_GAP)
        self.inner: Trial | None = None
        self.outer: Trial | None = None
        self.tightest: tuple[float, Trial | None, Trial | None] = np.inf, None, None
        self.is_linear = False  # whether the last trial had the slope of the end that it replaced
        self.steps, self.growth, self.streak = 0, GROWTH, 0

    def shortfall(self, trial: Trial) -> float:
        """Positive where |ε| is too small."""
        return self.sign * (trial.mass - self.mass)

    def objective(self, trial: Trial) -> float:
        return trial.report[OBJECTIVE] + self.mass * trial.report[EPSILON]

    def run(self, size: float, state: Solutions) -> float:
        """Search from |ε| = `size`, write the solution to `state`, and return its dual bound."""
        start, tol, status = state, self.settings.tol * FIT_SHARE**0.5, STALLED
        for _ in range(MOST_TRIALS):
            limit = self.settings.max_iter
            settings = self.settings._replace(
                tol=tol, max_iter=max(limit - self.steps, min(limit, 0))
            )
            trial = self.fit(self.sign * size, settings, start)
            self._take(trial)
            if self._has_no_margin(trial):
                status = NOT_SEPARABLE
                break
            if self._is_narrow(trial) or trial.report[STATUS] == ITERATION_LIMIT:
                status = ITERATION_LIMIT if trial.report[STATUS] == ITERATION_LIMIT else STALLED
                break
            size, tol = self._next_size(trial), self._fit_tol(trial)
            start = min(self._ends(), key=lambda end: abs(end.size - size)).state
        return self._write(status, state)

    def _ends(self) -> list[Trial]:
        return [end for end in (self.inner, self.outer) if end is not None]

    def _take(self, trial: Trial) -> None:
        self.steps += int(trial.report[ITERATIONS])
        shortfall = self.shortfall(trial)
        self.is_linear = any(
            abs(end.mass - trial.mass) <= SAME_MASS * self.mass for end in self._ends()
        )
        if abs(shortfall) <= EXACT_MASS * self.mass or (trial.size == 0.0 and shortfall < 0.0):
            self.inner = self.outer = trial
        elif shortfall > 0.0:
            self.inner, self.streak = trial, max(self.streak, 0) + 1
        else:
            self.outer, self.streak = trial, min(self.streak, 0) - 1
        if self._gap() < self.tightest[0]:
            self.tightest = self._gap(), self.inner, self.outer

    def _bound(self) -> float:
        if self.outer is None:
            return -np.inf
        share = self._inner_share()
        return share * (self.inner or self.outer).bound + (1.0 - share) * self.outer.bound

    def _gap(self) -> float:
        return min(map(self.objective, self._ends())) - self._bound()

    def _has_no_margin(self, trial: Trial) -> bool:
        is_slight = trial.report[NORM] * trial.report[NORM] <= NO_MARGIN * trial.size * trial.mass
        is_sure = trial.report[STATUS] != ITERATION_LIMIT
        return self.sign < 0 and trial is self.outer and is_slight and is_sure

    def _inner_share(self) -> float:
        """The inner end's part in the mix that has the right mass."""
        if self.inner is None or self.outer is None or self.inner is self.outer:
            return float(self.inner is not None)
        return (self.outer.mass - self.mass) / (self.outer.mass - self.inner.mass)

    def _is_narrow(self, trial: Trial) -> bool:
        if self.inner is None or self.outer is None:
            return False
        width, share = self.outer.size - self.inner.size, self._inner_share()
        lost = width * share * (1.0 - share) * abs(self.inner.mass - self.outer.mass)
        is_cheap = lost <= BRACKET_SHARE * self.target * abs(self.objective(trial))
        return width <= (WIDTH_SHARE * self.settings.tol * is_cheap + LEAST_GAP) * self.outer.size

    def _next_size(self, trial: Trial) -> float:
        inner, outer = self.inner, self.outer
        if inner is None or outer is None:
            growth, self.growth = self.growth, min(GROWTH * self.growth, MOST_GROWTH)
            if self.sign > 0:
                return growth * trial.size if outer is None else 0.0
            # The mass is at most proportional to ρ, so the first factor cannot pass the answer.
            ratio = self.mass / trial.mass if trial.mass else 1.0
            return trial.size * ratio * (growth if outer is None else 1.0 / growth)
        if outer.size > WIDE * inner.size > 0.0:
            return (inner.size * outer.size) ** 0.5
        # The Illinois rule: an end that has stayed counts for less each time.
        near, far = self.shortfall(inner), -self.shortfall(outer)
        near, far = near * 0.5 ** max(-self.streak - 1, 0), far * 0.5 ** max(self.streak - 1, 0)
        width = outer.size - inner.size
        least = min(0.5 * WIDTH_SHARE * self.settings.tol * trial.size, 0.25 * width)
        stride = width * near / (near + far)
        if self.is_linear:
            # On a piecewise linear objective, the answer is where the ends' tangents meet.
            kink = self.sign * (inner.bound - outer.bound) / (inner.mass - outer.mass) - inner.size
            stride = kink if -least < kink < width + least else stride
        return inner.size + min(max(stride, least), width - least)

    def _fit_tol(self, trial: Trial) -> float:
        """A classifier's objective is −½‖w‖², which may be a small part of the ordinary one."""
        tol, report, share = self.settings.tol, trial.report, FIT_SHARE
        if self.sign < 0 and report[OBJECTIVE] > 0.0:
            share *= min(0.5 * report[NORM] * report[NORM] / report[OBJECTIVE], 1.0)
        return max(tol * share**0.5, min(tol, LEAST_FIT_TOL))

    def _write(self, status: int, state: Solutions) -> float:
        # Right beside a kink a fit may stall, and spoil a bracket that was better before it.
        is_spoilt = any(end.report[STATUS] == STALLED for end in self._ends())
        if is_spoilt and status == STALLED and self.tightest[0] < self._gap():
            _, self.inner, self.outer = self.tightest
        ends, share, bound = self._ends(), self._inner_share(), self._bound()
        best = min(ends, key=self.objective)
        state.assign(best.state)
        if self.outer is not None:
            state.dual[:] = share * ends[0].state.dual + (1.0 - share) * ends[-1].state.dual
        report = state.report[0, 0]
        report[ITERATIONS], report[STATUS] = self.steps, status
        self.certify(report, self.objective(best), bound)
        return bound

    def certify(self, report: np.ndarray, objective: float, bound: float) -> None:
        """Write the objective and its gap, and the status that this earns."""
        gap, size = max(objective - bound, 0.0), max(abs(objective), abs(bound))
        report[OBJECTIVE], report[GAP] = objective, gap / size if 0.0 < size < np.inf else gap > 0.0
        floor = FLOOR_GAP * (objective - self.mass * report[EPSILON])
        is_close = report[GAP] <= max(self.target, FLOOR_GAP) or gap <= floor
        if report[STATUS] != NOT_SEPARABLE and is_close:
            report[STATUS] = SOLVED


def rescale(state: Solutions, factor: float) -> None:
    """With r = 2, the solution for targets and C that are `factor` times as large."""
    if factor != 1.0:
        dual, coef, report = state.dual, state.coef, state.report[0, 0]
        dual *= factor
        coef *= factor
        report[INTERCEPT] *= factor
        report[NORM] *= factor
        report[OBJECTIVE] *= factor * factor
