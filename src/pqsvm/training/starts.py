"""Warm starts: carry one fit's multipliers over to problems with other rows, weights or labels."""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.solvers.batch import INTERCEPT, Problems, Solutions


class Start(NamedTuple):
    """The non-zero α y of some machines, and the planes of linear ones."""

    machines: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    coef: np.ndarray
    intercept: np.ndarray

    @classmethod
    def of(cls, problems: Problems, solutions: Solutions) -> Self:
        entries = np.flatnonzero(solutions.dual[0])
        machines = np.searchsorted(problems.starts, entries, side="right") - 1
        return cls(
            machines,
            problems.rows[entries],
            solutions.dual[0, entries],
            solutions.coef[0],
            solutions.report[0, :, INTERCEPT],
        )

    def seed(self, problems: Problems, solutions: Solutions) -> None:
        """Write a balanced start. Problem k takes after machine k modulo their number."""
        n_machines = len(self.intercept)
        if len(self.rows) == 0:
            return
        owners, stride = problems.owners, 1 + max(self.rows.max(), problems.rows.max())
        keys = self.machines * stride + self.rows
        order = np.argsort(keys)
        wanted = owners % n_machines * stride + problems.rows
        found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
        usable = (keys[found] == wanted) & (self.values[found] * problems.signed_weights > 0)
        solutions.dual[0] = balanced(problems, np.where(usable, self.values[found], 0.0))
        if self.coef.shape[1] == solutions.coef.shape[2]:
            own = np.arange(problems.size) % n_machines
            solutions.coef[0], solutions.report[0, :, INTERCEPT] = (
                self.coef[own],
                self.intercept[own],
            )


def balanced(problems: Problems, dual: np.ndarray) -> np.ndarray:
    """Make each problem's Σ α y zero by emptying rows of its heavier class, first to last."""
    owners, firsts = problems.owners, problems.starts[:-1]
    excess = np.add.reduceat(dual, firsts)[owners]
    sizes = np.where(dual * excess > 0, np.abs(dual), 0.0)
    ahead = sizes.cumsum() - sizes
    ahead -= ahead[firsts][owners]
    dual = dual - np.sign(excess) * np.clip(np.abs(excess) - ahead, 0.0, sizes)
    # The running sum crosses problems of other sizes, so scale away what its rounding left.
    positive = np.add.reduceat(np.maximum(dual, 0.0), firsts)
    negative = np.add.reduceat(np.maximum(-dual, 0.0), firsts)
    heavier = np.maximum(np.maximum(positive, negative), 1e-300)
    factors = np.where(dual > 0, (negative / heavier)[owners], (positive / heavier)[owners])
    return dual * np.where(factors > 1 - 1e-14, 1.0, factors)
