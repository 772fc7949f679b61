"""What every solver takes and returns: a batch of problems on the rows of one matrix.

Each problem is, with g_i = w·x_i + b and (z)₊ = max(z, 0),

    minimise  R(w) + C Σ [high_i (t_i − g_i − ε)₊ − low_i (g_i − t_i − ε)₊] + C total b + C mass ε

over w and b, and over ε too where `mass` is above zero. With `Settings.squared` each (·)₊ is
squared. For R = ½‖w‖² and the plain loss, the dual is

    maximise  Σ t_i β_i − ε Σ |β_i| − ½ βᵀKβ    over  C low_i ≤ β_i ≤ C high_i,  Σ β_i = C total

and a free ε is the multiplier of Σ |β_i| = C mass. With s for the weights and S for their sum:

    model           t     low, high    ε                  total   mass
    C classifier    ±1    0 to ±s      0                  0       0
    regression      y     −s, s        given              0       0
    one class       0     0, s         0                  ν S     0
    ν classifier    0     0 to ±s      free: −ρ ≤ 0       0       ν S
    ν regression    y     −s, s        free, at least 0   0       ν S

Solvers may take the targets to be of order one, and centred where b is free: `training` sees to it.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

# NOT_SEPARABLE: no margin exists, for C = inf, or for a ν classifier whose optimum has ρ = 0.
SOLVED, STALLED, ITERATION_LIMIT, NOT_SEPARABLE, INDEFINITE = range(5)

# The columns of a report. GAP is relative, NORM is ‖w‖_r, and EPSILON is the ε of the solution.
INTERCEPT, OBJECTIVE, GAP, ITERATIONS, STATUS, NORM, EPSILON = range(7)
REPORT_SIZE = 7


class Problems(NamedTuple):
    """Problem k owns the entries `starts[k]:starts[k + 1]`. It has each row of X at most once."""

    starts: np.ndarray
    # One for each entry.
    rows: np.ndarray
    targets: np.ndarray
    low: np.ndarray  # at most zero
    high: np.ndarray  # at least zero, and above `low`
    # One for each problem.
    epsilon: np.ndarray
    total: np.ndarray
    mass: np.ndarray

    @classmethod
    def of_sides(cls, starts: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> Self:
        """Problems in which each row wants a score of +1 or more, or of −1 or less, by its sign."""
        high, none = np.maximum(weights, 0.0), np.zeros((3, len(starts) - 1))
        return cls(starts, rows, np.sign(weights), weights - high, high, none[0], none[1], none[2])

    @property
    def size(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> np.ndarray:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> np.ndarray:
        """The problem that each entry belongs to."""
        return np.repeat(np.arange(self.size), self.lengths)

    @property
    def weights(self) -> np.ndarray:
        """Each entry's s."""
        return np.maximum(self.high, -self.low)

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        starts = np.concatenate([[0], *(batch.lengths for batch in batches)]).cumsum()
        return cls(starts, *map(np.concatenate, zip(*(b[1:] for b in batches), strict=True)))

    def span(self, k: int) -> slice:
        return slice(self.starts[k], self.starts[k + 1])

    def run(self, first: int, end: int) -> Self:
        """Problems `first` to `end`, as views."""
        starts = self.starts[first : end + 1] - self.starts[first]
        return self.select(starts, slice(self.starts[first], self.starts[end]), slice(first, end))

    def select(
        self, starts: np.ndarray, entries: np.ndarray | slice, sources: np.ndarray | slice
    ) -> Self:
        """A batch of these entries, whose problem k has the ε and sums of problem `sources[k]`."""
        return type(self)(
            starts,
            self.rows[entries],
            self.targets[entries],
            self.low[entries],
            self.high[entries],
            self.epsilon[sources],
            self.total[sources],
            self.mass[sources],
        )


class Settings(NamedTuple):
    """What the problems of a batch have in common."""

    tol: float
    max_iter: int  # negative: no limit but the solver's own
    squared: bool = False
    fit_intercept: bool = True
    room: float = np.inf  # numbers that the linear solver may hold in its matrices


class Solutions(NamedTuple):
    """The first axis runs along the values of C. Solvers improve these arrays in place."""

    dual: np.ndarray  # (C, entry): β
    coef: np.ndarray  # (C, problem, column); no columns for kernel machines
    report: np.ndarray  # (C, problem, REPORT_SIZE)

    def run(self, problems: Problems, first: int, end: int) -> Self:
        """The solutions of problems `first` to `end`, as views."""
        entries = slice(problems.starts[first], problems.starts[end])
        return type(self)(self.dual[:, entries], self.coef[:, first:end], self.report[:, first:end])

    def copy(self) -> Self:
        return type(self)(*(part.copy() for part in self))

    def clear(self) -> None:
        for part in self:
            part[...] = 0.0

    def assign(self, other: Self) -> None:
        for mine, theirs in zip(self, other, strict=True):
            mine[...] = theirs

    @classmethod
    def zeros(cls, problems: Problems, n_costs: int, n_columns: int) -> Self:
        return cls(
            np.zeros((n_costs, len(problems.rows))),
            np.zeros((n_costs, problems.size, n_columns)),
            np.zeros((n_costs, problems.size, REPORT_SIZE)),
        )
