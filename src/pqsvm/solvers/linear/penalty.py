"""The penalty ω R(w), with R = ½ Σ|w_j|^r, or ½ max|w_j| for r = ∞.

For r ≠ 2 the solver sees it only through its proximal map: a copy u of w carries the penalty,
and a multiplier μ with stiffness τ ties the two together. ω is kept as a logarithm, because for
r = 1001 it leaves the range of a float.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.exponentials import decay, log2


class Penalty(NamedTuple):
    """Arrays have an entry for each column; `respond` fills the last four."""

    r: float
    stiffness: np.ndarray
    multiplier: np.ndarray
    copy: np.ndarray
    gradient: np.ndarray
    curvature: np.ndarray
    coupling: np.ndarray  # for r = ∞, the Hessian is diag(curvature) − coupling couplingᵀ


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
def _respond_max(penalty: Penalty, radius: float) -> None:
    """Project on the ℓ1 ball: clip u at the level where the excess adds up to `radius`."""
    u, tau = penalty.copy, penalty.stiffness
    level, tied = 0.0, 0.0
    for _ in range(len(u) + 1):
        excess, tied = -radius, 0.0
        for j in range(len(u)):
            share = tau[j] if abs(u[j]) >= level else 0.0
            excess += share * (abs(u[j]) - level)
            tied += share
        if not level + excess / tied > level:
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
def _respond_power(penalty: Penalty, log_weight: float) -> None:
    """Solve u + k u^(r−1) = |z| by Newton's method in log u, which cannot overflow.

    With u = |z| 2^s, the two shares 2^s and 2^(offset + power s) add up to one. All columns take
    each step together, so that the loops vectorise.
    """
    power, u, tau = penalty.r - 1.0, penalty.copy, penalty.stiffness
    logs, offsets = penalty.gradient, penalty.curvature
    slope = (log_weight + math.log(0.5 * penalty.r)) / math.log(2)
    for j in range(len(u)):
        offsets[j] = slope - log2(tau[j]) + (power - 1.0) * log2(abs(u[j]))
        logs[j] = min(0.0, -offsets[j] / power)
    for _ in range(60):
        unsettled = 0
        for j in range(len(u)):
            kept, spent = decay(logs[j]), decay(offsets[j] + power * logs[j])
            step = (kept + spent - 1.0) / (kept + power * spent)
            logs[j] -= step / math.log(2)
            unsettled += abs(step) * max(1.0, power) > 1e-8
        if not unsettled:
            break
    for j in range(len(u)):
        kept, spent = decay(logs[j]), decay(offsets[j] + power * logs[j])
        penalty.gradient[j] = tau[j] * u[j] * spent
        penalty.curvature[j] = tau[j] * power * spent / (kept + power * spent)
        u[j] *= kept if kept > 1e-140 else 0.0


@inner
def respond(penalty: Penalty, log_weight: float, x: np.ndarray, step: np.ndarray, t: float) -> None:
    """Evaluate the smoothed penalty at x + t step."""
    u, tau = penalty.copy, penalty.stiffness
    weight = math.exp(log_weight)
    if penalty.r == 2.0:
        for j in range(len(u)):
            u[j] = x[j] + t * step[j]
            penalty.gradient[j] = weight * u[j]
            penalty.curvature[j] = weight
        return
    for j in range(len(u)):
        u[j] = x[j] + t * step[j] + penalty.multiplier[j] / tau[j]
    if penalty.r == 1.0:
        for j in range(len(u)):
            unused = tau[j] * abs(u[j]) <= 0.5 * weight
            force = tau[j] * u[j] if unused else math.copysign(0.5 * weight, u[j])
            u[j] = 0.0 if unused else u[j] - force / tau[j]
            penalty.gradient[j] = force
            penalty.curvature[j] = tau[j] if unused else 0.0
    elif penalty.r == np.inf:
        _respond_max(penalty, 0.5 * weight)
    else:
        _respond_power(penalty, log_weight)
