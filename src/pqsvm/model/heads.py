"""A head turns the machines' scores, shaped (row, machine), into labels or numbers."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from pqsvm.model.probability import Calibration, probabilities
from pqsvm.model.scheme import Scheme
from pqsvm.runtime.lazy import cached_property


class Head(ABC):
    """An *outcome* is a prediction as a plain number: for a classifier, its class's index."""

    @property
    @abstractmethod
    def exponents(self) -> np.ndarray:
        """(machine, side): the norms of the inputs, negative side first."""

    @abstractmethod
    def outcomes(self, scores: np.ndarray) -> np.ndarray: ...

    def predictions(self, outcomes: np.ndarray) -> np.ndarray:
        return outcomes

    def decisions(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]

    @cached_property
    def smaller(self) -> np.ndarray:
        """Each machine's lesser exponent: all that its training depends on."""
        return self.exponents.min(axis=1)

    @cached_property
    def is_shifted(self) -> bool:
        return bool((self.exponents[:, 0] != self.exponents[:, 1]).any())

    @property
    def n_machines(self) -> int:
        return len(self.exponents)


class LabelHead(Head):
    """A head whose outcomes are discrete, so that rough scores settle most of them."""

    @abstractmethod
    def outcomes_within(
        self, scores: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The outcomes, and which of them stand for any scores within their row's error."""


@dataclass(frozen=True)
class Classifier(LabelHead):
    classes: np.ndarray
    scheme: Scheme
    calibration: Calibration | None = None
    by_machine: bool = False  # whether `decisions` has a column for each machine, not each class

    @property
    def exponents(self) -> np.ndarray:
        return self.scheme.exponents

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return self.scheme.predict(scores)

    def outcomes_within(
        self, scores: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.scheme.predict_within(scores, errors)

    def predictions(self, outcomes: np.ndarray) -> np.ndarray:
        return self.classes.take(outcomes)

    def decisions(self, scores: np.ndarray) -> np.ndarray:
        if len(self.classes) == 2:
            return scores[:, 0]
        return scores if self.by_machine else self.scheme.class_scores(scores)

    def probabilities(self, scores: np.ndarray) -> np.ndarray:
        assert self.calibration is not None
        return probabilities(self.scheme, self.calibration, scores)


@dataclass(frozen=True)
class Regressor(Head):
    p: float = 2.0

    @property
    def exponents(self) -> np.ndarray:
        return np.array([[self.p, self.p]])

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return scores[:, 0]


@dataclass(frozen=True)
class Detector(LabelHead):
    """One class: +1 for an inlier, whose score is zero or more, and −1 for an outlier."""

    @property
    def exponents(self) -> np.ndarray:
        return np.array([[2.0, 2.0]])

    def outcomes(self, scores: np.ndarray) -> np.ndarray:
        return np.where(scores[:, 0] >= 0, 1, -1)

    def outcomes_within(
        self, scores: np.ndarray, errors: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return self.outcomes(scores), np.abs(scores[:, 0]) > errors
