"""Solve a batch of standard kernel machines, sharing kernel values among them where that pays."""

import numpy as np

from pqsvm.kernels.formulas import SIGMOID, Formula
from pqsvm.kernels.gram import Gram, RowCache
from pqsvm.runtime.threads import WORTH_WATCHING, Workers
from pqsvm.solvers.batch import GAP, Problems, Settings, Solutions
from pqsvm.solvers.kernel.decomposition import Decomposition, Products, supply_of, workspace_for
from pqsvm.solvers.kernel.paths import solve_paths
from pqsvm.solvers.kernel.smo import MOST_VARIABLES

LARGEST_STORED_WHOLE = MOST_VARIABLES
LARGEST_CHEAP_STORE = 1500  # a larger matrix takes fresh pages, which cost more than its values
_NOTHING_LEFT_OUT = np.empty((0, 0))


def _worth_storing(gram: Gram, lengths: np.ndarray) -> bool:
    if gram.matrix is not None or not gram.fits:
        return False
    n, readings = gram.n_rows, float(lengths @ lengths)
    if not gram.is_narrow:
        # Blocks of their own need no fetching, but share nothing.
        cheap = n <= LARGEST_CHEAP_STORE or (gram.is_dear and lengths.max() <= LARGEST_CHEAP_STORE)
        return readings > n * n * (1.0 if cheap else 3.0)
    # Nanoseconds: about half of each problem's rows are asked for, and are fetched or computed.
    d = gram.X.shape[1]
    saved = 0.5 * (60.0 * int(lengths.sum()) + readings * (0.1 + 0.04 * d))
    return saved > 3e4 + n * n * (0.6 + 0.012 * d + 2.0 * (n > LARGEST_CHEAP_STORE))


def _largest_whole(gram: Gram, n_problems: int, n_costs: int) -> int:
    """A problem of up to this many rows is solved in one piece."""
    if gram.is_on_hand:
        # A lone fit gains more from threads, which only the pieces of a decomposition can use.
        if n_costs > 2:
            return int(min(max((0.8 * gram.budget) ** 0.5, 3000), LARGEST_STORED_WHOLE))
        return 3000 if n_problems * n_costs > 1 else 2000
    return min(
        LARGEST_CHEAP_STORE if gram.is_dear else 3200, max(256, int((gram.budget / 2.5) ** 0.5))
    )


def can_leave_out(gram: Gram, problems: Problems) -> bool:
    """Whether `solve_kernel` takes `left_out` for these problems."""
    return gram.is_on_hand and problems.lengths.max() <= MOST_VARIABLES


def solve_kernel(
    gram: Gram,
    problems: Problems,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    workers: Workers,
    left_out: np.ndarray = _NOTHING_LEFT_OUT,
) -> None:
    """Improve `solutions` in place; `left_out` is as in `solve_paths`."""
    is_warm = len(costs) > 1 or solutions.dual[0].any()
    if is_warm and isinstance(gram.kernel, Formula) and gram.kernel.kind == SIGMOID:
        solutions.report[..., GAP] = np.nan
    else:
        _solve_batch(gram, problems, costs, settings, solutions, workers, left_out)
    if not is_warm:
        return
    # Where a problem is not convex, the start would decide which stationary point is found.
    for k in np.flatnonzero(np.isnan(solutions.report[..., GAP]).any(axis=0)).tolist():
        own = problems.run(k, k + 1)
        for c in range(len(costs)):
            cold = Solutions.zeros(own, 1, 0)
            scores = left_out[c : c + 1, problems.span(k)].copy()
            _solve_batch(gram, own, costs[c : c + 1], settings, cold, workers, scores)
            cold.report[..., GAP] = np.nan
            solutions.dual[c, problems.span(k)], solutions.report[c, k] = cold.dual, cold.report
            left_out[c : c + 1, problems.span(k)] = scores


def _solve_batch(
    gram: Gram,
    problems: Problems,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    workers: Workers,
    left_out: np.ndarray,
) -> None:
    lengths = problems.lengths
    if _worth_storing(gram, lengths):
        gram.store(workers)
    elif len(costs) > 2 and gram.matrix is None and lengths.max() > LARGEST_CHEAP_STORE:
        gram.prefer_single_rows()
    on_hand = gram.is_on_hand
    whole = (
        LARGEST_STORED_WHOLE if len(left_out) else _largest_whole(gram, problems.size, len(costs))
    )
    longest = int(lengths.max())
    efforts = (lengths * (lengths * 0.4 + 200.0) + 500.0) * len(costs) * (1 + 20 * len(left_out))
    work = float(efforts.sum())
    # An ill-conditioned problem can take far longer than its size suggests.
    watch = WORTH_WATCHING * (longest > 500 or settings.tol < 1e-3 or costs[-1] > 1e3)
    work = max(work, watch)
    at_once = workers.count if workers.are_busy else min(workers.count, problems.size)
    share = gram.budget / at_once if longest > 500 else gram.budget

    def solve_whole(span: tuple[int, int]) -> None:
        first, end = span
        space = workspace_for(gram, int(lengths[first:end].max()), 0.8 * share)
        supply = supply_of(
            gram, problems.rows if on_hand else problems.rows[problems.span(first)], space, workers
        )
        job = supply, problems, first, end, costs, settings, solutions, left_out, space
        workers.map(lambda _: solve_paths(*job, workers.stop), [None], watch)
        workers.advance(end - first)

    def solve_large(k: int, products: Products, budget: float) -> None:
        solver = Decomposition(gram, products, settings, int(lengths[k]), budget, workers)
        solver.solve_path(problems, k, costs, solutions)
        workers.advance(1)

    if on_hand and longest <= whole:
        workers.map(solve_whole, workers.spans(efforts, work), work)
        return
    is_large = lengths > whole
    small = [(k, k + 1) for k in np.flatnonzero(~is_large).tolist()]
    large = np.flatnonzero(is_large).tolist()
    # One machine alone leaves the threads to its block; a user's function stays on this one.
    side_by_side = len(small) > 1 and not callable(gram.kernel)
    if side_by_side and not on_hand:
        side_by_side = workers.count * int(lengths[~is_large].max()) ** 2 <= 0.8 * gram.budget
    workers.map(solve_whole, small, work * side_by_side)
    if on_hand:
        # Many machines go side by side; a few take turns, each with all the threads.
        side_by_side = len(large) >= 2 * workers.count
        large.sort(key=lambda k: -lengths[k])
        own = 0.8 * (share if side_by_side else gram.budget)
        workers.map(lambda k: solve_large(k, gram, own), large, work * side_by_side)
        return
    # Where values are dear they are best kept by row; otherwise a large working set gains more.
    cache, for_rows = None, 0.65 if gram.is_dear else 0.2
    for k in large:
        rows = problems.rows[problems.span(k)]
        if cache is None or not np.array_equal(cache.rows, rows):
            del cache
            cache = RowCache(gram, rows, for_rows * gram.budget)
        solve_large(k, cache, (0.9 - for_rows) * gram.budget)
