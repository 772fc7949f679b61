"""Problems as signed weights, for the code that has yet to take targets and bounds."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from pqsvm.solvers import batch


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


def general(problems: Problems) -> Any:
    return batch.Problems.of_sides(*problems)


def signed(problems: Any) -> Problems:
    return Problems(problems.starts, problems.rows, problems.low + problems.high)
