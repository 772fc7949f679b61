"""The compiled ways into the kernel solver."""

import math
from typing import Any, NamedTuple

import numpy as np

from pqsvm.kernels.formulas import SIGMOID, Formula, self_value
from pqsvm.kernels.tiles import load_sources
from pqsvm.runtime.compiled import entry, inner
from pqsvm.runtime.vectors import add_multiple, copy, fill
from pqsvm.solvers.batch import (
    ITERATIONS,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
    Solutions,
)
from pqsvm.solvers.kernel.lines import BATCH, Lines, Shelf, clear, full_line, stock
from pqsvm.solvers.kernel.machine import bias, certify, first_target, set_cost
from pqsvm.solvers.kernel.small import LARGEST_FACE, could_move, optimise, rounding
from pqsvm.solvers.kernel.smo import Dual, dual_in, extremes, nudge, shift_gradient, violation
from pqsvm.solvers.signed import Problems


class Supply(NamedTuple):
    """Where kernel values come from: `matrix`, or else the rows of an X.

    With all three empty, the workspace's shelf already holds the whole block.
    """

    matrix: np.ndarray
    formula: Formula
    double: np.ndarray
    single: np.ndarray
    centre: np.ndarray


class Workspace(NamedTuple):
    table: np.ndarray  # nine rows for the dual, twelve for `optimise`, and three more
    integers: np.ndarray
    columns: np.ndarray
    values: np.ndarray
    short_values: np.ndarray


def workspace(n: int, n_columns: int, n_values: float, budget: float) -> Workspace:
    """Allocate for problems of up to n rows, with a shelf of at most `n_values`.

    A small part of the whole fit's `budget` goes to the factor of a Newton step.
    """
    # Rows of the table are spaced so that they do not fall on the same cache sets.
    width = (n + 511) // 512 * 512 + 24 if n > 400 else n + 1
    return Workspace(
        np.empty((24, width)),
        np.empty((6, n + 2), np.int64),
        np.empty((n + BATCH) * n_columns),
        np.empty(int(min(n * n, max(n_values, 4 * n)))),
        np.empty(int(min(n * n, LARGEST_FACE**2, max(budget / 25, 64 * n)))),
    )


@inner
def _open(supply: Supply, rows: np.ndarray, space: Workspace) -> tuple[Dual, Lines]:
    """Lay a problem over the workspace, and fill in its kernel's diagonal."""
    n, d, integers = len(rows), len(supply.centre), space.integers
    dual, norms = dual_in(space.table, n), space.table[21]
    lines = Lines(
        supply.matrix,
        rows,
        supply.formula,
        space.columns[BATCH * d :],
        norms,
        space.columns[: BATCH * d],
        Shelf(space.values, integers[0], integers[1], integers[5][:1]),
        integers[2],
        Shelf(space.short_values, integers[3], integers[4], integers[5][1:]),
    )
    clear(lines.shelf, n)
    if len(supply.double):
        load_sources(supply.double, rows, supply.centre, lines.columns, norms)
    elif len(supply.single):
        load_sources(supply.single, rows, supply.centre, lines.columns, norms)
    for k in range(n):
        if len(supply.matrix):
            dual.diagonal[k] = supply.matrix[rows[k], rows[k]]
        elif d:
            dual.diagonal[k] = self_value(supply.formula, norms[k])
        else:
            dual.diagonal[k], lines.shelf.slot_of[k] = space.values[k * n + k], k
    return dual, lines


@inner
def _leave_out(dual: Dual, lines: Lines, gone: int, balanced: bool) -> None:
    """Pin one variable to zero, and hand its share to the rows most like it."""
    rest = dual.beta[gone]
    dual.low[gone] = dual.high[gone] = 0.0
    dual.gradient[gone] += rest * dual.ridge[gone]
    dual.beta[gone] = 0.0
    add_multiple(rest, full_line(lines, gone, -1), dual.gradient)
    while balanced and rest != 0.0:
        likeness, heir, best = full_line(lines, gone, -1), -1, -np.inf
        for k in range(len(likeness)):
            has_room = dual.beta[k] < dual.high[k] if rest > 0.0 else dual.beta[k] > dual.low[k]
            if has_room and 2.0 * likeness[k] - dual.diagonal[k] > best:
                heir, best = k, 2.0 * likeness[k] - dual.diagonal[k]
        if heir < 0:
            return
        step = min(max(rest, dual.low[heir] - dual.beta[heir]), dual.high[heir] - dual.beta[heir])
        nudge(dual, heir, step)
        add_multiple(-step, full_line(lines, heir, -1), dual.gradient)
        rest -= step


@entry
def solve_paths(
    supply: Supply,
    problems: Problems,
    first: int,
    end: int,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    left_out: np.ndarray,
    space: Workspace,
    stop: np.ndarray,
) -> None:
    """Solve problems `first` to `end`, each from what `solutions` holds for the first cost.

    `left_out` is empty, or shaped like `solutions.dual`. Each of its entries that is not NaN
    becomes that row's score under the machine trained without it.
    """
    balanced, spare = settings.fit_intercept, space.table[9:]
    for k in range(first, end):
        low, high = problems.starts[k], problems.starts[k + 1]
        weights, n = problems.signed_weights[low:high], high - low
        dual, lines = _open(supply, problems.rows[low:high], space)
        kept_beta, kept_gradient = space.table[22][:n], space.table[23][:n]
        for i in range(n):
            dual.beta[i], dual.ridge[i] = solutions.dual[0, low + i], 0.0
            dual.gradient[i] = math.copysign(1.0, weights[i])
        if len(supply.centre):
            stock(lines, dual.beta, kept_beta)
        fill(kept_beta, 0.0)
        shift_gradient(dual, lines, kept_beta, balanced)
        indefinite = supply.formula.kind == SIGMOID
        for c in range(len(costs)):
            C, report, out = costs[c], solutions.report[c, k], solutions.dual[c][low:high]
            set_cost(dual, weights, C, settings.squared)
            target, steps, refining = first_target(C, settings.tol), 0, False
            # One loop serves the fit and, after it, each refit without one row.
            gone = -1
            while gone < n:
                left = settings.max_iter - steps if settings.max_iter >= 0 else -1
                outcome = optimise(dual, lines, spare, balanced, not indefinite, target, left, stop)
                if gone < 0:
                    steps, indefinite = steps + outcome.steps, indefinite or outcome.indefinite
                    status = SOLVED if refining and outcome.status == STALLED else outcome.status
                    unsure = certify(
                        dual, weights, C, settings, target, status, indefinite, out, report
                    )
                    report[ITERATIONS] = steps
                    if outcome.status == SOLVED and unsure:
                        target, refining = 0.1 * target, True
                        continue
                    if len(left_out) == 0:
                        break
                    copy(dual.beta, kept_beta)
                    copy(dual.gradient, kept_gradient)
                    steps = 0
                else:
                    score = math.copysign(1.0, weights[gone]) - dual.gradient[gone]
                    left_out[c, low + gone] = score + (bias(dual) if balanced else 0.0)
                    report[STATUS] = max(report[STATUS], 0 if refining else outcome.status)
                    copy(kept_beta, dual.beta)
                    copy(kept_gradient, dual.gradient)
                    dual.low[gone], dual.high[gone] = spare[12, n], spare[13, n]
                gone += 1
                while gone < n and math.isnan(left_out[c, low + gone]):
                    gone += 1
                if gone < n:
                    spare[12, n], spare[13, n] = dual.low[gone], dual.high[gone]
                    _leave_out(dual, lines, gone, balanced)


@entry
def solve_part(
    supply: Supply,
    rows: np.ndarray,
    table: np.ndarray,
    balanced: bool,
    convex: bool,
    target: float,
    max_steps: int,
    space: Workspace,
    stop: np.ndarray,
) -> int:
    """Improve a working set, given as a table of `Dual`'s first rows, in place.

    Returns 16 × steps + 8 × (negative curvature was met) + status.
    """
    n = len(rows)
    dual, lines = _open(supply, rows, space)
    for field in range(5):
        copy(table[field], space.table[field])
    outcome = optimise(dual, lines, space.table[9:], balanced, convex, target, max_steps, stop)
    for field in (0, 1, 5):
        copy(space.table[field][:n], table[field])
    return 16 * outcome.steps + 8 * outcome.indefinite + outcome.status


@inner
def _view(table: np.ndarray) -> Dual:
    """A dual over a table of six rows, for functions that do not step."""
    unused = table[0][:0]
    return Dual(table[0], table[1], table[2], table[3], table[4], table[5], unused, unused, unused)


@entry
def rank_table(table: np.ndarray, balanced: bool, urgency: np.ndarray) -> float:
    """Return the violation, less what rounding explains, and rate each variable's need to move.

    A variable that is in no violating pair gets −inf. For the others the rating is how far the
    gradient is past the bias.
    """
    dual = _view(table)
    top, bottom = extremes(dual)
    middle = bias(dual) if balanced else 0.0
    for k in range(len(urgency)):
        rise = dual.gradient[k] - middle if dual.beta[k] < dual.high[k] else -np.inf
        fall = middle - dual.gradient[k] if dual.beta[k] > dual.low[k] else -np.inf
        urgency[k] = max(rise, fall) if could_move(dual, k, top, bottom, balanced) else -np.inf
    excess = violation(top, bottom, balanced)
    return excess if excess > 10.0 * rounding(dual) else 0.0


@entry
def set_table_cost(table: np.ndarray, weights: np.ndarray, C: float, settings: Settings) -> float:
    """Return the violation to aim for."""
    set_cost(_view(table), weights, C, settings.squared)
    return first_target(C, settings.tol)


@entry
def certify_table(
    table: np.ndarray,
    weights: np.ndarray,
    C: float,
    settings: Settings,
    target: float,
    status: int,
    indefinite: bool,
    out: np.ndarray,
    report: Any,
) -> bool:
    """Return whether a tighter target is called for."""
    dual = _view(table)
    if status == SOLVED and 10.0 * rounding(dual) > settings.tol:
        status = STALLED
    return certify(dual, weights, C, settings, target, status, indefinite, out, report)
