"""Solve a few thousand of a large problem's variables, with the others held where they are."""

from dataclasses import dataclass

import numpy as np

from pqsvm.kernels.gram import Gram
from pqsvm.kernels.points import NO_MATRIX
from pqsvm.kernels.tiles import ALIGNMENT, aligned
from pqsvm.runtime.threads import WORTH_WATCHING, Workers, even_slices
from pqsvm.solvers.batch import ITERATION_LIMIT, SOLVED, STALLED
from pqsvm.solvers.kernel.dual import Dual
from pqsvm.solvers.kernel.large_steps import solve_part, squeeze, take
from pqsvm.solvers.kernel.problem import NO_LIMIT
from pqsvm.solvers.kernel.routes import CACHE_SHARE
from pqsvm.solvers.kernel.row_cache import LANES, NO_POINTS, Supply
from pqsvm.solvers.kernel.small import Outcome
from pqsvm.solvers.kernel.smo import MOST_VARIABLES
from pqsvm.solvers.kernel.workspace import factor_room, supply_of, workspace

LEAST_SET = 256
BLOCK_SHARE = 0.64  # of the budget. The rest is for the factor, and for the block as it grows.
HEADROOM = 1.25  # a block is this much wider than its set, so that a few more rows fit
QUICK_STEPS = 4e7  # steps × variables that Ctrl-C can wait for


@dataclass
class Progress:
    steps: int = 0
    limit: int = NO_LIMIT
    status: int = SOLVED
    indefinite: bool = False


def part_of(dual: Dual, chosen: np.ndarray) -> Dual:
    part = Dual.empty(len(chosen), dual.epsilon, dual.capped, dual.balanced)
    mass = take(dual, chosen, part)
    return part._replace(mass=mass) if mass else part


def put_back(dual: Dual, chosen: np.ndarray, part: Dual) -> None:
    dual.beta[chosen], dual.gradient[chosen] = part.beta, part.gradient
    dual.diagonal[chosen] = part.diagonal


class WorkingSets:
    """Sets whose kernel rows are quick to make as SMO asks for them."""

    def __init__(
        self, gram: Gram, n_rows: int, budget: float, is_alone: bool, workers: Workers
    ) -> None:
        self.gram, self.workers, self.stride = gram, workers, 0
        self.capacity, self.supply = (
            min(MOST_VARIABLES, n_rows),
            supply_of(gram, gram.dtype == np.float32),
        )
        space = workspace(
            self.supply,
            self.capacity,
            CACHE_SHARE * budget,
            factor_room(gram.budget, is_alone=is_alone),
        )
        self.buffers, self.scratch = space.buffers, space.scratch

    def prepare(self, rows: np.ndarray) -> np.ndarray | slice:
        """Get ready for a set of these rows of X. Returns the order in which to give them."""
        return slice(None)

    def solve(
        self, part: Dual, rows: np.ndarray, target: float, most_steps: int, progress: Progress
    ) -> bool:
        """Return whether the set reached the target."""
        steps, stop = min(most_steps, progress.limit - progress.steps), self.workers.stop
        arguments = self.supply, rows, part, self.stride, not progress.indefinite, target, steps
        (outcome,) = self.workers.map(
            lambda _: Outcome(*solve_part(*arguments, self.buffers, self.scratch, stop)),
            [None],
            WORTH_WATCHING * (steps * len(rows) > QUICK_STEPS),
        )
        self.workers.check()
        progress.steps += outcome.steps
        if outcome.indefinite and self.supply.rough:
            progress.status = STALLED  # by rounding, since only a convex kernel is made rough
        elif progress.steps >= progress.limit:
            progress.status = ITERATION_LIMIT
        elif outcome.status not in (ITERATION_LIMIT, STALLED):
            progress.status = outcome.status
        progress.indefinite |= outcome.indefinite and not self.supply.rough
        return outcome.status == SOLVED


class StoredSets(WorkingSets):
    """Sets whose kernel is costly: all threads make it, and the next set keeps what it can."""

    def __init__(
        self, gram: Gram, n_rows: int, budget: float, is_alone: bool, workers: Workers
    ) -> None:
        self.gram, self.workers, self.stride = gram, workers, 0
        room = BLOCK_SHARE * budget * 8 / np.dtype(gram.dtype).itemsize
        self.capacity = int(min(MOST_VARIABLES, max(LEAST_SET, room**0.5), n_rows))
        self.supply = Supply(NO_POINTS, NO_MATRIX, gram.dtype == np.float32, gram.exposures)
        space = workspace(
            self.supply, self.capacity, 0, factor_room(gram.budget, is_alone=is_alone)
        )
        self.buffers, self.scratch = space.buffers, space.scratch
        self.block: np.ndarray = np.empty((0, 0), gram.dtype)
        self.held = np.empty(0, np.int64)

    def prepare(self, rows: np.ndarray) -> np.ndarray:
        place = np.full(self.gram.n_rows, -1)
        place[rows] = np.arange(len(rows))
        kept = np.flatnonzero(place[self.held] >= 0)
        is_new = np.ones(len(rows), bool)
        is_new[place[self.held[kept]]] = False
        order = np.concatenate([place[self.held[kept]], np.flatnonzero(is_new)])
        if len(rows) > len(self.block):
            self._move_to_larger_block(kept, len(rows))
        elif len(kept) < len(self.held):
            squeeze(self.block, kept, 0, len(kept), self.block)
        self.held, n = rows[order], len(rows)
        if n > len(kept):
            self.gram.extend(self.block, self.held, len(kept), self.workers)
        self.block[:n, n : n + -n % LANES] = 0.0
        return order

    def _move_to_larger_block(self, kept: np.ndarray, n: int) -> None:
        # Fresh pages cost as much as values, so the block starts small. Near the limit it goes
        # all the way, as there would be no room for another move.
        height = int(HEADROOM * n)
        height = height if height < 0.55 * self.capacity or n == self.capacity else self.capacity
        height = min(height, self.capacity)
        # An odd number of cache lines, so that a column does not fall on one set of the cache.
        self.stride = (-(-height // LANES) | 1) * LANES
        old, size = self.block, height * self.stride
        values = np.empty(size * old.itemsize // 8 + ALIGNMENT)
        self.block = block = aligned(values).view(old.dtype)[:size].reshape(height, self.stride)
        self.buffers = self.buffers._replace(full=self.buffers.full._replace(values=values))
        self.workers.map(
            lambda band: squeeze(old, kept, band.start, band.stop, block),
            even_slices(len(kept), 1 + len(kept) // 256),
            0.7 * len(kept) ** 2,
        )
