"""What a worker does with one block of rows, for `remote_rows`."""

from enum import IntEnum, auto
from typing import NamedTuple

import numpy as np

from pqsvm.runtime.compiled import entry
from pqsvm.runtime.threads import Workers
from pqsvm.runtime.vectors import copy
from pqsvm.solvers.batch import Problems
from pqsvm.solvers.flat import Losses, Piece, piece_at
from pqsvm.solvers.linear.column_side import solve_directly, update_gram
from pqsvm.solvers.linear.matrix import as_matrix
from pqsvm.solvers.linear.rows import (
    Move,
    Multipliers,
    Rows,
    Survey,
    Update,
    accept,
    aim,
    along,
    correlate,
    move,
    select_working_set,
    survey,
    weighted_squares,
    write_fields,
)
from pqsvm.solvers.linear.system import System
from pqsvm.solvers.linear.workspace import new_system, workspace


class Job(IntEnum):
    SQUARES = auto()
    CORRELATION = auto()
    MULTIPLIERS = auto()
    SURVEY = auto()
    PIECE = auto()
    ACCEPT = auto()
    GRAM = auto()
    AIM = auto()
    ALONG = auto()
    MOVE = auto()


class Share(NamedTuple):
    """One problem's rows in one block."""

    problem: Problems
    beta: np.ndarray


class Position(NamedTuple):
    """What a job needs to know of the solver's state."""

    centre: np.ndarray
    unit: float
    squared: bool
    epsilon: float
    x: np.ndarray
    step: np.ndarray
    update: Update
    t: float = 0.0  # along the step, or for a piece, along b
    factors: tuple[float, float] = (1.0, 1.0)  # on the multipliers of each sign


@entry
def _run(job: Job, rows: Rows, system: System, at: Position, out: np.ndarray) -> int:
    """Lay the rows out as the solver would have them, as far as the job needs, and do it.

    Returns how much of `out`, which starts as zeros, holds the result.
    """
    n, size, gain = len(rows.numbers), len(at.x), at.update.gain
    if job == Job.SQUARES:
        weighted_squares(rows, out[:size])
        return size
    if job == Job.CORRELATION:
        correlate(rows, at.factors[0], at.factors[1], out[:size])
        return size
    if job == Job.MULTIPLIERS:
        return write_fields(accept(rows, 0)[:], out)
    view = survey(rows, at.x, at.squared)
    if job == Job.SURVEY:
        return write_fields(view[:], out)
    if job == Job.PIECE:
        return write_fields(piece_at(rows.losses, at.squared, at.t)[:], out)
    select_working_set(rows, at.update, np.inf, 0.0)
    if job == Job.AIM:
        out[0] = n * aim(rows, n, at.step)
        return 1
    move(rows, n, gain, 0.0, out[:size])
    if job == Job.ACCEPT:
        copy(rows.working.proposal[:n], rows.beta)
        return 0
    if job == Job.GRAM:
        update_gram(rows, system, n)
        return 0
    aim(rows, n, at.step)
    if job == Job.ALONG:
        return write_fields(along(rows, n, gain, at.t), out)
    return size + write_fields(move(rows, n, gain, at.t, out[:size])[:], out[size:])


def on_block(X: np.ndarray, share: Share, job: Job, at: Position) -> np.ndarray | Share:
    # Arrays that have crossed the network may be read-only, which would compile again.
    problem, n, size = Problems(*map(np.array, share.problem)), len(share.beta), len(at.x)
    at = at._replace(centre=np.array(at.centre), x=np.array(at.x), step=np.array(at.step))
    with Workers(1) as workers:
        matrix, is_gram = as_matrix(X), job == Job.GRAM
        space = workspace(matrix, n, 0.0, at.unit, workers.stop)
        system = new_system(size, n, is_gram, size * is_gram, workers.stop)
        space.residuals[:], space.beta[:] = problem.targets, share.beta
        rows = Rows(
            space.design._replace(centre=at.centre, unit=at.unit),
            problem.rows,
            problem.targets,
            Losses(space.residuals, problem.low, problem.high, at.epsilon),
            space.beta,
            space.change,
            space.working,
            space.picked,
            space.results,
        )
        out = np.zeros(size + max(len(kind._fields) for kind in (Multipliers, Survey, Piece, Move)))
        length = _run(job, rows, system, at, out)
    if job == Job.ACCEPT:
        return share._replace(beta=rows.beta.copy())
    return system.gram.matrix if is_gram else out[:length]


@entry
def solve_system(
    board: np.ndarray, system: System, gain: float, coupling: np.ndarray, step: np.ndarray
) -> None:
    solve_directly(board, system, gain, coupling, step)
