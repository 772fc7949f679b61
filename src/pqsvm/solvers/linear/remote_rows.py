"""The Newton solver's sums over rows, run where the rows are.

The solver's own source runs here in the interpreter, with each function of `solvers.linear.rows`
replaced by one that runs the same compiled function on every block and adds up the results. A task
is a pure function of its block, that block's multipliers and O(d) numbers, so Dask can repeat it
after a worker is lost. Nothing larger than the Hessian comes back.
"""

from functools import cache
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numba.extending import is_jitted

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.partitions import combined, each, gathered, kept
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Settings
from pqsvm.solvers.linear import descent, direction, matrix, newton, rows
from pqsvm.solvers.linear.descent import Iterate
from pqsvm.solvers.linear.direction import BLOCK, System
from pqsvm.solvers.linear.matrix import Design, as_matrix
from pqsvm.solvers.linear.paths import QUEUE
from pqsvm.solvers.linear.penalty import Penalty
from pqsvm.solvers.linear.rows import Multipliers, Rows, Survey


@cache
def _callable(function: Any) -> Any:
    """A compiled function that Python can call."""
    return entry(function.py_func)


class Share(NamedTuple):
    """One machine's rows in one block."""

    numbers: np.ndarray
    signed_weight: np.ndarray
    beta: np.ndarray


class Position(NamedTuple):
    """What a task needs to know of the solver's state."""

    centre: np.ndarray
    unit: float
    squared: bool
    x: np.ndarray
    step: np.ndarray
    keep: float = 1.0
    gain: float = 1.0
    cap: float = np.inf


def _system(size: int, n_rows: int) -> System:
    index, weights = np.empty(n_rows + 1, np.int64), np.empty((2, n_rows + 1))
    squares = np.zeros((2, size * size))
    return System(
        squares[0],
        np.zeros(n_rows, np.uint8),
        np.zeros(2, np.int64),
        squares[1],
        np.empty(BLOCK * size),
        index,
        weights[0],
        weights[1],
        np.empty(size),
        np.empty((5, size)),
        np.zeros(1, np.uint8),
    )


def _on_block(X: np.ndarray, share: Share, job: str, at: Position, *values: float) -> Any:
    """Lay one block's rows out as the solver would have them at `at`, and do one job."""
    n, size = len(share.numbers), len(at.x)
    reals, integers = np.zeros((6, max(n, QUEUE))), np.empty((3, max(n, QUEUE)), np.int64)
    design = Design(as_matrix(X), np.array(at.centre), at.unit)
    own = Rows(
        design,
        np.array(share.numbers),
        np.array(share.signed_weight),
        np.array(share.beta),
        reals[0, :n],
        integers[0],
        reals[1],
        integers[1],
        reals[2],
        reals[3],
        reals[4],
        integers[2, :QUEUE],
        reals[5, :QUEUE],
    )
    vector = np.zeros(size)
    if job == "squares":
        _callable(matrix.column_squares)(design, own.numbers, own.signed_weight, vector)
        return vector
    if job == "force":
        _callable(rows.total_force)(own, *values, vector)
        return vector
    if job == "multipliers":
        return np.array(_callable(rows.accept)(own, 0))
    view = _callable(rows.survey)(own, np.array(at.x), at.squared)
    if job == "survey":
        return np.array(view)
    if job == "stretch":
        return np.array(_callable(rows.hinge_stretch)(own, *values))
    _callable(rows.thaw)(own, at.keep, at.gain, at.cap, np.inf, 0.0)
    if job == "gram":
        system = _system(size, n)
        with Workers(1):
            _callable(direction.update_gram)(own, system, n, at.cap)
        return system.gram
    proposal = np.clip(own.z[:n], 0.0, at.cap)
    if job == "accept":
        return share._replace(beta=proposal)
    pace = _callable(rows.aim)(own, n, np.array(at.step))
    if job == "aim":
        return np.array([pace * n])
    if job == "along":
        own.proposal[:n] = proposal
        return np.array(_callable(rows.along)(own, n, at.gain, at.cap, *values))
    _callable(rows.move)(own, n, 0.0, at.cap, vector)
    return np.append(_callable(rows.move)(own, n, *values, at.cap, vector), vector)


def _combiner(*operations: Any) -> Any:
    """Combine results entry by entry with these ufuncs; by default, add them."""
    if not operations:
        return sum
    return lambda parts: np.array(
        [how.reduce(column) for how, column in zip(operations, np.transpose(parts), strict=True)]
    )


class RemoteRows:
    """Stands in for `Rows`. Its methods are named after the functions that they replace."""

    def __init__(self, blocks: list[Any], shares: list[Any], n: int, at: Position) -> None:
        self.blocks, self.shares, self.n, self.at = blocks, shares, n, at
        self.design = SimpleNamespace(centre=at.centre)
        self.surveyed, self.base_force = at.x, np.zeros(len(at.x))

    def _tasks(self, job: str, at: Position, *values: float) -> list[Any]:
        return each(_on_block, self.blocks, self.shares, shared=(job, at, *map(float, values)))

    def total(self, job: str, *values: float, at: Position | None = None, how: Any = ()) -> Any:
        return combined(_combiner(*how), self._tasks(job, at or self.at, *values))

    def survey(self, x: np.ndarray, squared: bool) -> Survey:
        self.surveyed = x.copy()
        how = np.add, np.maximum, *[np.minimum, np.maximum] * 2
        return Survey(*self.total("survey", at=self.at._replace(x=self.surveyed), how=how))

    def accept(self, live: int) -> Multipliers:
        if live:
            self.shares = kept(self._tasks("accept", self.at))
            self.base_force = self.total("force", 1.0, 1.0)
        return Multipliers(*self.total("multipliers", how=(np.add, np.add, np.maximum, np.add)))

    def thaw(self, keep: float, gain: float, cap: float, reach: float, own: float) -> int:
        """No row is frozen: a task keeps nothing between calls."""
        self.at = self.at._replace(
            x=self.surveyed, keep=float(keep), gain=float(gain), cap=float(cap)
        )
        return self.n

    def aim(self, live: int, step: np.ndarray) -> float:
        self.at = self.at._replace(step=step.copy())
        return self.total("aim")[0] / self.n

    def along(self, live: int, gain: float, cap: float, t: float) -> Any:
        return self.total("along", t)

    def move(self, live: int, shift: float, cap: float, force: np.ndarray) -> Any:
        sums = self.total("move", shift)
        self.at = self.at._replace(x=self.at.x + shift / self.at.gain * self.at.step)
        force[:] = self.base_force + sums[3:]
        return sums[:3]

    def total_force(self, positive: float, negative: float, force: np.ndarray) -> None:
        force[:] = self.total("force", positive, negative)

    def hinge_stretch(self, shift: float) -> Any:
        at, how = self.at._replace(x=self.surveyed), (np.add, np.maximum, np.minimum)
        return self.total("stretch", shift, at=at, how=how)

    def write_dual(self, positive: float, negative: float, dual: np.ndarray) -> None:
        """The multipliers are one for each row, so they stay on the workers."""

    def newton_step(
        self,
        system: System,
        live: int,
        gain: float,
        cap: float,
        coupling: np.ndarray,
        step: np.ndarray,
    ) -> None:
        system.gram[:] = self.total("gram")
        _callable(direction.solve_directly)(system, float(gain), coupling, step)


@cache
def _interpreted(module: ModuleType) -> dict[str, Any]:
    """The module's functions as Python, calling `RemoteRows` wherever they would reach rows."""
    names = dict(vars(module))
    for name, value in vars(module).items():
        if not is_jitted(value):
            continue
        if value.py_func.__module__ == module.__name__:
            names[name] = FunctionType(value.py_func.__code__, names)
        elif value is descent.descend:
            names[name] = _interpreted(descent)[name]
        else:
            names[name] = vars(RemoteRows).get(name) or _callable(value)
    return names


def _describe_share(X: np.ndarray, share: Share) -> tuple[np.ndarray, np.ndarray]:
    """Its rows and each side's weight; and a few of the rows, to centre on."""
    signed = share.signed_weight
    sizes = np.array([len(signed), signed[signed > 0].sum(), -signed[signed < 0].sum()])
    return sizes, X[share.numbers[:: len(signed) // 4 + 1]]


def _share(problem: Any) -> Share:
    return Share(problem.rows, problem.low + problem.high, np.zeros(len(problem.rows)))


def solve_remotely(
    blocks: list[Any],
    problems: list[Any],
    C: float,
    r: float,
    settings: Settings,
    coef: np.ndarray,
    report: np.ndarray,
) -> None:
    """Solve one machine from nothing. `blocks` are delayed matrices.

    `problems` holds each block's part of the one problem, delayed. Their sums add up.
    """
    shares = kept(each(_share, problems))
    sizes, samples = zip(*gathered(each(_describe_share, blocks, shares)), strict=True)
    n, positive, negative = np.sum(sizes, axis=0)
    centre = np.median(np.concatenate(samples).astype(np.float64), axis=0)
    task = newton.Task(C, r, int(n), positive, negative, settings, again=False)
    d, unit = len(coef), float(settings.fit_intercept)
    at, vectors = Iterate(*np.zeros((5, d + 1))), np.zeros((6, d + 1))
    start = Position(centre * unit, unit, settings.squared, np.zeros(d + 1), np.zeros(d + 1))
    remote = RemoteRows(blocks, shares, task.n_rows, start)
    at.spread[:] = np.sqrt(remote.total("squares") / (task.positive + task.negative))
    penalty = Penalty(task.r, *(vector[:d] for vector in vectors[:5]), vectors[5])  # type: ignore[call-arg]
    with np.errstate(all="ignore"):
        _interpreted(newton)["minimise"](
            task, remote, penalty, _system(d + 1, 0), at, 0.0, coef, np.empty(0), report
        )
