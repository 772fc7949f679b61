"""Solve problems whose ε is given, each by the route that suits its shape."""

from collections.abc import Callable

import numpy as np

from pqsvm.solvers.batch import Problems, Solutions
from pqsvm.solvers.linear.solver import Solver
from pqsvm.solvers.linear.starts import wide
from pqsvm.solvers.linear.starts.alternation import by_alternation
from pqsvm.solvers.linear.starts.dual_descent import by_dual_descent
from pqsvm.solvers.linear.starts.pivots import WIDEST_BASIS
from pqsvm.solvers.linear.starts.primal_descent import by_primal_descent
from pqsvm.solvers.linear.starts.sample import many_rows, start_from_sample
from pqsvm.solvers.linear.workspace import LARGEST_FACTOR, SMALL_FACTOR, largest_factor

NARROW = 32  # up to here, no route beats Newton's method on all the columns
MANY_COLUMNS = 256  # beyond this, factoring all the columns is no longer the quickest way
TALL = 4  # with more rows than this for each column, they are too alike for first-order steps
# Coordinate descent on a rounded copy pays from this many columns, and entries of a problem: more
# for the plain loss, where pivots compete, than for the squared.
LEAST_ROUNDED_COLUMNS, LEAST_ROUNDED_ENTRIES = 65, (1e5, 5e4)
# The rows' Gram matrix costs less than passes over X up to this many rows: for each fit that a row
# is in, and in all.
SPANNING_ROWS_A_FIT, MOST_SPANNING_ROWS = 250, 1500
# A problem gets its own columns if it has under 1 / FEW_OF_ALL of the rows, and at most
# OWN_ENTRIES entries for each column.
FEW_OF_ALL, OWN_ENTRIES = 4, 2.0
FEW_ROWS = 300  # up to here, factoring the rows beats first-order steps
# The columns for each row from which a dense problem is reduced: r = 2, r = ∞ and r = 1.
WIDE_FOR_SPAN, WIDE_FOR_MERGING, WIDE_FOR_SELECTION = 3.5, 16.0, 0.5
LEAST_ENTRIES = 2e4  # with fewer, a route's Python costs more than it saves
FEW_PIVOTS = 100  # with up to so many sparse rows, pivots beat coordinate descent
STEEP = 30.0  # from this finite r on, first-order steps are a last resort

Route = Callable[[Solver, Problems, float, float, Solutions], None]  # takes one problem, C and r


def solve_run(
    solver: Solver,
    problems: Problems,
    span: tuple[int, int],
    costs: np.ndarray,
    powers: np.ndarray,
    solutions: Solutions,
) -> None:
    """Solve the problems from `span[0]` to `span[1]`."""
    (first, end), lengths, routes = span, problems.lengths, {}
    if solver.X.shape[1] > NARROW:
        routes = {k: choose_route(solver, lengths[k], powers[k], costs) for k in range(*span)}
    if lengths[first:end].max() < many_rows(solver) and not any(routes.values()):
        solver.newton(problems, first, end, costs, powers, solutions)
        return
    for k in range(first, end):
        problem, views = problems.run(k, k + 1), solutions.run(problems, k, k + 1)
        if route := routes.get(k):
            follow(route, solver, problem, costs, float(powers[k]), views)
        else:
            start_from_sample(solver, problem, costs[0], powers[k], views)
            solver.newton(problems, k, k + 1, costs, powers, solutions)


def choose_route(solver: Solver, n: int, r: float, costs: np.ndarray) -> Route | None:
    """A quicker way than Newton's method on all the columns, if there is one."""
    d, is_soft = solver.X.shape[1], costs[-1] < np.inf
    if not solver.matrix.is_sparse:
        if r == np.inf and d > max(WIDE_FOR_MERGING * n, MANY_COLUMNS) and n <= LARGEST_FACTOR:
            return wide.on_merged_columns
        is_wide = d > max(WIDE_FOR_SELECTION * n, MANY_COLUMNS)
        return wide.on_few_columns if r == 1.0 and is_wide else None
    if d <= MANY_COLUMNS or (d <= SMALL_FACTOR and n > TALL * d):
        return None
    if r == 2.0 and is_soft and (n > FEW_PIVOTS or d >= WIDEST_BASIS):
        return by_dual_descent
    if r == 1.0 and is_soft and solver.settings.squared:
        return by_primal_descent
    if min(n, d) > (largest_factor(solver.matrix, np.inf) if STEEP < r < np.inf else FEW_ROWS):
        return by_alternation
    return wide.on_few_columns if r == 1.0 else None


def wants_row_space(
    solver: Solver, problems: Problems, costs: np.ndarray, powers: np.ndarray
) -> bool:
    d = solver.X.shape[1]
    if d <= NARROW or solver.matrix.is_sparse or solver.settings.max_iter >= 0:
        return False
    n = int(np.count_nonzero(np.bincount(problems.rows)))
    most = min(SPANNING_ROWS_A_FIT * len(costs) * len(problems.rows) / n, MOST_SPANNING_ROWS)
    is_wide = WIDE_FOR_SPAN * n <= d and n <= most and n * d > LEAST_ENTRIES
    return is_wide and bool((powers == 2.0).all())


def wants_own_columns(solver: Solver, problems: Problems) -> bool:
    """Whether each problem's rows have fewer entries than X has columns, or not many more."""
    (n, d), matrix = solver.X.shape, solver.matrix
    if not matrix.is_sparse or d <= MANY_COLUMNS or problems.size == 1:
        return False
    longest = problems.lengths.max()
    return bool(FEW_OF_ALL * longest <= n and longest * len(matrix.columns) / n <= OWN_ENTRIES * d)


def wants_rounded_copy(
    solver: Solver, problems: Problems, costs: np.ndarray, powers: np.ndarray, start: Solutions
) -> bool:
    """Whether to begin with `rough_descent`."""
    (n, d), settings = solver.X.shape, solver.settings
    if solver.matrix.is_sparse or d < LEAST_ROUNDED_COLUMNS:
        return False
    pays = bool(problems.lengths.max() * d >= LEAST_ROUNDED_ENTRIES[settings.squared])
    fits = n * d <= 4 * settings.room  # four entries take one number
    is_plain = settings.max_iter < 0 and costs[0] < np.inf
    return pays and fits and is_plain and 2.0 in powers and not start.coef[0].any()


def follow(
    route: Route, solver: Solver, problem: Problems, costs: np.ndarray, r: float, path: Solutions
) -> None:
    """Solve at each cost in turn, from the solution at the one before."""
    state = Solutions(*(part[:1].copy() for part in path))
    for c, C in enumerate(costs.tolist()):
        route(solver, problem, C, r, state)
        Solutions(*(part[c : c + 1] for part in path)).assign(state)
