"""An estimator's checked settings, and what follows from them for one training set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pqsvm.kernels.basis import Kernel
from pqsvm.kernels.formulas import KINDS, Formula
from pqsvm.kernels.gram import Gram
from pqsvm.model import codes
from pqsvm.model.scheme import Scheme
from pqsvm.runtime.threads import Workers
from pqsvm.solvers.batch import Settings, Solutions
from pqsvm.solvers.signed import Problems
from pqsvm.training.kernel_trainer import KernelTrainer
from pqsvm.training.landmarks import LandmarkTrainer
from pqsvm.training.statistics import entry_variance
from pqsvm.training.trainers import LinearTrainer, Trainer
from pqsvm.training.zero_one import search_zero_one

MOST_ENTRIES = 2**30  # rows summed over all machines


@dataclass(slots=True)
class Recipe:
    C: float
    settings: Settings
    kernel: Any = "linear"
    gamma: Any = "scale"
    degree: int = 3
    coef0: float = 0.0
    p: float = 2.0
    q: float | None = None
    class_norms: Mapping[Any, float] | None = None
    zero_one: bool = False
    multiclass: Any = "auto"
    class_order: Sequence[Any] | None = None
    decoding: str | None = None
    break_ties: bool = True
    probability: bool = False
    class_weight: Any = None
    cache_size: float = 200.0
    n_landmarks: int | None = None
    seed: int = 0
    keeps_support: bool = True

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, str) and self.kernel == "linear"

    @property
    def budget(self) -> float:
        """`cache_size` as a count of float64 values."""
        return self.cache_size * 2**17

    def weigh(
        self, classes: np.ndarray, labels: np.ndarray, sample_weight: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The sample weights (zero where the class's is), the class weights, and who has any."""
        totals = np.bincount(labels, sample_weight, len(classes))
        class_weight = self._class_weights(classes, totals)
        if not class_weight.all():
            sample_weight = sample_weight * (class_weight > 0)[labels]
        return sample_weight, class_weight, totals * class_weight > 0

    def _class_weights(self, classes: np.ndarray, totals: np.ndarray) -> np.ndarray:
        """`totals` is each class's sum of sample weights."""
        if self.class_weight is None:
            return np.ones(len(classes))
        if isinstance(self.class_weight, str):
            seen = totals > 0
            return np.where(seen, totals.sum() / (seen.sum() * np.where(seen, totals, 1.0)), 0.0)
        labels = classes.tolist()
        unknown = [label for label in self.class_weight if label not in labels]
        if unknown and not all(label in self.class_weight for label in labels):
            raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
        return np.array([self.class_weight.get(label, 1.0) for label in labels], np.float64)

    def scheme(self, classes: np.ndarray, present: np.ndarray) -> Scheme:
        """The machines for the classes that have weight. The others count as deleted."""
        n_present = int(present.sum())
        if n_present < 2:
            detail = "" if len(classes) == 1 else " with a weight above zero"
            raise ValueError(
                f"Training needs at least two classes, but y has {n_present} class{detail}."
            )
        unequal = self.q is not None and self.q != self.p
        if isinstance(self.multiclass, str):
            name = self.multiclass
            if name == "auto":
                name = "ovr" if unequal else "ovo"
            if unequal and n_present > 2 and name not in codes.SIDED_DESIGNS:
                raise ValueError(
                    f"With multiclass={name!r} no side is the positive one, so p and q cannot "
                    "differ. Give each class its norm with class_norms, or use 'ovr'."
                )
            code = codes.design(name, n_present, self.seed if name.endswith("random") else 0)
            if name == "ordinal" and self.class_order is not None:
                ranks = self._ranks(classes)[present]
                code = code[ranks.argsort().argsort()] if n_present > 2 else code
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

    def _ranks(self, classes: np.ndarray) -> np.ndarray:
        order, labels = list(np.asarray(self.class_order, object)), classes.tolist()
        if len(set(order)) < len(order) or not set(labels) <= set(order):
            raise ValueError(f"class_order must name each of {labels} once; got {order}.")
        return np.array([order.index(label) for label in labels])

    def _exponents(self, classes: np.ndarray, code: np.ndarray) -> np.ndarray:
        if self.class_norms:
            labels = classes.tolist()
            if unknown := [label for label in self.class_norms if label not in labels]:
                raise ValueError(f"class_norms names {unknown}, but the classes are {labels}.")
            own = np.array([self.class_norms.get(label, self.p) for label in labels], np.float64)
            exponents = codes.side_exponents(code, own)
        else:
            exponents = np.empty((code.shape[1], 2))
            exponents[:] = self.p if self.q is None else self.q, self.p
        if not self.settings.fit_intercept and (exponents[:, 0] != exponents[:, 1]).any():
            raise ValueError(
                "Unequal exponents (p and q, or class_norms) shift the intercept, so they need "
                "fit_intercept=True."
            )
        return exponents

    def resolved_kernel(self, X: Any, weights: np.ndarray) -> Kernel:
        """`weights` has an entry for each row of X, and zero for a row that is not trained on."""
        return self.kernel_for(getattr(X, "shape", (0, 0))[-1], lambda: entry_variance(X, weights))

    def kernel_for(self, n_columns: int, find_variance: Callable[[], float]) -> Kernel:
        if not isinstance(self.kernel, str):
            return self.kernel
        if self.kernel not in KINDS:
            return None
        gamma = self.gamma
        if isinstance(gamma, str):
            variance = find_variance() if gamma == "scale" else 1.0
            gamma = 1.0 / (n_columns * variance) if variance > 1e-300 else 1.0
        return Formula(KINDS[self.kernel], float(gamma), self.coef0, self.degree)

    def trainer(self, kernel: Kernel, X: Any, weights: np.ndarray, workers: Workers) -> Trainer:
        if self.is_linear:
            return LinearTrainer(X, self.settings, workers)
        if self.n_landmarks is None:
            gram = Gram(kernel, X, len(weights), self.budget)
            return KernelTrainer(gram, self.settings, workers)
        rows = np.flatnonzero(weights)
        rows = rows[self.landmark_ranks(len(rows))]
        return LandmarkTrainer(kernel, X, len(weights), rows, self.settings, workers)

    def landmark_ranks(self, n_rows: int) -> np.ndarray:
        """Which of the rows that have weight are landmarks."""
        count = min(self.n_landmarks or n_rows, n_rows)
        return np.sort(np.random.default_rng(self.seed).choice(n_rows, count, replace=False))

    def solve(
        self,
        trainer: Trainer,
        X: Any,
        problems: Problems,
        costs: np.ndarray,
        smaller: np.ndarray,
        solutions: Solutions,
    ) -> None:
        trainer.solve(problems, costs, smaller, solutions)
        if self.zero_one:
            advance, trainer.workers.advance = trainer.workers.advance, lambda steps: None
            search_zero_one(trainer, X, problems, costs, smaller, solutions)
            trainer.workers.advance = advance


def check_size(scheme: Scheme, labels: np.ndarray) -> None:
    """Refuse a job whose machines together would hold too many rows."""
    n_machines = scheme.code.shape[1]
    if n_machines > 1 and n_machines * len(labels) > MOST_ENTRIES:
        counts = np.bincount(labels, minlength=len(scheme.code))
        entries = int(np.count_nonzero(scheme.code, axis=1) @ counts)
        if entries > MOST_ENTRIES:
            raise ValueError(
                f"{n_machines:,} machines would hold {entries:,} rows between them, and the limit "
                f"is {MOST_ENTRIES:,}. Use multiclass='dense_random', or fewer rows."
            )
