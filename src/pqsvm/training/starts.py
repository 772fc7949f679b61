"""Warm starts: carry one fit's multipliers over to problems with other rows, weights or labels."""

from typing import NamedTuple, Self

import numpy as np

from pqsvm.model.fitted import Model
from pqsvm.model.planes import Planes
from pqsvm.runtime.compiled import entry
from pqsvm.solvers.batch import EPSILON, INTERCEPT, Problems, Solutions
from pqsvm.training.trainers import Machines, Trainer


class Start(NamedTuple):
    """The non-zero β of some machines, and the planes of linear ones."""

    machines: np.ndarray
    rows: np.ndarray
    values: np.ndarray
    planes: Planes | None
    intercept: np.ndarray
    epsilon: np.ndarray

    @classmethod
    def of(cls, solved: Machines, c: int) -> Self:
        """From the solutions at one place along their path of C."""
        problems, dual, report = (
            solved.problems,
            solved.solutions.dual[c],
            solved.solutions.report[c],
        )
        entries, planes = np.flatnonzero(dual), None
        machines = np.searchsorted(problems.starts, entries, side="right") - 1
        if solved.trainer.n_coefficients and isinstance(solved.features, Planes):
            planes = Planes(solved.features.coef[c * problems.size : (c + 1) * problems.size])
        scalars = report[:, INTERCEPT], report[:, EPSILON]
        return cls(machines, problems.rows[entries], dual[entries], planes, *scalars)

    @classmethod
    def of_model(cls, model: Model) -> Self:
        machines, rows, values = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
        if model.support is not None:
            table, starts, outputs, _ = model.support.weights
            slots, vectors = np.nonzero(table)
            machines = outputs[np.searchsorted(starts, vectors, side="right") - 1, slots]
            rows, values = model.support.rows[vectors].astype(np.int64), table[slots, vectors]
        planes = model.features if isinstance(model.features, Planes) else None
        intercept = model.intercept + model.training.bias_shift
        return cls(machines, rows, values, planes, intercept, model.training.epsilon)

    def renumbered(self, rows: np.ndarray, n_rows: int) -> Self:
        """The start for an X that holds only these of the n rows."""
        place = np.full(n_rows, -1)
        place[rows] = np.arange(len(rows))
        kept = place[self.rows] >= 0
        return self._replace(
            machines=self.machines[kept], rows=place[self.rows[kept]], values=self.values[kept]
        )

    def seed(
        self, trainer: Trainer, problems: Problems, solutions: Solutions, sources: np.ndarray
    ) -> None:
        """Write a start for the first cost. Problem k takes after machine `sources[k]`."""
        # A ν classifier's machines were divided by their margin, −ε.
        factors = np.where(self.epsilon < 0, -self.epsilon, 1.0)[sources]
        if len(self.rows):
            owners, stride = problems.owners, 1 + max(self.rows.max(), problems.rows.max())
            keys, wanted = (
                self.machines * stride + self.rows,
                sources[owners] * stride + problems.rows,
            )
            order = np.argsort(keys)
            found = order[np.minimum(np.searchsorted(keys[order], wanted), len(keys) - 1)]
            values = np.where(keys[found] == wanted, self.values[found] * factors[owners], 0.0)
            values *= np.where(values > 0, problems.high, problems.low) != 0
            solutions.dual[0] = values if problems.total.any() else balanced(problems, values)
        if self.planes is not None:
            coef = trainer.start_coefficients(Planes(self.planes.coef[sources]))
            if coef is not None:
                solutions.coef[0] = coef * factors[:, None]
                solutions.report[0, :, INTERCEPT] = self.intercept[sources] * factors
        solutions.report[0, :, EPSILON] = self.epsilon[sources]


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
    """Make each problem's Σ β zero by emptying rows of the heavier sign, first to last."""
    dual = dual.copy()
    _balance(problems.starts, dual)
    return dual


@entry
def _entries_without(
    problems: Problems, machines: np.ndarray, gone: np.ndarray, starts: np.ndarray, out: np.ndarray
) -> None:
    count = 0
    for k in range(len(machines)):
        for at in range(problems.starts[machines[k]], problems.starts[machines[k] + 1]):
            out[np.uint64(count)] = at
            count += problems.rows[np.uint64(at)] != gone[k]
        starts[k + 1] = count


def without_rows(
    problems: Problems, machines: np.ndarray, gone: np.ndarray
) -> tuple[Problems, np.ndarray]:
    """A copy of these machines, each less one row; and the entries that it was made from."""
    starts = np.zeros(len(machines) + 1, np.int64)
    entries = np.empty(int(problems.lengths[machines].sum()), np.int64)
    _entries_without(problems, np.array(machines), np.array(gone), starts, entries)
    entries = entries[: starts[-1]]
    return problems.select(starts, entries, machines), entries
