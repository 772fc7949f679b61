"""Classification: class weights, the code matrix, and a two-sided problem for each column."""

from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pqsvm.errors import InputError, NotSeparableError
from pqsvm.model import codes
from pqsvm.model.heads import Classifier, Head
from pqsvm.model.scheme import Scheme
from pqsvm.solvers.batch import EPSILON, INTERCEPT, NORM, NOT_SEPARABLE, STATUS, Problems, Solutions
from pqsvm.training.tasks import ALL_MACHINES, Layout, Targets, Task

MOST_ENTRIES = 2**30  # rows summed over all machines
Label = Any


@dataclass(eq=False)
class Classifying(Task):
    """The parameters are `SVC`'s. One instance serves one set of classes, in any of its folds."""

    p: float = 2.0
    q: float | None = None
    class_norms: Mapping[Label, float] | None = None
    multiclass: str | ArrayLike = "auto"
    class_order: Sequence[Label] | None = None
    decoding: str | None = None
    break_ties: bool = True
    by_machine: bool = False
    class_weight: Mapping[Label, float] | str | None = None
    cost_matrix: ArrayLike | None = None
    nu: float | None = None
    seed: int = 0
    machine_weight: np.ndarray | None = None  # a factor on C for each machine
    _heads: dict[bytes, Classifier] = field(default_factory=dict)  # by the classes with weight

    def weigh(self, targets: Targets) -> Targets:
        """A row whose class has no weight counts as deleted, for `gamma="scale"` too."""
        class_weight, sample_weight = self._class_weights(targets), targets.sample_weight
        if not class_weight.all():
            sample_weight = sample_weight * (class_weight > 0)[targets.values]
        return Targets(targets.values, sample_weight, targets.classes, class_weight, targets.groups)

    def _class_weights(self, targets: Targets) -> np.ndarray:
        if self.class_weight is None:
            return np.ones(len(targets.classes))
        if isinstance(self.class_weight, str):
            totals = _class_totals(targets)
            seen = totals > 0
            return np.where(seen, totals.sum() / (seen.sum() * np.where(seen, totals, 1.0)), 0.0)
        labels = targets.classes.tolist()
        keys = [_key_for(label, self.class_weight) for label in labels]
        unknown = [key for key in self.class_weight if key not in keys]
        if unknown and not all(key in self.class_weight for key in keys):
            raise InputError(f"class_weight names {unknown}, but the classes are {labels}.")
        return np.array([self.class_weight.get(key, 1.0) for key in keys], np.float64)

    def head(self, targets: Targets) -> Classifier:
        present = _class_totals(targets) > 0
        if (head := self._heads.get(present.tobytes())) is None:
            scheme = self._scheme(targets.classes, present)
            head = Classifier(targets.classes, scheme, by_machine=self.by_machine)
            self._heads[present.tobytes()] = head
        _check_size(head.scheme.code, targets.values)
        return head

    def _scheme(self, classes: np.ndarray, present: np.ndarray) -> Scheme:
        """The machines for the classes that have weight. The others count as deleted."""
        n_present = int(present.sum())
        if n_present < 2:
            detail = "" if len(classes) == 1 else " with a weight above zero"
            raise InputError(
                f"Training needs at least two classes, but y has {n_present} class{detail}."
            )
        if isinstance(self.multiclass, str):
            name, code = self._named_code(self.multiclass, classes, present)
        else:
            name, code = "custom", codes.checked_code(self.multiclass, len(classes))[present]
            if n_present == 2:
                code = codes.design("ovo", 2, 0)
            elif n_present < len(classes):
                code = codes.checked_code(code[:, codes.useful_columns(code)], n_present)
        if n_present < len(classes):
            code, own = np.zeros((len(classes), code.shape[1]), np.int8), code
            code[present] = own
        default = "vote" if name == "ovo" else "largest" if name == "ovr" else "loss"
        decoding = "vote" if n_present == 2 else self.decoding or default
        return Scheme(code, self._exponents(classes, code), name, decoding, self.break_ties)

    def _named_code(
        self, name: str, classes: np.ndarray, present: np.ndarray
    ) -> tuple[str, np.ndarray]:
        n_present, unequal = int(present.sum()), self.q is not None and self.q != self.p
        if name == "auto":
            name = "ovr" if unequal else "ovo"
        if unequal and n_present > 2 and name not in codes.SIDED_DESIGNS:
            raise InputError(
                f"With multiclass={name!r} no side is the positive one, so p and q cannot "
                "differ. Give each class its norm with class_norms, or use 'ovr'."
            )
        code = codes.design(name, n_present, self.seed if name.endswith("random") else 0)
        if name == "ordinal" and self.class_order is not None:
            ranks = self._ranks(classes)[present]
            code = code[ranks.argsort().argsort()] if n_present > 2 else code
        return name, code

    def _ranks(self, classes: np.ndarray) -> np.ndarray:
        order, labels = list(np.asarray(self.class_order, object)), classes.tolist()
        if len(set(order)) < len(order) or not set(labels) <= set(order):
            raise InputError(f"class_order must name each of {labels} once; got {order}.")
        return np.array([order.index(label) for label in labels])

    def _exponents(self, classes: np.ndarray, code: np.ndarray) -> np.ndarray:
        if not self.class_norms:
            exponents = np.empty((code.shape[1], 2))
            exponents[:] = self.p if self.q is None else self.q, self.p
            return exponents
        labels = classes.tolist()
        keys = [_key_for(label, self.class_norms) for label in labels]
        if unknown := [key for key in self.class_norms if key not in keys]:
            raise InputError(f"class_norms names {unknown}, but the classes are {labels}.")
        own = np.array([self.class_norms.get(key, self.p) for key in keys], np.float64)
        return codes.side_exponents(code, own)

    def problems(
        self, head: Head, targets: Targets, rows: np.ndarray, machines: slice = ALL_MACHINES
    ) -> Problems:
        scheme, labels, weights = _scheme_of(head), targets.values, targets.weights
        if not weights.all():
            kept = weights > 0
            labels, weights, rows = labels[kept], weights[kept], rows[kept]
        code = scheme.code[:, machines]
        if scheme.code.shape[1] == 1 and self.cost_matrix is None:
            starts, signed = np.array([0, len(rows)]), code[:, 0].take(labels) * weights
        elif not scheme.is_pairwise and self.cost_matrix is None and code[scheme.present].all():
            starts = np.arange(code.shape[1] + 1) * len(rows)
            signed = (code.T.take(labels, axis=1) * weights).ravel()
            rows = np.tile(rows, code.shape[1])
        else:
            starts, picks, factors = self._class_by_class(head, code, labels)
            rows, signed = rows[picks], factors * weights[picks]
        if self.machine_weight is not None:
            signed *= np.repeat(self.machine_weight[machines], np.diff(starts))
        problems = Problems.of_sides(starts, rows, signed)
        return problems if self.nu is None else _with_free_margin(problems, self.nu)

    def _class_by_class(
        self, head: Head, code: np.ndarray, labels: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The machines' starts, and each entry's place among the labels and its signed cost."""
        classes, machines = codes.entries_of(code)
        by_machine = np.argsort(machines, kind="stable")
        classes, machines = classes[by_machine], machines[by_machine]
        factors = code[classes, machines].astype(np.float64)
        if self.cost_matrix is not None:
            factors *= _mean_costs(_checked_costs(self.cost_matrix, len(code)), code)
            classes, machines, factors = (
                part[factors != 0] for part in (classes, machines, factors)
            )
            _check_sides(head, code, machines, factors)
        order = np.argsort(labels, kind="stable")
        counts = np.bincount(labels, minlength=len(code))
        lengths = counts[classes]
        ends = lengths.cumsum()
        picks = order[np.arange(ends[-1]) + np.repeat(counts.cumsum()[classes] - ends, lengths)]
        starts = np.append(0, ends)[np.searchsorted(machines, np.arange(code.shape[1] + 1))]
        return starts, picks, np.repeat(factors, lengths)

    def fit_key(self, head: Head) -> Hashable:
        scheme = _scheme_of(head)
        # A pairwise code is large, and follows from the classes that are present.
        code = scheme.present if scheme.is_pairwise else scheme.code
        return scheme.is_pairwise, code.tobytes(), head.smaller.tobytes(), self.nu

    def layout(self, head: Head, values: np.ndarray) -> Layout:
        scheme = _scheme_of(head)
        return Layout(values, scheme.code if scheme.is_pairwise else None)

    def finish(self, head: Head, problems: Problems, solutions: Solutions, machines: slice) -> None:
        report = solutions.report
        if (failed := report[..., STATUS] == NOT_SEPARABLE).any():
            sides = _sides(head, _scheme_of(head).code[:, machines][:, failed.any(axis=0).argmax()])
            if self.nu is None:
                raise NotSeparableError(
                    f"The classes {sides} are not separable, so there is no hard margin (C=inf). "
                    "Use a finite C."
                )
            raise InputError(
                f"With nu={self.nu:g} the best margin between the classes {sides} is zero, so "
                "there is no classifier. Raise nu."
            )
        if self.nu is not None:
            rho = -report[..., EPSILON]
            solutions.dual[...] /= rho[:, problems.owners]
            solutions.coef[...] /= rho[..., None]
            report[..., INTERCEPT] /= rho
            report[..., NORM] /= rho

    @property
    def is_separable_by_row(self) -> bool:
        return self.nu is None and not isinstance(self.class_weight, str)


def _scheme_of(head: Head) -> Scheme:
    assert isinstance(head, Classifier)
    return head.scheme


def _sides(head: Head, column: np.ndarray) -> str:
    assert isinstance(head, Classifier)
    return " and ".join(str(head.classes[column == sign].tolist()) for sign in (1, -1))


def _class_totals(targets: Targets) -> np.ndarray:
    return np.bincount(targets.values, targets.sample_weight, len(targets.classes))


def _key_for(label: Label, by_class: Mapping[Label, float]) -> Label:
    """As in scikit-learn, the key 1 also names the label "1"."""
    if isinstance(label, str) and label not in by_class:
        with suppress(ValueError):
            return int(label)
    return label


def _check_size(code: np.ndarray, labels: np.ndarray) -> None:
    """Refuse a job whose machines together would hold too many rows."""
    n_machines = code.shape[1]
    if n_machines > 1 and n_machines * len(labels) > MOST_ENTRIES:
        entries = int(np.count_nonzero(code, axis=1) @ np.bincount(labels, minlength=len(code)))
        if entries > MOST_ENTRIES:
            raise InputError(
                f"{n_machines:,} machines would hold {entries:,} rows between them, and the limit "
                f"is {MOST_ENTRIES:,}. Use multiclass='dense_random', or fewer rows."
            )


def _checked_costs(cost_matrix: ArrayLike, n_classes: int) -> np.ndarray:
    try:
        costs = np.asarray(cost_matrix, np.float64)
    except (TypeError, ValueError):
        raise InputError("cost_matrix must be a square matrix of numbers.") from None
    if costs.shape != (n_classes, n_classes):
        raise InputError(f"cost_matrix has shape {costs.shape}, but y has {n_classes} classes.")
    if not (np.isfinite(costs).all() and (costs >= 0).all()) or costs.diagonal().any():
        raise InputError("cost_matrix needs finite costs from 0 up, and zeros on its diagonal.")
    return costs


def _mean_costs(costs: np.ndarray, code: np.ndarray) -> np.ndarray:
    """For each non-zero entry of the code, column by column: its class's mean cost of a mistake."""
    means = []
    for column in code.T:
        classes = np.flatnonzero(column)
        opposed = column[classes, None] != column[classes]
        means.append((costs[np.ix_(classes, classes)] * opposed).sum(axis=1) / opposed.sum(axis=1))
    return np.concatenate(means)


def _check_sides(head: Head, code: np.ndarray, machines: np.ndarray, factors: np.ndarray) -> None:
    for side in (factors > 0, factors < 0):
        for column in code.T[np.bincount(machines[side], minlength=code.shape[1]) == 0][:1]:
            raise InputError(
                f"By cost_matrix, one way of confusing the classes {_sides(head, column)} costs "
                "nothing, so their machine has nothing to learn. Give it a small cost."
            )


def _with_free_margin(problems: Problems, nu: float) -> Problems:
    """The ν classifier: the margin ρ is chosen by the fit, so that Σ α = ν S."""
    owners = problems.owners
    positive, negative = (
        np.bincount(owners, side, problems.size) for side in (problems.high, -problems.low)
    )
    largest = (2.0 * np.minimum(positive, negative) / (positive + negative)).min()
    if nu > largest * (1.0 + 1e-12) and largest > 0:
        raise InputError(
            f"The specified nu is infeasible: with these classes' sizes and weights it can be at "
            f"most {largest:.6g}, and it is {nu:g}."
        )
    return problems._replace(targets=np.zeros(len(owners)), mass=nu * (positive + negative))
