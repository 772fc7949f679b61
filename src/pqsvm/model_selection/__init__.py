"""All of `sklearn.model_selection`, with searches and cross-validation that share work.

For a pqsvm estimator, or a `Pipeline` that ends in one, the results are those of refitting each
fold from nothing, within `tol`. Any other job, and every other name, is scikit-learn's own.
"""

from typing import Any

from sklearn import model_selection as _sklearn

from pqsvm.model_selection.permutations import permutation_test_score as permutation_test_score
from pqsvm.model_selection.search import GridSearchCV as GridSearchCV
from pqsvm.model_selection.search import RandomizedSearchCV as RandomizedSearchCV
from pqsvm.model_selection.validation import cross_val_predict as cross_val_predict
from pqsvm.model_selection.validation import cross_val_score as cross_val_score
from pqsvm.model_selection.validation import cross_validate as cross_validate
from pqsvm.model_selection.validation import validation_curve as validation_curve

# The halving searches exist only once the user has enabled them.
__all__ = [name for name in _sklearn.__all__ if name in vars(_sklearn)]


def __getattr__(name: str) -> Any:
    if name in _sklearn.__all__:
        return getattr(_sklearn, name)
    raise AttributeError(f"module 'pqsvm.model_selection' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
