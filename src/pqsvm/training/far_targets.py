"""Keep a few wild targets, such as 99999999 for a missing value, from hiding all the others.

Their loss can be nearly all of the objective, so that even w = 0 has a small relative gap. But the
plain loss has one slope everywhere outside the tube. So such a target may be moved closer: if its
multiplier is then at its bound, the solution is that of the true problem too.
"""

from collections.abc import Callable, Iterator

import numpy as np

from pqsvm.solvers.batch import GAP, OBJECTIVE, STATUS, Problems, Settings, Solutions
from pqsvm.training.units import has_tube

FAR = 100.0  # usual distances from the median; a nearer target costs the gap few digits
GROWTH = 1e3  # of that reach, each time that the model turns out to follow a moved target


def solve_with_far_targets(
    solve: Callable[[Problems], None],
    problems: Problems,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
) -> None:
    """`solve` improves `solutions` in place, for these problems or the same with other targets."""
    if has_tube(problems) and not settings.squared:
        for limits in near_limits(problems.targets, problems.epsilon.max()):
            start, near = solutions.copy(), problems.targets.clip(*limits)
            solve(problems._replace(targets=near))
            if _restore_targets(problems, near, costs, settings.tol, solutions):
                return
            has_failed = solutions.report[..., STATUS].any()
            solutions.assign(start)
            if has_failed:
                break
    solve(problems)


def near_limits(targets: np.ndarray, epsilon: float) -> Iterator[tuple[float, float]]:
    """Ever wider ranges to move the targets into, as long as some lie outside."""
    middle = _median(targets)
    distances = np.abs(targets - middle)
    furthest = distances.max()
    # Many targets may equal the median, as the zeros among costs or counts do.
    usual = _median(distances[distances > 0.0]) if furthest else 0.0
    reach = FAR * (usual + epsilon)
    while reach < furthest:
        yield middle - reach, middle + reach
        reach *= GROWTH


def _median(values: np.ndarray) -> float:
    """The lower one, in a fraction of the time that `np.median` adds to a small fit."""
    place = (len(values) - 1) // 2
    return np.partition(values, place)[place]


def _restore_targets(
    problems: Problems, near: np.ndarray, costs: np.ndarray, tol: float, solutions: Solutions
) -> bool:
    """If the solutions for the `near` targets hold for the true ones, report on those instead."""
    moved = np.flatnonzero(near != problems.targets)
    moves = problems.targets[moved] - near[moved]
    bounds = costs[:, None] * np.where(moves > 0.0, problems.high[moved], problems.low[moved])
    # To make a dual feasible, the linear solver may shrink it a little.
    if not (solutions.dual[:, moved] / bounds >= 1.0 - tol).all():
        return False
    for report, losses in zip(solutions.report, bounds * moves, strict=True):
        added = np.bincount(problems.owners[moved], losses, problems.size)
        own = np.flatnonzero(added)
        report[own, GAP] *= report[own, OBJECTIVE] / (report[own, OBJECTIVE] + added[own])
        report[own, OBJECTIVE] += added[own]
    return True
