"""What every solver takes and returns: a batch of binary problems on the rows of one matrix."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

SOLVED, STALLED, ITERATION_LIMIT, NOT_SEPARABLE, INDEFINITE = range(5)

# The columns of a report.
INTERCEPT, OBJECTIVE, GAP, ITERATIONS, STATUS, NORM = range(6)
REPORT_SIZE = 6


class Problems(NamedTuple):
    """Problem k owns the entries `starts[k]:starts[k + 1]` of the other two arrays."""

    starts: np.ndarray
    rows: np.ndarray
    signed_weights: np.ndarray  # y_i s_i, never zero

    @classmethod
    def single(cls, rows: np.ndarray, signed_weights: np.ndarray) -> Self:
        return cls(np.array([0, len(rows)]), rows, signed_weights)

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

    @classmethod
    def joined(cls, batches: Sequence[Self]) -> Self:
        if len(batches) == 1:
            return batches[0]
        return cls(
            np.concatenate([[0], *(batch.lengths for batch in batches)]).cumsum(),
            np.concatenate([batch.rows for batch in batches]),
            np.concatenate([batch.signed_weights for batch in batches]),
        )

    def run(self, first: int, end: int) -> Self:
        """Problems `first` to `end`, as views."""
        entries = slice(self.starts[first], self.starts[end])
        starts = self.starts[first : end + 1] - self.starts[first]
        return type(self)(starts, self.rows[entries], self.signed_weights[entries])

    def span(self, k: int) -> slice:
        return slice(self.starts[k], self.starts[k + 1])


class Settings(NamedTuple):
    """What the problems of a batch have in common."""

    tol: float
    max_iter: int  # negative: no limit but the solver's own
    squared: bool = False
    fit_intercept: bool = True
    room: float = np.inf  # numbers that the linear solver may hold in its matrices


class Solutions(NamedTuple):
    """The first axis runs along the values of C. Solvers improve these arrays in place."""

    dual: np.ndarray  # (C, entry): α_i y_i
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
