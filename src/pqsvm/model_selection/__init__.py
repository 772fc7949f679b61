"""Grids and cross-validation with scikit-learn's signatures, sharing work between the fits.

For a pqsvm estimator, or a `Pipeline` that ends in one, the results are those of refitting each
fold from nothing, within `tol`. Anything else goes to scikit-learn.
"""

from pqsvm.model_selection.grid import GridSearchCV
from pqsvm.model_selection.validation import cross_val_predict, cross_val_score, cross_validate

__all__ = ["GridSearchCV", "cross_val_predict", "cross_val_score", "cross_validate"]
