"""The parameters and results that searches and cross-validation share, as numpydoc entries."""

FOLDS = """
estimator : estimator
    Any scikit-learn estimator. Work is shared for those of pqsvm, and for a `Pipeline` that ends
    in one.
X : array-like or sparse matrix of shape (n_samples, n_features)
    A row for each case.
y : array-like of shape (n_samples,)
    The target of each row.
groups : array-like of shape (n_samples,)
    The subject of each row. Only a splitter such as `GroupKFold` keeps a subject in one fold.
cv : int, splitter, iterable or None
    The number of folds, a splitter, or pairs of training and test rows. None means five folds,
    which are stratified for a classifier and are not shuffled.
scoring : str, callable or None
    The measure, as a name such as "balanced_accuracy" or as a scorer. None is the estimator's own
    `score`.
n_jobs : int or None
    The number of threads. None leaves it to the estimator, which by default uses every core.
verbose : int
    Above 0, show a progress bar on standard error.
params : dict or None
    Arguments for the estimator's `fit`, such as `sample_weight`.
pre_dispatch : int or str
    How many fits are queued at once, if the job goes to scikit-learn's own loop.
error_score : "raise" or float
    The score of a fit that fails, or "raise" to raise its error.
return_train_score : bool
    Also score each fold's training rows.
"""

SEVERAL_SCORES = """
scoring : str, callable, list, dict or None
    The measure, as a name such as "balanced_accuracy" or as a scorer, or a list or dictionary of
    several. None is the estimator's own `score`.
"""

SEARCH = """
refit : bool, str or callable
    Whether to fit the best setting on all the rows. With several measures, name the one that
    decides. A function is given `cv_results_`, and returns the index of the best setting.
"""

RESULTS = """
cv_results_ : dict of arrays
    The scores and times of every setting, under scikit-learn's keys. Settings that share a fit
    share its time evenly.
best_estimator_ : estimator
    The best setting, fitted on all the rows.
best_score_ : float
    Its mean score over the folds. It was picked for that score, so it flatters the model:
    cross-validate the whole search to estimate how well it does on new rows.
best_params_ : dict
    The best setting.
best_index_ : int
    Its place in `cv_results_`.
scorer_ : callable or dict
    The scorer, or one for each measure.
n_splits_ : int
    The number of folds.
refit_time_ : float
    The seconds that the last fit took.
multimetric_ : bool
    Whether there were several measures.
classes_ : ndarray of shape (n_classes,)
    The labels of a classifier.
"""
