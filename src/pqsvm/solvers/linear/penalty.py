"""The penalty ω R(w), with R = ½ Σ|w_j|^r, or ½ max|w_j| for r = ∞.

For r ≠ 2 the solver sees it only through its proximal map: a copy u of w carries the penalty,
and a multiplier μ with stiffness τ ties the two together. ω is kept as a logarithm, because for
r = 1001 it leaves the range of a float.
"""

import math
from typing import NamedTuple

import numpy as np

from pqsvm.compiled import inner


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
    for j in range(len(vector)):
        ratio = abs(vector[j]) / largest
        if exponent == 2.0:
            total += ratio * ratio
        elif exponent == 1.0:
            total += ratio
        else:
            total += ratio**exponent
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
    """Solve u + k u^(r−1) = |z| by Newton's method in log u, which cannot overflow."""
    power = penalty.r - 1.0
    slope = log_weight + math.log(0.5 * penalty.r)
    for j in range(len(penalty.copy)):
        z, tau = penalty.copy[j], penalty.stiffness[j]
        if abs(z) < 1e-300:
            penalty.gradient[j], penalty.curvature[j] = 0.0, tau if power < 1.0 else 0.0
            continue
        # With u = |z| e^s, the two shares e^s and e^(offset + power s) add up to one.
        offset = slope - math.log(tau) + (power - 1.0) * math.log(abs(z))
        s, kept, spent = min(0.0, -offset / power), 0.0, 0.0
        for _ in range(60):
            kept, spent = math.exp(s), math.exp(offset + power * s)
            step = (kept + spent - 1.0) / (kept + power * spent)
            s -= step
            if abs(step) * max(1.0, power) < 1e-8:
                kept, spent = kept * (1.0 - step), spent * (1.0 - power * step)
                break
        penalty.copy[j] = z * kept
        penalty.gradient[j] = tau * z * spent
        penalty.curvature[j] = tau * power * spent / (kept + power * spent)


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
