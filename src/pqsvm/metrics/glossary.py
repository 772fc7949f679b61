"""The parameters that the figures and tests share, as numpydoc entries."""

FIGURE = """
y_true : array-like of shape (n_samples,)
    The true label or number of each row.
y_pred : array-like of shape (n_samples,) or (n_repeats, n_samples)
    The predictions. Repeats of a cross-validation are averaged, and do not narrow the interval.
scores : array-like of shape (n_samples,) or (n_samples, n_classes)
    The scores of the positive class, or of each class. They may have a first axis of repeats.
probabilities : array-like of shape (n_samples,) or (n_samples, n_classes)
    The probabilities of the positive class, or of each class. They may have a first axis of
    repeats.
positive : label or None
    The class that counts as positive. Of two classes, None means the later one.
labels : sequence or None
    All the classes, in the order of any columns. None means those that occur.
folds : array-like or None
    The fold that tested each row, for scores from cross-validation.
groups : array-like of shape (n_samples,), or None
    The subject of each row. The interval widens as far as a subject's rows agree.
confidence : float
    The level of the interval.
"""

PAIRS = """
scores_a : array-like
    The first model's score on each fold, row or subject.
scores_b : array-like
    The second model's scores on the same ones.
"""

ESTIMATE = """
Estimate
    The figure and its interval, as `(value, low, high, n)`.
"""

DIFFERENCE = """
Difference
    `(mean, statistic, pvalue)`.
"""
