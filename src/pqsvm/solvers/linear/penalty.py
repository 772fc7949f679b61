"""The penalty ω R(w), with R = ½ Σ|w_j|^r, or ½ max|w_j| for r = ∞.

For r ≠ 2 the solver sees it only through its proximal map: a second variable u carries the
penalty, and the constraint u = w has the multiplier μ and the penalty parameter τ. ω is kept as a
logarithm, because for r = 1001 it leaves the range of a float.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.exponentials import decay, log2

MOST_ROOT_STEPS = 60
ROOT_TOL = 1e-8  # on Newton's last step, whose square is then the error
UNDERFLOW = 1e-140  # `decay` is not exact below this, so the weight is taken for zero


class Penalty(NamedTuple):
    """Arrays have an entry for each column; `prox` fills the last four."""

    tau: np.ndarray
    multiplier: np.ndarray
    u: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    coupling: np.ndarray  # for r = ∞, the Hessian is diag(curvature) − coupling couplingᵀ


@inner
def degree(r: float) -> float:
    """R(t w) = t^degree R(w)."""
    return 1.0 if r == np.inf else r


@inner
def conjugate(r: float) -> float:
    return np.inf if r == 1.0 else 1.0 if r == np.inf else r / (r - 1.0)


@inner
def norm(vector: np.ndarray, exponent: float) -> float:
    largest, total = 0.0, 0.0
    for j in range(len(vector)):
        largest = max(largest, abs(vector[j]))
    if exponent == np.inf or largest == 0.0:
        return largest
    if exponent in (1.0, 2.0):
        for j in range(len(vector)):
            ratio = abs(vector[j]) / largest
            total += ratio * ratio if exponent == 2.0 else ratio
        return largest * (math.sqrt(total) if exponent == 2.0 else total)
    for j in range(len(vector)):
        total += decay(exponent * log2(abs(vector[j]) / largest))
    return largest * total ** (1.0 / exponent)


@inner
def _prox_sum(penalty: Penalty, threshold: float) -> None:
    """Soft thresholding."""
    u, tau = penalty.u, penalty.tau
    for j in range(len(u)):
        is_zero = tau[j] * abs(u[j]) <= threshold
        gradient = tau[j] * u[j] if is_zero else math.copysign(threshold, u[j])
        u[j] = 0.0 if is_zero else u[j] - gradient / tau[j]
        penalty.gradient[j] = gradient
        penalty.curvature[j] = tau[j] if is_zero else 0.0


@inner
def _prox_max(penalty: Penalty, radius: float) -> None:
    """Clip u at the level where the excess adds up to `radius` (Michelot's iteration)."""
    u, tau = penalty.u, penalty.tau
    level, tied = 0.0, 0.0
    for _ in range(len(u) + 1):
        excess, tied = -radius, 0.0
        for j in range(len(u)):
            share = tau[j] if abs(u[j]) >= level else 0.0
            excess += share * (abs(u[j]) - level)
            tied += share
        if tied == 0.0 or not level + excess / tied > level:
            break
        level += excess / tied
    for j in range(len(u)):
        is_tied = abs(u[j]) >= level
        clipped = min(max(u[j], -level), level)
        penalty.gradient[j] = tau[j] * (u[j] - clipped)
        penalty.curvature[j] = tau[j] if is_tied else 0.0
        coupled = is_tied and level > 0.0
        penalty.coupling[j] = math.copysign(tau[j], u[j]) / math.sqrt(tied) if coupled else 0.0
        u[j] = clipped


@inner
def _prox_power(penalty: Penalty, r: float, log_weight: float) -> None:
    """Solve u + k u^(r−1) = |z| by Newton's method in log u, which cannot overflow.

    With u = |z| 2^s, the two shares 2^s and 2^(offset + power s) add up to one. All columns take
    each step together, so that the loops vectorise.
    """
    power, u, tau = r - 1.0, penalty.u, penalty.tau
    logs, offsets = penalty.gradient, penalty.curvature
    slope = (log_weight + math.log(0.5 * r)) / math.log(2)
    for j in range(len(u)):
        offsets[j] = slope - log2(tau[j]) + (power - 1.0) * log2(max(abs(u[j]), 1e-307))
        logs[j] = min(0.0, -offsets[j] / power)
    for _ in range(MOST_ROOT_STEPS):
        unsettled = 0
        for j in range(len(u)):
            kept, spent = decay(logs[j]), decay(offsets[j] + power * logs[j])
            step = (kept + spent - 1.0) / (kept + power * spent)
            logs[j] -= step / math.log(2)
            unsettled += abs(step) * max(1.0, power) > ROOT_TOL
        if not unsettled:
            break
    for j in range(len(u)):
        kept, spent = decay(logs[j]), decay(offsets[j] + power * logs[j])
        penalty.gradient[j] = tau[j] * u[j] * spent
        penalty.curvature[j] = tau[j] * power * spent / (kept + power * spent)
        u[j] *= kept if kept > UNDERFLOW else 0.0


@inner
def prox(
    penalty: Penalty, r: float, log_weight: float, x: np.ndarray, step: np.ndarray, t: float
) -> None:
    """Find u, and the gradient and Hessian of the smoothed penalty, at w = x + t step."""
    u, weight = penalty.u, np.exp(log_weight)
    if r == 2.0:
        for j in range(len(u)):
            u[j] = x[j] + t * step[j]
            penalty.gradient[j] = weight * u[j]
            penalty.curvature[j] = weight
        return
    for j in range(len(u)):
        u[j] = x[j] + t * step[j] + penalty.multiplier[j] / penalty.tau[j]
    if r == 1.0:
        _prox_sum(penalty, 0.5 * weight)
    elif r == np.inf:
        _prox_max(penalty, 0.5 * weight)
    else:
        _prox_power(penalty, r, log_weight)
