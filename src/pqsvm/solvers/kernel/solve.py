"""Solve a batch of standard kernel machines, sharing kernel values among them where that pays."""

from functools import partial

import numpy as np

from pqsvm.kernels.gram import Gram
from pqsvm.runtime.threads import WORTH_WATCHING, Workers
from pqsvm.solvers.batch import GAP, Problems, Settings, Solutions
from pqsvm.solvers.kernel import routes
from pqsvm.solvers.kernel.large import LargeSolve
from pqsvm.solvers.kernel.paths import solve_paths
from pqsvm.solvers.kernel.row_cache import Supply
from pqsvm.solvers.kernel.smo import MOST_VARIABLES
from pqsvm.solvers.kernel.workspace import Workspace, factor_room, supply_of, workspace

LEFT_OUT_SOLVES = 20  # leaving each row out in turn takes about as long as this many fits
NOTHING_LEFT_OUT = np.empty((0, 0))


def can_leave_out(gram: Gram, problems: Problems) -> bool:
    """Whether `solve_kernel` takes `left_out` for these problems."""
    longest = int(problems.lengths.max())
    return longest <= MOST_VARIABLES and routes.has_single_rows(gram, longest)


def solve_kernel(
    gram: Gram,
    problems: Problems,
    costs: np.ndarray,
    settings: Settings,
    solutions: Solutions,
    workers: Workers,
    left_out: np.ndarray = NOTHING_LEFT_OUT,
) -> None:
    """Improve `solutions` in place; `left_out` is as in `solve_paths`."""
    is_warm = len(costs) > 1 or solutions.dual[0].any()
    if is_warm and gram.is_sigmoid:
        solutions.report[..., GAP] = np.nan
    else:
        _Batch(gram, problems, costs, settings, solutions, workers, left_out).solve()
    if not is_warm:
        return
    # Where a problem is not convex, the start would decide which stationary point is found.
    for k in np.flatnonzero(np.isnan(solutions.report[..., GAP]).any(axis=0)).tolist():
        own = problems.run(k, k + 1)
        for c in range(len(costs)):
            cold = Solutions.zeros(own, 1, 0)
            scores = left_out[c : c + 1, problems.span(k)].copy()
            _Batch(gram, own, costs[c : c + 1], settings, cold, workers, scores).solve()
            cold.report[..., GAP] = np.nan
            solutions.dual[c, problems.span(k)], solutions.report[c, k] = cold.dual, cold.report
            left_out[c : c + 1, problems.span(k)] = scores


class _Batch:
    def __init__(
        self,
        gram: Gram,
        problems: Problems,
        costs: np.ndarray,
        settings: Settings,
        solutions: Solutions,
        workers: Workers,
        left_out: np.ndarray,
    ) -> None:
        self.gram, self.problems, self.costs, self.settings = gram, problems, costs, settings
        self.solutions, self.workers, self.left_out = solutions, workers, left_out
        self.lengths = lengths = problems.lengths
        self.longest = longest = int(lengths.max())
        self.is_rough = not len(left_out) and routes.may_be_rough(gram, longest, costs, settings)
        self.source = routes.cheapest_supply(gram, self.is_rough, lengths, len(costs), workers)
        self.is_whole = (
            lengths >= 0 if len(left_out) else routes.are_whole(self.source, problems, len(costs))
        )
        self.are_all_whole = bool(self.is_whole.all())
        self.largest_whole = (
            longest if self.are_all_whole else int(lengths[self.is_whole].max(initial=0))
        )
        self.efforts = routes.efforts(
            self.source, lengths, len(costs) * (1 + LEFT_OUT_SOLVES * len(left_out))
        )
        self.work = float(self.efforts.sum())
        if routes.may_run_long(gram, problems, longest, costs[-1], settings.tol):
            self.work = max(self.work, WORTH_WATCHING)
        self.spaces: list[Workspace] = []  # that no thread is using

    def _own_budget(self) -> float:
        """What the calling thread may hold."""
        workers = self.workers
        return self.source.budget / (workers.count if workers.are_busy else 1)

    def solve(self) -> None:
        lengths, workers, source, work = self.lengths, self.workers, self.source, self.work
        has_rows = routes.has_single_rows(source, self.longest)
        # float32 gains on rounded rows or a stored matrix, but not on rows that are made exactly.
        is_rough = self.is_rough and (source is not self.gram or source.matrix is not None)
        solve_span = partial(self._solve_whole, supply_of(source, is_rough), self.problems)
        if has_rows and self.are_all_whole:
            workers.map(solve_span, workers.spans(self.efforts, work), work)
            return
        by_size = np.argsort(-lengths, kind="stable").tolist()
        small = [(k, k + 1) for k in by_size if self.is_whole[k]]
        if has_rows:
            workers.map(solve_span, small, work)
        else:
            self._solve_on_own_blocks(small)
        self.spaces.clear()
        self._solve_large([k for k in by_size if not self.is_whole[k]])

    def _solve_whole(self, supply: Supply, problems: Problems, span: tuple[int, int]) -> None:
        try:
            space = self.spaces.pop()
        except IndexError:
            rows_room = routes.CACHE_SHARE * self._own_budget()
            room = factor_room(self.gram.budget, is_alone=problems.size == 1)
            space = workspace(supply, self.largest_whole, rows_room, room, len(self.costs))
        job = partial(
            solve_paths, supply, problems, *span, self.costs, self.settings, self.solutions
        )
        stop = self.workers.stop
        self.workers.map(lambda _: job(self.left_out, space, stop), [None], self.work)
        self.spaces.append(space)
        self.workers.advance(span[1] - span[0])

    def _solve_on_own_blocks(self, spans: list[tuple[int, int]]) -> None:
        """Compute each problem's whole matrix, for a kernel that cannot give single rows."""
        gram, problems, workers = self.gram, self.problems, self.workers
        places = np.arange(len(problems.rows)) - np.repeat(problems.starts[:-1], self.lengths)

        def solve_one(span: tuple[int, int]) -> None:
            block = gram.block(problems.rows[problems.span(span[0])], workers)
            supply = supply_of(Gram(None, block, len(block), 0.0), self.is_rough)
            self._solve_whole(supply, problems._replace(rows=places), span)

        # One machine alone leaves the threads to its block; a user's function stays on this one.
        has_room = workers.count * 2 * self.largest_whole**2 <= routes.CACHE_SHARE * gram.budget
        side_by_side = len(spans) > 1 and has_room and not callable(gram.kernel)
        workers.map(solve_one, spans, self.work * side_by_side)

    def _solve_large(self, chosen: list[int]) -> None:
        gram, source, workers = self.gram, self.source, self.workers
        # Many machines go side by side. A few take turns, as do those that store their sets.
        is_cheap = not routes.is_costly(source) and not routes.is_costly(gram)
        side_by_side = len(chosen) >= 2 * workers.count and is_cheap

        def solve_one(k: int) -> None:
            # The size of a stored set shapes the result, so it must not follow the threads.
            budget = self._own_budget() if is_cheap else source.budget
            large = LargeSolve(gram, source, self.problems, k, budget, workers)
            large.solve_path(self.costs, self.settings, self.solutions)
            workers.advance(1)

        workers.map(solve_one, chosen, self.work * side_by_side)
