"""Solve a batch of standard kernel machines, sharing kernel values among them where that pays."""

import numpy as np

from pqsvm.kernels.formulas import SIGMOID, Formula
from pqsvm.kernels.gram import MIRROR_COST, Gram
from pqsvm.runtime.threads import WORTH_WATCHING, Workers
from pqsvm.solvers.batch import GAP, Problems, Settings, Solutions
from pqsvm.solvers.kernel.large import LargeSolve, is_costly
from pqsvm.solvers.kernel.paths import LEAST_ROUGH_ROWS, solve_paths
from pqsvm.solvers.kernel.small import LEAST_ROUGH_TARGET
from pqsvm.solvers.kernel.smo import MOST_VARIABLES
from pqsvm.solvers.kernel.workspace import Workspace, supply_of, workspace

LARGEST_STORED_WHOLE = MOST_VARIABLES
FETCH_COST = 0.35  # nanoseconds to pick one value from a stored matrix
# A lone machine is solved whole, on one thread, up to this many rows and nanoseconds of kernel
# values. Several go side by side, and so may be larger; along a path of C, larger still.
LARGEST_LONE, LONGEST_LONE, LARGEST_AMONG_SEVERAL = 3000, 2e6, 4000
LARGEST_OWN_BLOCK = 1500  # for a kernel that cannot be made a row at a time
_NOTHING_LEFT_OUT = np.empty((0, 0))


def can_leave_out(gram: Gram, problems: Problems) -> bool:
    """Whether `solve_kernel` takes `left_out` for these problems."""
    longest = int(problems.lengths.max())
    return longest <= MOST_VARIABLES and _has_single_rows(gram, longest)


def _has_single_rows(gram: Gram, n: int) -> bool:
    """Whether the rows of a problem this large can be made one at a time, from a packed copy."""
    if gram.matrix is not None or gram.is_narrow:
        return True
    return gram.points is not None and n * len(gram.points.centre) <= gram.budget / 6


def _share_asked_for(lengths: np.ndarray) -> np.ndarray:
    """The usual share of a problem's rows that SMO asks for. Support vectors thin out with size."""
    return np.minimum(1.0, 9.0 / np.sqrt(lengths))


def _cheapest_supply(
    exact: Gram, rough: Gram | None, lengths: np.ndarray, n_costs: int, workers: Workers
) -> Gram:
    """Compute rows on demand, or store the matrix, roughly or exactly: whichever is quickest."""
    direct, n = rough or exact, exact.n_rows
    if exact.matrix is not None or len(lengths) * n_costs == 1:
        return direct
    share = _share_asked_for(lengths) if _has_single_rows(exact, int(lengths.max())) else 0.5
    asked = float((share * lengths) @ lengths)
    # An audit scores the free support vectors against them all, at each C.
    audits = (
        0.3
        * n_costs
        * float(((share * lengths) ** 2).sum())
        * exact.value_cost
        * (rough is not None)
    )
    overhead = 60.0 * int(lengths.sum())
    times: dict[Gram | None, float] = {None: 1.3 * asked * direct.value_cost + audits + overhead}
    for gram, rest in ((exact, 0.0), (rough, audits)):
        if gram is not None and gram.fits:
            store = MIRROR_COST * np.dtype(gram.dtype).itemsize / 4 * (1 + 2 * (n > 1500))
            times[gram] = 3e4 + 0.5 * n * n * (gram.value_cost + store) + FETCH_COST * asked + rest
    best = min(times, key=times.__getitem__)
    if best is not None:
        best.store_anyway(workers)
    return best or direct


def _largest_whole(gram: Gram, longest: int, n_problems: int, n_costs: int) -> float:
    """A problem of up to this many rows is solved in one piece."""
    if not _has_single_rows(gram, min(longest, MOST_VARIABLES)):
        return min(LARGEST_OWN_BLOCK, max(256, (gram.budget / 2.5) ** 0.5))
    cached = (0.8 * gram.budget * 8 / np.dtype(gram.dtype).itemsize) ** 0.5
    if n_problems * n_costs == 1 and gram.matrix is None:
        limit = min(LARGEST_LONE, (LONGEST_LONE / (0.4 * gram.value_cost)) ** 0.5)
    elif n_costs > 2 or gram.matrix is not None:
        limit = min(max(cached, LARGEST_AMONG_SEVERAL), MOST_VARIABLES)
    else:
        limit = LARGEST_AMONG_SEVERAL
    # Costly rows must not be made again and again for want of room.
    return min(limit, max(256, cached)) if is_costly(gram) else limit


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
    longest = int(lengths.max())
    may_be_rough = (
        longest >= LEAST_ROUGH_ROWS
        and settings.tol > 1.5 * LEAST_ROUGH_TARGET
        and settings.max_iter < 0
        and costs[0] < np.inf
        and not len(left_out)
    )
    rough = gram.rough(workers) if may_be_rough else None
    source = _cheapest_supply(gram, rough, lengths, len(costs), workers)
    whole = (
        MOST_VARIABLES
        if len(left_out)
        else _largest_whole(source, longest, problems.size, len(costs))
    )
    efforts = (lengths * (lengths * 0.4 + 200.0) + 500.0) * len(costs) * (1 + 20 * len(left_out))
    if source.matrix is None:
        efforts += 0.3 * source.value_cost * lengths * lengths
    # An ill-conditioned problem can take far longer than its size suggests.
    watch = WORTH_WATCHING * (longest > 500 or settings.tol < 1e-3 or costs[-1] > 1e3)
    work = max(float(efforts.sum()), watch)
    at_once = workers.count if workers.are_busy else min(workers.count, problems.size)
    share = 0.8 * source.budget / (at_once if longest > 500 else 1)
    is_sigmoid = isinstance(gram.kernel, Formula) and gram.kernel.kind == SIGMOID
    supply = supply_of(
        source, may_be_rough and not is_sigmoid and (source is rough or source.matrix is not None)
    )
    has_rows, spaces = _has_single_rows(source, min(longest, MOST_VARIABLES)), list[Workspace]()
    size = int(min(longest, whole))

    def solve_whole(span: tuple[int, int]) -> None:
        first, end = span
        own_supply, own = supply, problems
        if not has_rows:
            block = gram.block(problems.rows[problems.span(first)], workers)
            own_supply = supply_of(
                Gram(None, block, len(block), 0.0), may_be_rough and not is_sigmoid
            )
            own = problems._replace(rows=numbered)
        space = (
            spaces.pop() if spaces else workspace(own_supply, size, share, gram.budget, len(costs))
        )
        job = own_supply, own, first, end, costs, settings, solutions, left_out, space
        workers.map(lambda _: solve_paths(*job, workers.stop), [None], watch)
        spaces.append(space)
        workers.advance(end - first)

    def solve_large(k: int, budget: float) -> None:
        LargeSolve(
            gram, source if source is rough else None, problems, k, budget, workers
        ).solve_path(costs, settings, solutions)
        workers.advance(1)

    if has_rows and longest <= whole:
        workers.map(solve_whole, workers.spans(efforts, work), work)
        return
    numbered = np.arange(len(problems.rows)) - np.repeat(problems.starts[:-1], lengths)
    by_size = np.argsort(-lengths, kind="stable").tolist()
    small = [(k, k + 1) for k in by_size if lengths[k] <= whole]
    large = [k for k in by_size if lengths[k] > whole]
    # One machine alone leaves the threads to its block; a user's function stays on this one.
    side_by_side = len(small) > 1 and not callable(gram.kernel)
    if side_by_side and not has_rows:
        side_by_side = workers.count * 2 * size**2 <= 0.8 * gram.budget
    workers.map(solve_whole, small, work * side_by_side)
    spaces.clear()
    # Many machines go side by side. A few take turns, as do those that store their sets.
    side_by_side = len(large) >= 2 * workers.count and not is_costly(source) and not is_costly(gram)
    budget = source.budget / (at_once if side_by_side else 1)
    workers.map(lambda k: solve_large(k, budget), large, work * side_by_side)
