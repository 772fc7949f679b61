"""The cases for classification. A suite yields (table, case, ours, peers)."""

import itertools
from functools import partial

import numpy as np
from sklearn import model_selection, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

import pqsvm
from benchmarks.contenders import (
    by_columns,
    convex_fits,
    fitting,
    grid_search,
    kernel_fits,
    libsvm,
    one_dal,
    predicting,
    rehline,
    selecting,
)
from benchmarks.data import MULTICLASS, TWO_CLASS, Sample

DENSE = TWO_CLASS + MULTICLASS
FOR_KERNELS = tuple(name for name in DENSE if name != "skin")
EXPONENTS = (1, 1.5, 3, np.inf)
SIZES = (300, 3000, None)
RAW_AND_SCALED = (False, True)


def linear(sets):
    for sample, C in itertools.product(sets.samples(DENSE, SIZES, RAW_AND_SCALED), (1, 100)):
        data, judged = sets.load(sample), {"C": C}
        ours = partial(pqsvm.SVC, kernel="linear", C=C, multiclass="ovr")
        peers = [
            fitting("LIBLINEAR", partial(svm.LinearSVC, loss="hinge", C=C), data, judged),
            fitting("ReHLine", partial(rehline, C, len(set(data[1]))), data, judged),
        ]
        yield "linear fit, p = 2", f"{sample}, C={C}", fitting("pqsvm", ours, data, judged), peers


def norms(sets):
    # Every set and size meets every exponent; scaling and C take turns.
    turns = itertools.cycle([(True, 1), (False, 100), (False, 1), (True, 100), (True, 1)])
    for sample, p in itertools.product(sets.samples(DENSE, (3000, None), binary=True), EXPONENTS):
        scaled, C = next(turns)
        own = sample._replace(scaled=scaled)
        yield "linear fit, other p", f"{own}, C={C}, p={p}", *convex_fits(sets.load(own), C, p)


def wide(sets):
    samples = sets.samples(["khan", "wide5000", "wide50000"], [None], binary=True)
    for sample, p in itertools.product(samples, EXPONENTS):
        yield "wide data, other p", f"{sample}, p={p}", *convex_fits(sets.load(sample), 1, p)


def _linear_svc(table, sample, data, penalty="l2", loss="squared_hinge"):
    judged = {"C": 0.5, "p": np.inf} if penalty == "l1" else {"C": 1}
    judged["squared"] = loss == "squared_hinge"
    ours, peer = (
        fitting(name, partial(module.LinearSVC, penalty, loss), data, judged)
        for name, module in (("pqsvm", pqsvm), ("LIBLINEAR", svm))
    )
    return table, f"{sample}, {penalty} {loss}", ours, [peer]


def linear_svc(sets):
    for sample in sets.samples(DENSE, SIZES, RAW_AND_SCALED):
        yield _linear_svc("LinearSVC, dense", sample, sets.load(sample))


def text(sets):
    settings = [("l2", "squared_hinge"), ("l2", "hinge"), ("l1", "squared_hinge")]
    names = ["imdb", "imdb-x10"] if sets.most_rows == np.inf else ["imdb"]
    for sample, setting in itertools.product(sets.samples(names, [None], RAW_AND_SCALED), settings):
        yield _linear_svc("LinearSVC, sparse text", sample, sets.load(sample), *setting)


def kernel(sets):
    samples = sets.samples(FOR_KERNELS, SIZES)
    for sample, name, C in itertools.product(samples, ("rbf", "poly"), (1, 100)):
        table = "RBF fit" if name == "rbf" else "polynomial fit"
        yield table, f"{sample}, C={C}", *kernel_fits(sets.load(sample), kernel=name, C=C)


def predict(sets):
    tables = [
        ("predict a batch, float32", 5000, np.float32),
        ("predict a batch, float64", 5000, np.float64),
        ("predict one row", 1, np.float32),
    ]
    # Fitting the peers comes first and is not timed, so the largest sets are cut.
    for sample in sets.samples(FOR_KERNELS, (300, 3000, 12_000)):
        for table, rows, dtype in tables:
            measure = partial(predicting, data=sets.load(sample), rows=rows, dtype=dtype)
            peers = [measure("oneDAL", one_dal), measure("LIBSVM", libsvm)]
            yield table, str(sample), measure("pqsvm", pqsvm.SVC), peers


def codes(sets):
    designs = {"satimage": ("ovr", "ordinal", "binary_complete", "ternary_complete")}
    designs["letter"] = ("ovr", "dense_random", "sparse_random")
    for sample in sets.samples(designs, [None]):
        for design in designs[sample.name]:
            data, ours = sets.load(sample), partial(pqsvm.SVC, multiclass=design)
            firsts = np.unique(data[1], return_index=True)[1]
            code = ours().fit(data[0][firsts], data[1][firsts]).code_matrix_
            peer = by_columns(libsvm(gamma=1 / data[0].shape[1]), code, data)
            yield "codes", f"{sample}, {design}", fitting("pqsvm", ours, data), [peer]


def probability(sets):
    for sample in sets.samples([name for name in DENSE if name != "shuttle"], (300, 3000)):
        _, _, X_test, y_test = data = sets.load(sample)

        def judge(model, X_test=X_test[:1000], y_test=y_test[:1000]):
            chances = model.predict_proba(X_test)
            return {"log_loss": log_loss(y_test, chances, labels=model.classes_)}

        ours = fitting("pqsvm", partial(pqsvm.SVC, probability=True), data)
        peer = fitting("LIBSVM", lambda: CalibratedClassifierCV(libsvm(), ensemble=False), data)
        yield "probabilities", str(sample), ours._replace(judge=judge), [peer._replace(judge=judge)]


def _leave_one_out(module, model, X, y, **extra):
    return module.cross_val_score(model, X, y, cv=model_selection.LeaveOneOut(), **extra).mean()


def _selection(sets, call, table, sizes):
    samples = sets.samples(("magic", "spambase", "satimage", "letter"), sizes)
    for sample, name, piped in itertools.product(samples, ("rbf", "linear"), (False, True)):
        data = sets.load(sample._replace(scaled=not piped))
        pair = selecting(call, data, piped, kernel=name, gamma=1 / data[0].shape[1])
        yield f"{table} with a scaler" if piped else table, f"{sample}, {name}", *pair


def grid(sets):
    return _selection(sets, grid_search, "grid search", (300, 2000, 10_000))


def leave_one_out(sets):
    return _selection(sets, _leave_one_out, "leave-one-out", (300, 2000))


def _permutations(module, model, X, y, **extra):
    return module.permutation_test_score(model, X, y, n_permutations=500, **extra)[1].mean()


def permutations(sets):
    X, y, *_ = sets.load(Sample("wide2000"))
    for n in (100, 200):
        given = {"precomputed": X[:n] @ X[:n].T / X.shape[1], "linear": X[:n], "rbf": X[:n]}
        for name, rows in given.items():
            pair = selecting(_permutations, (rows, y[:n]), kernel=name)
            yield "500 permutations", f"{n} × 2,000, {name}", *pair


def landmarks(sets):
    (sample,) = sets.samples(["smooth"], [200_000])
    data = sets.load(sample)
    ours = fitting("pqsvm", partial(pqsvm.SVC, gamma=0.05, n_landmarks=1000), data)
    peer = partial(make_pipeline, Nystroem(gamma=0.05, n_components=1000), svm.LinearSVC())
    yield "1,000 landmarks", str(sample), ours, [fitting("Nystroem", peer, data)]


SUITES = (
    *(linear, norms, linear_svc, text, wide),
    *(kernel, predict, codes, probability, landmarks),
    *(grid, leave_one_out, permutations),
)
