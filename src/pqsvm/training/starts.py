"""Warm starts: carry one fit's multipliers over to problems with other rows, weights or labels."""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.runtime.compiled import entry
from pqsvm.solvers.batch import INTERCEPT, Solutions
from pqsvm.solvers.signed import Problems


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


@entry
def _balance(starts: np.ndarray, dual: np.ndarray) -> None:
    for k in range(len(starts) - 1):
        own = dual[starts[k] : starts[k + 1]]
        # A second time for what rounding left, in case that is large beside what remains.
        for _ in range(2):
            excess = total = 0.0
            for value in own:
                excess, total = excess + value, total + abs(value)
            for i in range(len(own)):
                if abs(excess) <= 1e-15 * total:
                    break
                taken = min(max(excess, min(own[i], 0.0)), max(own[i], 0.0))
                own[i], excess = own[i] - taken, excess - taken


def balanced(problems: Problems, dual: np.ndarray) -> np.ndarray:
    """Make each problem's Σ α y zero by emptying rows of its heavier class, first to last."""
    dual = dual.copy()
    _balance(problems.starts, dual)
    return dual


@entry
def _copy_without(
    problems: Problems, dual: np.ndarray, jobs: np.ndarray, batch: Problems, out: np.ndarray
) -> None:
    count = 0
    for k in range(len(jobs)):
        machine, gone, offset = jobs[k, 0], jobs[k, 1], jobs[k, 2]
        for at in range(problems.starts[machine], problems.starts[machine + 1]):
            source, target = np.uint64(at), np.uint64(count)
            batch.rows[target], out[target] = problems.rows[source] + offset, dual[source]
            batch.signed_weights[target] = problems.signed_weights[source]
            count += problems.rows[source] != gone
        batch.starts[k + 1] = count


def without_rows(
    problems: Problems,
    dual: np.ndarray,
    machines: np.ndarray,
    gone: np.ndarray,
    offsets: np.ndarray,
) -> tuple[Problems, np.ndarray]:
    """Copy these machines and their α y, each less one row and with its row numbers offset."""
    room = int(problems.lengths[machines].sum())
    starts, out = np.zeros(len(machines) + 1, np.int64), np.empty(room)
    batch = Problems(starts, np.empty(room, np.int64), np.empty(room))
    _copy_without(problems, dual, np.stack([machines, gone, offsets], axis=1), batch, out)
    return batch.run(0, batch.size), out[: starts[-1]]
