"""A classifier together with everything needed to apply it to a table."""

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

    The estimator's classes are places in `labels`. `about` records how the model was made.
    """

    schema: Schema
    preprocessor: Preprocessor
    estimator: Any
    labels: list[str]
    target: str
    about: dict[str, Any] = field(default_factory=dict)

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
        """Return the label of each row."""
        return np.array(self.labels, dtype=object)[self.estimator.predict(self.transform(frame))]

    def decision_function(self, frame: Any) -> np.ndarray:
        """Return a score for each class; with two classes, the score of `classes_[1]`."""
        return self.estimator.decision_function(self.transform(frame))

    def predict_proba(self, frame: Any) -> np.ndarray:
        """Return each class's probability, for a model that was fitted with them."""
        return self.estimator.predict_proba(self.transform(frame))
