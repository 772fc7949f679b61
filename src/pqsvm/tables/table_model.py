"""A fitted estimator together with everything needed to apply it to a table."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from pqsvm.tables.preprocessing import Preprocessor
from pqsvm.tables.schema import Schema
from pqsvm.tables.table import Table, table_from_frame


@dataclass
class TableModel:
    """What `pqsvm fit` saves. Its methods take a DataFrame, and match its columns by name.

    A classifier's classes are places in `labels`. Of two, the second is predicted where the
    estimator's score exceeds `threshold`. A regression has no labels, and predicts
    `target_offset` + `target_scale` × the estimator's value.

    `ranges` has shape (2, number columns): a value below the first row or above the second is far
    from the training data. `about` records how the model was made.
    """

    schema: Schema
    preprocessor: Preprocessor
    estimator: Any
    labels: list[str]
    target: str
    about: dict[str, Any] = field(default_factory=dict)
    threshold: float = 0.0
    target_offset: float = 0.0
    target_scale: float = 1.0
    ranges: np.ndarray | None = None

    @property
    def is_regression(self) -> bool:
        return not self.labels

    @property
    def classes_(self) -> np.ndarray:
        """The labels as they were typed, in the order of the columns of scores."""
        return np.array(self.labels, dtype=object)[self.estimator.classes_]

    @property
    def feature_names(self) -> list[str]:
        """The name of each feature that the estimator sees."""
        if self.schema.sparse_width:
            return [str(index) for index in range(self.schema.sparse_width)]
        names = [column.name for column in self.schema.numbers]
        for column, levels in zip(self.schema.texts, self.preprocessor.levels_, strict=True):
            values = [*column.categories, "(missing)"]
            names += [f"{column.name} = {values[code]}" for code in levels]
        return names

    def transform(self, frame: Any) -> Any:
        """Return the features of a DataFrame, or of a sparse matrix for a LIBSVM model."""
        if sparse.issparse(frame):
            table = Table("The matrix", {}, np.arange(frame.shape[0]), sparse=frame.tocsr())
        elif hasattr(frame, "columns"):
            table = table_from_frame(frame)
        else:
            raise ValueError("This model finds its columns by name: give it a pandas DataFrame.")
        return self.preprocessor.transform(self.schema.encode(table)[0])

    def predict(self, frame: Any) -> np.ndarray:
        """Return the label of each row, or a regression's value in the target's own units."""
        predicted = self.predict_features(self.transform(frame))
        return predicted if self.is_regression else np.array(self.labels, dtype=object)[predicted]

    def decision_function(self, frame: Any) -> np.ndarray:
        """Return a score for each class; with two, one score that is above 0 for the second."""
        return self.score_features(self.transform(frame))

    def predict_proba(self, frame: Any) -> np.ndarray:
        """Return each class's probability, for a model that was fitted with them."""
        return self.estimator.predict_proba(self.transform(frame))

    def predict_features(self, features: Any) -> np.ndarray:
        """As `predict`, for transformed rows, and with each class as its place in `labels`."""
        if self.is_regression:
            return self.target_offset + self.target_scale * self.estimator.predict(features)
        if self.threshold:
            return self.estimator.classes_[(self.score_features(features) > 0).astype(np.intp)]
        return self.estimator.predict(features)

    def score_features(self, features: Any) -> np.ndarray:
        """As `decision_function`, for transformed rows."""
        return self.estimator.decision_function(features) - self.threshold
