"""Leave-one-out inside the solver: each refit starts from the full fit, and shares its rows."""

import math

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import copy, fill
from pqsvm.solvers.batch import SOLVED
from pqsvm.solvers.kernel.dual import Dual, intercept_and_epsilon, moved
from pqsvm.solvers.kernel.problem import Problem, score
from pqsvm.solvers.kernel.row_cache import RowCache, add_row
from pqsvm.solvers.kernel.small import optimise
from pqsvm.solvers.kernel.workspace import Workspace


@inner
def _follow(dual: Dual, cache: RowCache, k: int, step: float) -> None:
    dual.gradient[k] -= step * dual.ridge[k]
    add_row(cache, k, -step, 0.0, dual.gradient)


@inner
def _pin_to_zero(dual: Dual, cache: RowCache, gone: int, likeness: np.ndarray) -> None:
    """Take one variable out, and hand its share to the rows most like it."""
    rest = dual.beta[gone]
    dual.beta[gone] = dual.low[gone] = dual.high[gone] = 0.0
    _follow(dual, cache, gone, -rest)
    fill(likeness, 0.0)
    add_row(cache, gone, 2.0, 0.0, likeness)
    while dual.balanced and rest != 0.0:
        heir, best = -1, -np.inf
        for k in range(len(dual.beta)):
            has_room = dual.beta[k] < dual.high[k] if rest > 0.0 else dual.beta[k] > dual.low[k]
            if has_room and likeness[k] - dual.diagonal[k] > best:
                heir, best = k, likeness[k] - dual.diagonal[k]
        if heir < 0:
            return
        before = dual.beta[heir]
        dual.beta[heir] = after = moved(before, rest, dual.low[heir], dual.high[heir])
        step = rest if after == before + rest else after - before
        _follow(dual, cache, heir, step)
        rest -= step


@inner
def leave_each_out(
    dual: Dual,
    cache: RowCache,
    problem: Problem,
    space: Workspace,
    convex: bool,
    target: float,
    limit: int,
    scores: np.ndarray,
    stop: np.ndarray,
) -> int:
    """Refit without each row whose score is not NaN, and score it. Returns the worst status."""
    n, status = len(dual.beta), SOLVED
    copy(dual.beta, space.kept_beta)
    copy(dual.gradient, space.kept_gradient)
    for gone in range(n):
        if math.isnan(scores[gone]):
            continue
        low, high = dual.low[gone], dual.high[gone]
        _pin_to_zero(dual, cache, gone, space.scratch.before[:n])
        outcome = optimise(dual, cache, space.scratch, convex, target, limit, stop)
        status = max(status, outcome.status)
        scores[gone] = score(dual, problem, gone) + intercept_and_epsilon(dual)[0]
        copy(space.kept_beta[:n], dual.beta)
        copy(space.kept_gradient[:n], dual.gradient)
        dual.low[gone], dual.high[gone] = low, high
    return status
