"""Minimise R(w) + C Σ s_i loss_i(w·x_i + b) by a semismooth Newton augmented Lagrangian method.

Each round minimises a smoothed objective by Newton steps (`descent`), takes the multipliers that
this proposes, judges them (`certificate`), and sharpens the smoothing (`schedule`).
docs/linear-solver.md derives it. The method is that of Li, Sun and Toh, "A highly efficient
semismooth Newton augmented Lagrangian method for solving Lasso problems" (2018).
"""

from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import inner
from pqsvm.runtime.vectors import copy, fill
from pqsvm.solvers.batch import (
    GAP,
    INTERCEPT,
    ITERATION_LIMIT,
    ITERATIONS,
    NOT_SEPARABLE,
    SOLVED,
    STALLED,
    STATUS,
    Settings,
)
from pqsvm.solvers.flat import Losses, flat_model, piece_at
from pqsvm.solvers.linear.certificate import (
    FLOOR_GAP,
    INSEPARABLE,
    UNALIGNED,
    Flatness,
    Verdict,
    compare_with_flat,
    judge,
    record,
    target_gap,
)
from pqsvm.solvers.linear.descent import LEAST_DAMPING, Round, descend
from pqsvm.solvers.linear.penalty import Penalty
from pqsvm.solvers.linear.rows import Rows, accept, correlate, survey
from pqsvm.solvers.linear.schedule import (
    first_parameters,
    next_scale,
    next_smoothing,
    next_subproblem,
    set_tau,
    step_limit,
)
from pqsvm.solvers.linear.system import System
from pqsvm.solvers.linear.task import Answer, Flat, Iterate, Task

MOST_ROUNDS = 200
# A round is idle unless it takes the gap below this share of the lowest so far. After a few, the
# estimate may be what is stuck, so every round is certified; after many, the fit ends.
REAL_PROGRESS, IDLE_BEFORE_CERTIFYING, MOST_IDLE_ROUNDS = 0.7, 3, 14
ROUNDS_TO_SETTLE = 3  # after these, a w that does not show in the objective has its direction
# A gap fixes w only to its square root, so below this `tol` the residual must be small too.
RESIDUAL_BELOW_TOL, LEAST_RESIDUAL = 1e-7, 1e-13
# The squared loss is only nearly linear in w, so boosted scores must stay this small.
SQUARED_ROOM = 1e-5
SAME_KINK = 1e-6  # kinks closer than this count as one


class Progress(NamedTuple):
    lowest_gap: float
    idle_rounds: int


@inner
def describe_flat(losses: Losses, settings: Settings) -> tuple[Flat, float]:
    """Return the best model with w = 0, and the total weight. Residuals must be the targets."""
    loss, intercept = flat_model(losses, settings.squared, settings.fit_intercept)
    left = piece_at(losses, False, intercept - SAME_KINK)
    right = piece_at(losses, False, intercept + SAME_KINK)
    room = min(intercept - left.below, right.above - intercept)
    # From a kink, the scores may all lie on one side.
    room = min(room if left.above == right.above else 0.5 * room, 1.0)
    return Flat(loss, intercept, SQUARED_ROOM if settings.squared else room), left.weight


@inner
def _needs_certificate(task: Task, estimate: Verdict, progress: Progress) -> bool:
    is_near = estimate.gap <= max(target_gap(task), FLOOR_GAP) or estimate.alignment < INSEPARABLE
    return is_near or progress.idle_rounds >= IDLE_BEFORE_CERTIFYING


@inner
def _is_inseparable(task: Task, found: Verdict, is_last: bool) -> bool:
    has_no_margin = found.alignment < (UNALIGNED if is_last else INSEPARABLE)
    return task.C == np.inf and found.is_certified and not found.is_separated and has_no_margin


@inner
def _is_solved(task: Task, found: Verdict, flatness: Flatness, taken: Round) -> bool:
    tol = task.settings.tol
    is_exact = tol >= RESIDUAL_BELOW_TOL or taken.residual <= max(tol, LEAST_RESIDUAL)
    is_accurate = found.gap <= target_gap(task) and (is_exact or flatness.is_flat)
    is_at_rest = taken.is_settled or taken.steps == 0
    return is_accurate and is_at_rest and flatness.is_resolved and flatness.is_in_range


@inner
def _next_progress(progress: Progress, gap: float) -> Progress:
    is_idle = not gap < REAL_PROGRESS * progress.lowest_gap
    return Progress(min(progress.lowest_gap, gap), progress.idle_rounds + 1 if is_idle else 0)


@inner
def _record_flat(task: Task, answer: Answer) -> None:
    """w = 0 leaves no loss, so nothing can be better."""
    fill(answer.coef, 0.0)
    fill(answer.dual, 0.0)
    fill(answer.report, 0.0)
    answer.report[INTERCEPT], answer.report[STATUS] = task.flat.intercept, SOLVED


@inner
def minimise(
    rows: Rows,
    task: Task,
    penalty: Penalty,
    system: System,
    at: Iterate,
    start: float,
    answer: Answer,
) -> None:
    """Solve from `at.x` and `rows.beta` (in units of `start`), and write the best that is found."""
    if task.flat.loss == 0.0:
        _record_flat(task, answer)
        return
    report, max_iter, d = answer.report, task.settings.max_iter, len(answer.coef)
    scale, smoothing, row_length = first_parameters(task, at, start)
    correlate(rows, 1.0, 1.0, at.correlation)
    copy(at.correlation[:d], penalty.multiplier)
    steps, best_gap = (int(report[ITERATIONS]), report[GAP]) if task.is_retry else (0, np.inf)
    progress, taken, n_proposals = Progress(np.inf, 0), Round(0, np.inf, False, LEAST_DAMPING), 0
    status = STALLED

    for round_ in range(MOST_ROUNDS):
        # Update the multipliers, and judge them.
        view, sums = survey(rows, at.x, task.settings.squared), accept(rows, n_proposals)
        is_cut_short = 0 <= max_iter <= steps or system.stop[0] != 0
        is_last = is_cut_short or progress.idle_rounds >= MOST_IDLE_ROUNDS
        is_last |= round_ == MOST_ROUNDS - 1
        for certify in (is_last, True):
            found = judge(rows, task, at, scale, view, sums, certify)
            if certify or not _needs_certificate(task, found, progress):
                break
        if _is_inseparable(task, found, is_last):
            status = NOT_SEPARABLE
            break

        # Keep the best, and test for the end.
        flatness = compare_with_flat(task, scale, view, found, round_ >= ROUNDS_TO_SETTLE)
        is_better = found.gap < best_gap or found.gap <= target_gap(task)
        if found.is_certified and is_better and (flatness.is_in_range or is_last):
            best_gap = found.gap
            record(rows, task, at.x, scale, view, found, flatness.is_flat, answer)
        if is_last or _is_solved(task, found, flatness, taken):
            is_solved = best_gap <= max(target_gap(task), FLOOR_GAP)
            status = SOLVED if is_solved else ITERATION_LIMIT if is_cut_short else STALLED
            break

        # Choose the next round's parameters.
        before, progress = scale, _next_progress(progress, found.gap)
        if taken.is_settled:
            scale = next_scale(task, scale, found, sums, flatness, row_length)
        smoothing = next_smoothing(task, smoothing, taken, sums, before, scale)
        set_tau(task, smoothing, found, at, penalty)
        drift = view.drift if round_ > 0 else 0.0 if start > 0.0 else np.inf
        if scale.log_weight != before.log_weight:
            progress, drift = Progress(np.inf, 0), np.inf
        now = next_subproblem(
            rows, task, scale, smoothing, sums, d, drift, flatness.width, progress.idle_rounds
        )

        # Minimise the smoothed objective.
        budget = step_limit(task) if max_iter < 0 else min(step_limit(task), max_iter - steps)
        taken = descend(rows, penalty, system, at, now, budget, smoothing.damping)
        steps += taken.steps
        if taken.is_settled or steps == max_iter:
            n_proposals = now.size
            copy(penalty.u, at.x)
            copy(penalty.gradient, penalty.multiplier)
        else:
            # Multipliers from an unfinished round would mislead the next: keep the old ones.
            n_proposals = 0
            correlate(rows, 1.0, 1.0, at.correlation)
    report[ITERATIONS], report[STATUS] = steps, status
