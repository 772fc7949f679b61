"""What the classifiers share: scores, probabilities and the attributes of their code."""

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.metrics import accuracy_score
from sklearn.utils.metaestimators import available_if

from pqsvm.estimators.base import SupportVectorMachine, blockwise
from pqsvm.estimators.glossary import DATA
from pqsvm.estimators.parameters import wants_probabilities
from pqsvm.model import heads
from pqsvm.model.fitted import Model
from pqsvm.runtime.docstrings import documented


def _has_probabilities(estimator: "Classifier") -> bool:
    if not wants_probabilities(estimator):
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class Classifier(ClassifierMixin, SupportVectorMachine):
    # Under metadata routing, groups that are meant for a splitter must not be an error here.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": False}

    @documented(DATA)
    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Train on the rows of X and their labels.

        If the fit fails or is interrupted, the estimator stays as it was.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, y, sample_weight, groups)

    @property
    def _head(self) -> heads.Classifier:
        head = self.model_.head
        assert isinstance(head, heads.Classifier)
        return head

    @property
    def classes_(self) -> np.ndarray:
        return self._head.classes

    @blockwise
    @documented(DATA)
    def decision_function(self, X: Any) -> np.ndarray:
        """Return the scores from which the labels follow.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score that is positive for `classes_[1]`. With more, a score for
            each class, or for each machine if `decision_function_shape="ovo"`.
        """
        return self._apply(self._head.decisions, X)

    @available_if(_has_probabilities)
    @blockwise
    @documented(DATA)
    def predict_proba(self, X: Any) -> np.ndarray:
        """Return each class's calibrated probability. This needs `probability=True`.

        Class weights, costs or a small C move the boundary away from 50%, so the likeliest class
        may differ from the one that `predict` gives.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        if self._head.calibration is None:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._apply(self._head.probabilities, X)

    @available_if(_has_probabilities)
    @documented(DATA)
    def predict_log_proba(self, X: Any) -> np.ndarray:
        """Return the natural logarithm of `predict_proba`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The logarithms, in the order of `classes_`.
        """
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @documented(DATA)
    def score(self, X: Any, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """Return the accuracy of the predictions for X.

        Returns
        -------
        float
            The share of rows, by weight, whose class is predicted correctly.
        """
        return self._score(accuracy_score, X, y, sample_weight)


class CodedClassifier(Classifier):
    """A classifier with a choice of code and of decoding."""

    break_ties: bool
    decision_function_shape: str

    def _as_set_now(self, model: Model) -> Model:
        head, by_machine = model.head, self.decision_function_shape == "ovo"
        assert isinstance(head, heads.Classifier)
        if (head.scheme.break_ties, head.by_machine) == (self.break_ties, by_machine):
            return model
        scheme = replace(head.scheme, break_ties=self.break_ties)
        return replace(model, head=replace(head, scheme=scheme, by_machine=by_machine))

    @property
    def class_weight_(self) -> np.ndarray:
        return self.model_.training.class_weight

    @property
    def code_matrix_(self) -> np.ndarray:
        return self._head.scheme.code.astype(np.int64)

    @property
    def exponents_(self) -> np.ndarray:
        return self._head.exponents

    @property
    def bias_shift_(self) -> np.ndarray:
        return self.model_.training.bias_shift

    @property
    def margins_(self) -> np.ndarray:
        return self.model_.training.margins

    @property
    def n_iter_(self) -> np.ndarray:
        return self.model_.training.n_iter
