"""Make a rough solve's gradients exact wherever their error could hide a violation.

A rough solve takes its kernel values in float32, perhaps from integer products. The error of a
gradient grows with its row's exposure, and with how far β has drifted since that gradient was last
exact. The rate of that growth is measured, on every gradient that is computed afresh in float64.
A few more rough steps then remove what violation has come to light: iterative refinement.
"""

import math
from typing import NamedTuple, Self

import numpy as np

from pqsvm.kernels.points import INTEGER_ERROR, SAFETY, SINGLE_ERROR
from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import copy, fill
from pqsvm.solvers.kernel.dual import Dual, bracket, is_free, overshoot, used_mass

# A rough solve aims below its target. Of the rest, each end of a violation may keep half as error.
ROUGH_AIM = 0.86
ALLOWED_ERROR = 0.06
MOST_AUDITS = 5  # where refinement takes more, float64 is quicker
NEARLY_SOLVED = 50.0  # times the target; a start this good may owe its violation to rounding
NEARLY_DOUBTFUL = 1.5  # a row that this much more error would list comes along with the others
PROBES = 8  # rows from all over, whose error is measured whether or not they matter
# The relative error that may be left in an objective. A lone fit reports its own; along a path
# of C it only has to show whether the gap is wide.
REPORTED_ERROR, PATH_ERROR = 1e-7, 2e-5
LEAST_DRIFT = 1e-3  # of ‖β‖, for the rounding of the steps themselves


class Audit(NamedTuple):
    exposure: np.ndarray
    drift: np.ndarray
    staleness: np.ndarray  # a further bound, for a gradient that has not been kept up
    anchor: np.ndarray  # β at the last audit
    scores: np.ndarray  # exact, for the rows in `doubtful`
    doubtful: np.ndarray
    rate: np.ndarray  # one number
    objective_error: float

    @classmethod
    def empty(cls, n: int, n_costs: int = 1) -> Self:
        exposure, drift, staleness, anchor, scores = np.empty((5, n))
        doubtful, error = np.empty(n + 1, np.int64), PATH_ERROR if n_costs > 1 else REPORTED_ERROR
        return cls(exposure, drift, staleness, anchor, scores, doubtful, np.empty(1), error)


@inner
def begin(audit: Audit, n: int, integer: bool) -> None:
    """Start from β = 0, where every gradient is exact."""
    fill(audit.drift[:n], 0.0)
    fill(audit.staleness[:n], 0.0)
    fill(audit.anchor[:n], 0.0)
    audit.rate[0] = INTEGER_ERROR if integer else SINGLE_ERROR


@inner
def follow_scaling(audit: Audit, beta: np.ndarray, earlier_mass: float) -> None:
    """β has been scaled for a new C, and every error with it."""
    growth = used_mass(beta) / earlier_mass if earlier_mass > 0.0 else 1.0
    for k in range(len(beta)):
        audit.drift[k] *= growth
        audit.staleness[k] *= growth
        audit.anchor[k] *= growth


@inner
def _note_drift(audit: Audit, dual: Dual) -> None:
    move = size = 0.0
    for k in range(len(dual.beta)):
        move += (dual.beta[k] - audit.anchor[k]) ** 2 * abs(dual.diagonal[k])
        size += dual.beta[k] ** 2 * abs(dual.diagonal[k])
    drift = max(math.sqrt(move), LEAST_DRIFT * math.sqrt(size)) if move > 0.0 else 0.0
    for k in range(len(dual.beta)):
        audit.drift[k] += drift
    copy(dual.beta, audit.anchor)


@inner
def _error_for_each_coefficient(dual: Dual, targets: np.ndarray) -> float:
    """The weight × error of each support vector that would add up, in ℓ2, to the objective."""
    objective, count = 0.0, 0
    for k in range(len(dual.beta)):
        beta = dual.beta[k]
        objective += 0.5 * beta * (targets[k] + dual.gradient[k]) - dual.epsilon * abs(beta)
        count += beta != 0.0
    return SAFETY * abs(objective) / math.sqrt(max(count, 1))


@inner
def _list_doubtful(
    audit: Audit, dual: Dual, targets: np.ndarray, allowed: float, probe: bool
) -> int:
    """List the rows that may be further than `allowed` beyond the extreme gradients.

    If there are any, those that nearly are come too, as they would likely be next.
    """
    edges = bracket(dual, 0.0)
    share = audit.objective_error * _error_for_each_coefficient(dual, targets)
    n, count, is_needed, next_probe = len(dual.beta), 0, False, 0 if probe else len(dual.beta)
    for k in range(n):
        beta, error = dual.beta[k], audit.rate[0] * audit.exposure[k] * audit.drift[k]
        beyond = overshoot(beta, dual.gradient[k], dual.low[k], dual.high[k], edges)
        room = allowed - audit.staleness[k] - min(beyond, 0.0)
        # A free row may be on either side of the margin, where its loss has the whole slope.
        has_kink = is_free(beta, dual.low[k], dual.high[k]) & (dual.ridge[k] == 0.0)
        weight = dual.high[k] - dual.low[k] if has_kink else abs(beta)
        matters = (error > room) | (weight * error > share) | (k == next_probe)
        next_probe += n // PROBES + 1 if k == next_probe else 0
        audit.doubtful[count] = k
        count += matters | (NEARLY_DOUBTFUL * error > room)
        is_needed |= matters
    return _with_all_support(dual.beta, audit.doubtful, count) if is_needed else 0


@inner
def _with_all_support(beta: np.ndarray, listed: np.ndarray, count: int) -> int:
    """If half the support vectors are listed, put them all first: symmetry halves their cost."""
    n_support = n_listed = 0
    for k in range(len(beta)):
        n_support += beta[k] != 0.0
    for a in range(count):
        n_listed += beta[listed[a]] != 0.0
    if 2 * n_listed < n_support:
        return count
    n_others = 0
    for a in range(count):
        listed[n_others] = listed[a]
        n_others += beta[listed[a]] == 0.0
    for a in range(n_others - 1, -1, -1):
        listed[n_support + a] = listed[a]
    place = 0
    for k in range(len(beta)):
        if beta[k] != 0.0:
            listed[place], place = k, place + 1
    return n_support + n_others


@inner
def _absorb(audit: Audit, dual: Dual, targets: np.ndarray, count: int) -> None:
    """Take the exact scores of the doubtful rows, and learn from their errors."""
    for a in range(count):
        k = audit.doubtful[a]
        exact = targets[k] - audit.scores[a] - dual.ridge[k] * dual.beta[k]
        if audit.drift[k] > 0.0:
            error = abs(exact - dual.gradient[k]) - audit.staleness[k]
            audit.rate[0] = max(
                audit.rate[0], SAFETY * error / (audit.exposure[k] * audit.drift[k])
            )
        dual.gradient[k], audit.drift[k], audit.staleness[k] = exact, 0.0, 0.0


@inner
def advance(audit: Audit, dual: Dual, targets: np.ndarray, allowed: float, scored: int) -> int:
    """Take in the scores of the rows last listed, if any. Returns how many more need one."""
    if scored:
        _absorb(audit, dual, targets, scored)
    else:
        _note_drift(audit, dual)
    return _list_doubtful(audit, dual, targets, allowed, allowed == 0.0 and scored == 0)


@inner
def allowed_error(audits_done: int, target: float) -> float:
    """The first audit leaves no error at the extremes; after it, β moves too little to matter."""
    return ALLOWED_ERROR * target if audits_done else 0.0


@inner
def is_nearly_solved(dual: Dual, target: float) -> bool:
    """Whether to audit a start before any rough step, which could only spoil an exact solution."""
    return bracket(dual, 0.0).violation < NEARLY_SOLVED * target


@inner
def passes(dual: Dual, allowed: float, target: float) -> bool:
    return bracket(dual, 0.0).violation + 2.0 * allowed <= target
