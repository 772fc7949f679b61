"""The parameters and fitted attributes that several estimators share, as numpydoc entries."""

DATA = """
X : array-like, sparse matrix or Dask collection of shape (n_samples, n_features)
    A row for each case. With `kernel="precomputed"`, a row holds the case's kernel values against
    every training row. Dask input can train only a linear or a landmark model, and gives lazy
    predictions.
y : array-like of shape (n_samples,)
    The target of each row: a label for a classifier, and a number for a regression.
sample_weight : array-like of shape (n_samples,)
    How much each row counts. A weight of k counts a row k times, and zero deletes it.
groups : array-like of shape (n_samples,)
    The subject of each row. A subject's rows stay in one fold when probabilities are calibrated.
"""

COLUMNS = """
n_features_in_ : int
    The number of columns of X.
feature_names_in_ : ndarray of shape (n_features,)
    The names of the columns, if X had names.
"""

MACHINE = """
kernel : {"rbf", "linear", "poly", "sigmoid", "laplacian", "precomputed"} or callable
    The kernel. A function is given two sets of rows of X, and returns a matrix with a value for
    each pair.
degree : int
    The degree of the polynomial kernel.
gamma : {"scale", "auto"} or float
    The kernel's coefficient: the larger, the more closely the model follows single rows. "scale"
    is 1 / (n_features × the variance of X's values), under the sample weights, and "auto" is
    1 / n_features.
coef0 : float
    The constant term of the polynomial and sigmoid kernels.
tol : float
    A kernel fit ends when no margin condition is violated by more than `tol`. A linear fit ends
    at a relative duality gap of `tol` squared.
max_iter : int
    A limit on the solver's steps for each machine, or -1 for none. A fit ends without one too.
fit_intercept : bool
    Whether the model has an intercept, which is never penalised.
n_landmarks : int or None
    Approximate the kernel from this many training rows, drawn with `random_state`. None uses the
    exact kernel.
warm_start : bool
    Start from the last fit's solution, which saves time after a small change of settings.
cache_size : float
    The megabytes of kernel values that a fit may keep.
shrinking : bool
    Accepted for scikit-learn's sake, and without effect. The solvers shrink where it pays.
n_jobs : int or None
    The number of threads. None uses every core, or this process's share inside a joblib worker.
verbose : bool
    Show a progress bar on standard error.
random_state : int, RandomState or None
    The seed of any random choice: landmarks, random codes and the folds that calibrate
    probabilities. None is the same as 0, so a fit is always repeatable.
coef_ : ndarray or sparse matrix of shape (n_machines, n_features)
    The weights of each machine, for the linear kernel only. They are sparse after a sparse fit.
intercept_ : ndarray of shape (n_machines,)
    The constant in each machine's score.
support_ : ndarray of shape (n_vectors,)
    The numbers of the training rows that have a non-zero coefficient.
support_vectors_ : ndarray or sparse matrix of shape (n_vectors, n_features)
    Those rows. It is empty for a precomputed kernel, and for a linear model read from a file.
n_support_ : ndarray of shape (1,)
    The number of support vectors.
dual_coef_ : ndarray or sparse matrix of shape (1, n_vectors)
    The coefficient of each support vector. They are sparse after a sparse fit.
objective_ : ndarray of shape (n_machines,)
    The value of the objective that each machine reached.
duality_gap_ : ndarray of shape (n_machines,)
    A bound on how far each objective lies above its optimum, as a share of the objective.
    It is NaN where the problem is not convex.
n_iter_ : int
    The number of steps that the solver took.
fit_status_ : int
    0 if every machine reached `tol`. Otherwise it is 1, and the fit gave a `ConvergenceWarning`.
shape_fit_ : tuple of int
    The shape of the training data.
model_ : Model
    The fitted model as one immutable value, of which the other attributes are views. Its fields
    may change between releases.
"""

CLASSIFIER = """
C : float
    The cost of a margin violation. A smaller C gives a smoother model. `inf` asks for a hard
    margin, and raises `NotSeparableError` if there is none.
probability : bool
    Add `predict_proba`, calibrated on the scores of five more fits that each hold some rows out.
    It changes no label.
class_weight : dict, "balanced" or None
    A factor on the weight of each class's rows. "balanced" gives every class the same total.
multiclass : str or array-like of shape (n_classes, n_machines)
    Which binary machines are trained: "ovo", "ovr", "ordinal", "binary_complete",
    "ternary_complete", "dense_random", "sparse_random", or your own matrix of -1, 0 and 1. "auto"
    is "ovo", or "ovr" where p ≠ q.
class_order : array-like or None
    The classes from lowest to highest, for "ordinal". None sorts them.
decoding : {"vote", "hamming", "loss"} or None
    How the machines' scores choose a class. None means "vote" for "ovo", the largest score for
    "ovr", and "loss" otherwise.
break_ties : bool
    Whether margins settle tied votes. If False, the first class wins, as in LIBSVM.
decision_function_shape : {"ovr", "ovo"}
    Whether `decision_function` gives a score for each class, or for each binary machine.
classes_ : ndarray of shape (n_classes,)
    The sorted labels. Of two classes, the second is the positive one.
class_weight_ : ndarray of shape (n_classes,)
    The factor that `class_weight` gave each class.
code_matrix_ : ndarray of shape (n_classes, n_machines)
    The side that each class takes in each binary machine: 1, -1, or 0 if it is left out.
exponents_ : ndarray of shape (n_machines, 2)
    The exponent of each side's norm, negative side first.
margins_ : ndarray of shape (n_machines, 2)
    Each side's margin, measured in its own norm. It is infinite where the weights are zero.
bias_shift_ : ndarray of shape (n_machines,)
    How far unequal exponents moved each score. It has been subtracted from `intercept_`.
n_support_ : ndarray of shape (n_classes,)
    The number of support vectors in each class.
dual_coef_ : ndarray or sparse matrix of shape (n_classes - 1, n_vectors)
    The signed coefficients of the support vectors, in scikit-learn's layout. Codes other than
    "ovo" have a row for each machine. They are sparse after a sparse fit.
n_iter_ : ndarray of shape (n_machines,)
    The number of steps that the solver took for each machine.
"""

REGRESSOR = """
C : float
    The cost of each unit of error beyond the tube. A smaller C gives a flatter model.
epsilon : float
    The half-width of the tube within which errors cost nothing, in the units of y.
loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}
    Whether an error costs its excess over `epsilon`, or the square of that.
p : float from 1 to inf
    The norm that measures distances between *inputs*. The *penalty* on the weights is its
    conjugate: `p=inf` is the sparse, ℓ1-penalised model, and `p=1` penalises the largest weight.
tol : float
    A kernel fit ends when no condition is violated by more than `tol` × min(1, the standard
    deviation of y). A linear fit ends at a relative duality gap of `tol` squared.
random_state : int, RandomState or None
    The seed that draws any landmarks. None is the same as 0, so a fit is always repeatable.
"""

LINEAR = """
penalty : {"l2", "l1"}
    The norm of the weights, with either loss. "l1" leaves unused features at exactly zero.
tol : float
    The fit ends at a relative duality gap of `tol` squared.
dual : "auto" or bool
    Accepted for scikit-learn's sake, and without effect. The solver follows from the data.
intercept_scaling : float
    Accepted for scikit-learn's sake, and without effect, since the intercept is not penalised.
coef_ : ndarray of shape (n_machines, n_features)
    The weights. Two classes have one machine, and more have one for each class.
n_iter_ : int
    The most steps that the solver took for any machine.
"""
