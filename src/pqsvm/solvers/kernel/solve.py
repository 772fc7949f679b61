"""Solve a batch of standard kernel machines, sharing kernel values among them where that pays."""

import numpy as np

from pqsvm.kernels.gram import Gram, RowCache
from pqsvm.solvers.batch import Problems, Settings, Solutions
from pqsvm.solvers.kernel.large import Decomposition, Products, supply_of
from pqsvm.solvers.kernel.paths import solve_paths, workspace
from pqsvm.threads import WORTH_WATCHING, Workers

LARGEST_WHOLE = 3000  # a problem of up to this many rows is solved in one piece
LARGEST_STORED_WHOLE = 8192
_NOTHING_LEFT_OUT = np.empty((0, 0))


def _worth_storing(gram: Gram, lengths: np.ndarray) -> bool:
    if gram.matrix is not None or not gram.fits:
        return False
    if gram.is_narrow:
        # Computing a value takes little longer than fetching one, so it needs many readers.
        return float(lengths @ lengths) * (0.3 + 0.04 * gram.X.shape[1]) > 8.0 * gram.n_rows**2
    return bool(lengths.max() <= LARGEST_WHOLE or lengths @ lengths > 2 * gram.n_rows**2)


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
    lengths = problems.lengths
    if _worth_storing(gram, lengths):
        gram.store(workers)
    on_hand = gram.matrix is not None or gram.is_narrow
    whole = LARGEST_WHOLE if on_hand else min(1024, max(512, int((gram.budget / 4) ** 0.5)))
    if len(left_out):
        whole = LARGEST_STORED_WHOLE
    longest = int(lengths.max())
    efforts = lengths * (lengths * 0.4 + 200.0) * len(costs) * (1 + 20 * len(left_out))
    work = float(efforts.sum())
    if longest > 500 or costs[-1] > 1e3:
        work = max(work, WORTH_WATCHING * (settings.tol < 1e-3 or costs[-1] > 1e3))
    share = gram.budget / min(workers.count, problems.size) if longest > 500 else gram.budget

    def solve_whole(span: tuple[int, int]) -> None:
        first, end = span
        entries = slice(problems.starts[first], problems.starts[end])
        supply, names = supply_of(
            gram, problems.rows if on_hand else problems.rows[entries], workers
        )
        if not on_hand:
            renamed[entries] = names
        space = workspace(int(lengths[first:end].max()), len(supply.centre), 0.8 * share)
        own = Problems(problems.starts, renamed, problems.signed_weights)
        solve_paths(
            supply, own, first, end, costs, settings, solutions, left_out, space, workers.stop
        )
        workers.advance(end - first)

    def solve_large(k: int, products: Products, budget: float) -> None:
        entries = problems.span(k)
        Decomposition(gram, products, settings, budget, workers).solve_path(
            problems.rows[entries],
            problems.signed_weights[entries],
            costs,
            solutions.dual[:, entries],
            solutions.report[:, k],
        )
        workers.advance(1)

    renamed = problems.rows if on_hand else np.empty_like(problems.rows)
    if on_hand and longest <= whole:
        workers.map(solve_whole, workers.spans(efforts, work), work)
        return
    is_large = lengths > whole
    small = [(k, k + 1) for k in np.flatnonzero(~is_large).tolist()]
    large = np.flatnonzero(is_large).tolist()
    if not callable(gram.kernel):
        workers.map(solve_whole, small, work)
    else:
        workers.map(solve_whole, small, 0.0)
    if on_hand:
        # Many machines go side by side; a few take turns, each with all the threads.
        side_by_side = len(large) >= 2 * workers.count
        large.sort(key=lambda k: -lengths[k])
        workers.map(lambda k: solve_large(k, gram, 0.8 * share), large, work * side_by_side)
        return
    cache = None
    for k in large:
        rows = problems.rows[problems.span(k)]
        if cache is None or not np.array_equal(cache.rows, rows):
            del cache
            cache = RowCache(gram, rows, 0.7 * gram.budget)
        solve_large(k, cache, 0.1 * gram.budget)
