"""Gather the machines' non-zero coefficients into one table over their support vectors."""

import numpy as np

from pqsvm.kernels.basis import Weights, plain_weights
from pqsvm.model.codes import entries_of
from pqsvm.solvers.batch import Problems
from pqsvm.training.tasks import Layout


def support_weights(
    problems: Problems, dual: np.ndarray, layout: Layout
) -> tuple[np.ndarray, Weights]:
    """The rows with a non-zero coefficient, by class, and those coefficients for each C in turn.

    With a one-against-one code they take LIBSVM's layout; otherwise there is a row a machine.
    """
    (labels, code), n_costs, n_machines = layout, len(dual), problems.size
    entries = np.flatnonzero(dual[0] if n_costs == 1 else dual.any(axis=0))
    rows = problems.rows[entries]
    if n_machines == 1:
        order = slice(None) if labels is None else np.argsort(labels[rows], kind="stable")
        return rows[order], plain_weights(dual.take(entries[order], axis=1))
    place = np.zeros(rows.max(initial=0) + 1, np.int64)
    place[rows] = 1
    support = np.flatnonzero(place)
    if labels is not None:
        support = support[np.argsort(labels[support], kind="stable")]
    place[support] = np.arange(len(support))
    machines = problems.owners[entries]
    if code is None or labels is None:
        values = np.zeros((n_costs, n_machines, len(support)))
        values[:, machines, place[rows]] = dual.take(entries, axis=1)
        return support, plain_weights(values.reshape(n_costs * n_machines, len(support)))
    # Each class has a slot for each of its machines, in their order.
    classes, own_machines = entries_of(code)
    n_slots = int(classes.searchsorted(classes[0], side="right"))
    outputs = own_machines.reshape(-1, n_slots)
    starts = np.searchsorted(labels[support], np.append(classes[::n_slots], len(code)))
    slot_of = np.empty(2 * n_machines, np.int64)
    slot_of[2 * own_machines + (code[classes, own_machines] > 0)] = (
        np.arange(len(classes)) % n_slots
    )
    slots = slot_of[2 * machines + (problems.high[entries] > 0)]
    values = np.zeros((n_costs, n_slots * len(support)))
    values[:, slots * len(support) + place[rows]] = dual.take(entries, axis=1)
    if n_costs > 1:
        outputs = np.hstack([outputs + c * n_machines for c in range(n_costs)])
    flat = values.reshape(n_costs * n_slots, len(support))
    return support, Weights(flat, starts, outputs, n_costs * n_machines)
