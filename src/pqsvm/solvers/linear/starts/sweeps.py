"""One pass of dual coordinate descent with shrinking (Hsieh et al., 2008), for any form of rows.

When β_i moves, w follows, and b follows by `bias_share` times the move: that is the method of
multipliers on Σ β = 0, with one pass for each of its minimisations.
"""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.prefetch import prefetch
from pqsvm.solvers.batch import Problems
from pqsvm.solvers.linear.matrix import AHEAD
from pqsvm.solvers.linear.rows import soft_threshold

MULTIPLIER, INCREMENT = 6364136223846793005, 1442695040888963407  # Knuth's 64-bit generator
UNMEASURED = -1.0  # a row's length is found when it first moves, while it is in the cache

Form = TypeVar("Form")


class Coordinates(NamedTuple):
    """One problem's multipliers. Each array has an entry for each of its rows."""

    numbers: np.ndarray
    targets: np.ndarray
    low: np.ndarray
    high: np.ndarray
    dual: np.ndarray
    order: np.ndarray  # the active rows come first
    lengths: np.ndarray  # how much a row's own score follows its multiplier
    epsilon: float
    C: float
    squared: bool


class Bias(NamedTuple):
    """b = anchor + share × imbalance."""

    anchor: float
    share: float
    imbalance: float  # Σ β


class Sweep(NamedTuple):
    active: int
    worst: float  # the largest violation that moved a multiplier
    gap: float  # the visited rows' part of the duality gap
    imbalance: float  # Σ β


def coordinates_of(
    problem: Problems, C: float, squared: bool, dual: np.ndarray, order: np.ndarray
) -> Coordinates:
    entries = problem.rows, problem.targets, problem.low, problem.high
    lengths = np.full(len(dual), UNMEASURED)
    return Coordinates(*entries, dual, order, lengths, float(problem.epsilon[0]), C, squared)


def clip_to_bounds(dual: np.ndarray, problem: Problems, C: float, squared: bool) -> None:
    dual[np.where(dual > 0, problem.high, problem.low) == 0] = 0.0
    if C < np.inf and not squared:
        np.clip(dual, C * problem.low, C * problem.high, out=dual)


@inner
def shuffle(order: np.ndarray, state: np.uint64) -> np.uint64:
    """A fixed pseudo-random shuffle, so that a fit is repeatable."""
    for k in range(len(order) - 1, 0, -1):
        state = state * np.uint64(MULTIPLIER) + np.uint64(INCREMENT)
        other = ((state >> np.uint64(32)) * np.uint64(k + 1)) >> np.uint64(32)
        order[k], order[other] = order[other], order[k]
    return state


def sweeping(
    fetch: Callable[[Form, int], None],
    score: Callable[[Form, int], float],
    length: Callable[[Form, int], float],
    follow: Callable[[Form, int, float], None],
) -> Callable[[Form, Coordinates, int, float, Bias], Sweep]:
    """Compile the pass for a form that holds the rows and w, given what it does with one row."""

    @inner
    def sweep(form: Form, own: Coordinates, active: int, threshold: float, bias: Bias) -> Sweep:
        """Visit the active rows, and drop those that are held in place by more than `threshold`."""
        numbers, targets, lows, highs, dual, order, lengths, epsilon, C, squared = own
        cap, imbalance = np.inf if squared else C, bias.imbalance
        gap, worst, kept = 0.0, 0.0, 0
        for k in range(active):
            if k + 2 * AHEAD < active:
                for values in (targets, lows, highs, dual, lengths):
                    prefetch(values, order[k + AHEAD])
                prefetch(numbers, order[k + 2 * AHEAD])
                fetch(form, numbers[order[k + AHEAD]])
            i = np.uint64(order[k])
            row, low, high, beta = numbers[i], lows[i], highs[i], dual[i]
            residual = targets[i] - score(form, row) - bias.anchor - bias.share * imbalance
            outside = soft_threshold(residual, epsilon)
            loss = max(high * outside, low * outside) * (abs(outside) if squared else 1.0)
            ridge = 0.5 / (C * max(high, -low)) if squared else 0.0
            gap += C * loss - beta * (residual - 0.5 * ridge * beta) + epsilon * abs(beta)
            lower, upper = cap * low if low else 0.0, cap * high if high else 0.0
            slope = residual - ridge * beta
            rise = slope - (epsilon if beta >= 0.0 else -epsilon) if beta < upper else -np.inf
            fall = -slope - (epsilon if beta <= 0.0 else -epsilon) if beta > lower else -np.inf
            violation = max(rise, fall)
            if violation < -threshold:
                continue
            order[k], order[kept] = order[kept], order[k]
            kept += 1
            if violation > 0.0:
                if lengths[i] == UNMEASURED:
                    lengths[i] = length(form, row)
                reach = 1.0 / max(lengths[i] + bias.share + ridge, 1e-290)
                new = min(max(soft_threshold(beta + reach * slope, reach * epsilon), lower), upper)
                follow(form, row, new - beta)
                dual[i], imbalance, worst = new, imbalance + (new - beta), max(worst, violation)
        return Sweep(kept, worst, gap, imbalance)

    return sweep
