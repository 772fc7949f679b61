"""Gather the machines' non-zero coefficients into one table over their support vectors."""

from typing import Any

import numpy as np

from pqsvm.kernels.basis import plain_weights
from pqsvm.kernels.tiles import Weights
from pqsvm.multiclass.codes import entries_of
from pqsvm.solvers.batch import Problems


def support_weights(
    problems: Problems, dual: np.ndarray, n_rows: int, labels: np.ndarray | None, code: Any = None
) -> tuple[np.ndarray, Weights]:
    """The rows with a non-zero coefficient, by class, and those coefficients for each C in turn.

    With a one-against-one `code` they take LIBSVM's layout; otherwise there is a row a machine.
    """
    n_costs, n_machines = len(dual), problems.size
    entries = np.flatnonzero(dual[0] if n_costs == 1 else dual.any(axis=0))
    rows = problems.rows[entries]
    if n_machines == 1:
        order = slice(None) if labels is None else np.argsort(labels[rows], kind="stable")
        return rows[order], plain_weights(dual.take(entries[order], axis=1))
    place = np.zeros(n_rows, np.int64)
    place[rows] = 1
    support = np.flatnonzero(place)
    if labels is not None:
        support = support[np.argsort(labels[support], kind="stable")]
    place[support] = np.arange(len(support))
    machines = np.searchsorted(problems.starts, entries, side="right") - 1
    if code is None or labels is None:
        values = np.zeros((n_costs, n_machines, len(support)))
        values[:, machines, place[rows]] = dual.take(entries, axis=1)
        return support, plain_weights(values.reshape(n_costs * n_machines, len(support)))
    starts, outputs = pairwise_layout(code, labels[support])
    present = np.flatnonzero(code.any(axis=1))
    # Both orders are by class, so a machine's slot is its other class's rank among the others.
    rank = np.searchsorted(present, labels[rows])
    earlier, later = np.triu_indices(len(present), 1)
    slots = np.where(rank == earlier[machines], later[machines] - 1, earlier[machines])
    values = np.zeros((n_costs, outputs.shape[1], len(support)))
    values[:, slots, place[rows]] = dual.take(entries, axis=1)
    if n_costs > 1:
        outputs = np.hstack([outputs + c * n_machines for c in range(n_costs)])
    flat = values.reshape(outputs.shape[1], len(support))
    return support, Weights(flat, starts, outputs, n_costs * n_machines)


def pairwise_layout(code: np.ndarray, sorted_labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Where each class's support vectors start, and the machines that each class is in."""
    classes, machines = entries_of(code)
    n_present = int(code.any(axis=1).sum())
    starts = np.searchsorted(sorted_labels, np.append(classes[:: n_present - 1], len(code)))
    return starts, np.ascontiguousarray(machines).reshape(n_present, n_present - 1)
