"""The Newton solver's sums over rows, run where the rows are.

`minimise` runs here as Python, on a `RemoteRows`. That overrides each function of `rows` by one
that runs the compiled function on every block and combines the results. A task is a pure function
of its block, that block's multipliers and O(d) numbers, so Dask can repeat it after a worker is
lost. Nothing larger than the Hessian comes back.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np
from dask.delayed import Delayed

from pqsvm.runtime.partitions import combined, each, gathered, kept
from pqsvm.runtime.sharing import new_board
from pqsvm.solvers.batch import EPSILON, INTERCEPT, Problems, Settings, Solutions
from pqsvm.solvers.flat import Losses, Piece
from pqsvm.solvers.linear.block_jobs import Job, Position, Share, on_block, solve_system
from pqsvm.solvers.linear.free_epsilon import FIRST_EPSILON, Search, Trial
from pqsvm.solvers.linear.newton import describe_flat, minimise
from pqsvm.solvers.linear.rows import (
    MULTIPLIER_SUMS,
    NO_CAP,
    Move,
    Multipliers,
    Rows,
    Survey,
    Update,
)
from pqsvm.solvers.linear.system import System
from pqsvm.solvers.linear.task import Answer, Iterate, Task
from pqsvm.solvers.linear.workspace import new_penalty, new_system

CENTRE_ROWS = 4  # from each block


def _combine(how: Sequence[np.ufunc] | None, parts: list[np.ndarray]) -> np.ndarray:
    """Reduce the blocks' results entry by entry with these ufuncs; by default, add them."""
    if how is None:
        return np.sum(parts, axis=0)
    return np.array([f.reduce(column) for f, column in zip(how, np.transpose(parts), strict=True)])


class RemoteRows:
    """Stands in for `Rows` and for its `Losses`."""

    def __init__(self, blocks: list[Delayed], shares: list[Delayed], n: int, at: Position) -> None:
        self.blocks, self.shares, self.n, self.at, self.losses = blocks, shares, n, at, self
        self.surveyed, self.correlation, self.mass = at.x, np.zeros(len(at.x)), 0.0

    def _tasks(self, job: Job, at: Position) -> list[Delayed]:
        return each(on_block, self.blocks, self.shares, shared=(job, at))

    def total(
        self, job: Job, how: Sequence[np.ufunc] | None = None, **changes: object
    ) -> np.ndarray:
        at = self.at._replace(**changes)  # type: ignore[arg-type]
        return combined(partial(_combine, how), self._tasks(job, at))

    def survey(self, x: np.ndarray, squared: bool) -> Survey:
        self.surveyed = x.copy()
        how = np.add, np.maximum, np.minimum, np.maximum, np.minimum, np.maximum
        return Survey(*self.total(Job.SURVEY, how, x=self.surveyed))

    def piece_at(self, squared: bool, b: float) -> Piece:
        how = np.add, np.add, np.add, np.add, np.maximum, np.minimum
        return Piece(*self.total(Job.PIECE, how, x=self.surveyed, squared=squared, t=float(b)))

    def accept(self, count: int) -> Multipliers:
        if count:
            self.shares = kept(self._tasks(Job.ACCEPT, self.at))
            self.correlation = self.total(Job.CORRELATION)
        self.sums = Multipliers(
            *self.total(Job.MULTIPLIERS, (*[np.add] * MULTIPLIER_SUMS, np.maximum))
        )
        return self.sums

    def select_working_set(self, update: Update, reach: float, momentum: float) -> int:
        """Every row is in it, since a task keeps nothing between calls."""
        self.at = self.at._replace(x=self.surveyed, update=Update(*map(float, update)))
        return self.n

    def aim(self, count: int, step: np.ndarray) -> float:
        self.at = self.at._replace(step=step.copy())
        return self.total(Job.AIM)[0] / self.n

    def along(self, count: int, gain: float, t: float) -> tuple[float, float]:
        rise, curvature = self.total(Job.ALONG, t=float(t))
        return rise, curvature

    def move(self, count: int, gain: float, t: float, correlation: np.ndarray) -> Move:
        *change, distance, size, crossed = self.total(Job.MOVE, t=float(t))
        self.at = self.at._replace(x=self.at.x + t * self.at.step)
        correlation[:] = self.correlation + change
        return Move(distance, size, crossed)

    def correlate(self, positive: float, negative: float, correlation: np.ndarray) -> None:
        correlation[:] = self.total(Job.CORRELATION, factors=(float(positive), float(negative)))

    def write_dual(self, positive: float, negative: float, dual: np.ndarray) -> None:
        """The multipliers are one for each row, so only their mass leaves the workers."""
        self.mass = positive * self.sums.positive_mass + negative * self.sums.negative_mass

    def newton_step(
        self,
        system: System,
        count: int,
        gain: float,
        r: float,
        coupling: np.ndarray,
        step: np.ndarray,
    ) -> None:
        system.gram.matrix[:] = self.total(Job.GRAM)
        solve_system(new_board(), system, float(gain), coupling, step)


class Summary(NamedTuple):
    n_rows: int
    mass: float
    epsilon: float
    has_margin: bool
    sample: np.ndarray  # a few rows, to centre on


def _summarise(X: np.ndarray, problem: Problems) -> Summary:
    n, epsilon, sides = len(problem.rows), float(problem.epsilon[0]), problem.low + problem.high
    has_margin = epsilon == 0.0 and np.array_equal(sides, problem.targets * problem.weights)
    sample = X[problem.rows[:: n // CENTRE_ROWS + 1]]
    return Summary(n, float(problem.mass[0]), epsilon, has_margin and bool(sides.all()), sample)


def _cold_share(problem: Problems) -> Share:
    return Share(problem, np.zeros(len(problem.rows)))


def solve_remotely(
    blocks: list[Delayed],
    problems: list[Delayed],
    C: float,
    r: float,
    settings: Settings,
    coef: np.ndarray,
    report: np.ndarray,
) -> None:
    """Solve one C classifier or regression from nothing. `blocks` are delayed matrices.

    `problems` holds each block's part of the one problem, delayed. Their sums add up.
    """
    cold = kept(each(_cold_share, problems))
    counts, masses, epsilons, margins, samples = zip(
        *gathered(each(_summarise, blocks, problems)), strict=True
    )
    n, d, unit = sum(counts), len(coef), float(settings.fit_intercept)
    centre = unit * np.median(np.concatenate(samples).astype(np.float64), axis=0)

    def fit(epsilon: float, settings: Settings, start: Solutions) -> Trial:
        state, origin = start.copy(), np.zeros(d + 1)
        update = Update(1.0, 1.0, NO_CAP)
        position = Position(centre, unit, settings.squared, epsilon, origin, origin, update)
        rows, at = RemoteRows(blocks, cold, n, position), Iterate(*np.zeros((5, d + 1)))
        flat, weight = describe_flat(cast(Losses, rows), settings)
        at.spread[:] = np.sqrt(rows.total(Job.SQUARES) / weight)
        task = Task(C, r, settings, n, weight, all(margins), flat, np.inf, is_retry=False)
        system = new_system(d + 1, 0, True, d + 1, np.zeros(1, np.uint8))
        answer = Answer(state.coef[0, 0], np.empty(0), state.report[0, 0])
        with np.errstate(all="ignore"):
            minimise(cast(Rows, rows), task, new_penalty(d), system, at, 0.0, answer)
        answer.report[INTERCEPT] -= answer.coef @ centre
        answer.report[EPSILON] = epsilon
        return Trial.of(state, rows.mass)

    state = Solutions(np.empty((1, 0)), coef[None, None], report[None, None])
    if sum(masses):
        Search(fit, C * sum(masses), False, settings).run(FIRST_EPSILON, state)
    else:
        state.assign(fit(epsilons[0], settings, state).state)
