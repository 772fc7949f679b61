"""Every feature on generated inputs, beside scikit-learn or else beside our own plain fit."""

import pickle
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from sklearn import model_selection, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.multiclass import OneVsRestClassifier

import pqsvm
from benchmarks.contenders import fitting, libsvm, predicting
from benchmarks.timing import Contender

KINDS = ("duplicates", "heavy-tails", "one-hot", "imbalanced", "100-classes")
SHARED = {
    "rbf": {},
    "rbf C=100": {"C": 100},
    "linear": {"kernel": "linear"},
    "poly": {"kernel": "poly"},
    "sigmoid": {"kernel": "sigmoid"},
    "balanced": {"class_weight": "balanced"},
}
OURS_ALONE = {
    "linear": [{"p": 1}, {"p": 1.5}, {"p": np.inf}, {"q": 4}, {"loss": "zero_one"}],
    "rbf": [
        {"kernel": "laplacian"},
        {"loss": "squared_hinge"},
        {"q": 2.2},
        {"p": np.inf},
        {"loss": "zero_one"},
        {"multiclass": "dense_random"},
        {"n_landmarks": 200},
    ],
}


def _calling(name, function, *arguments, **named):
    return Contender(name, lambda: lambda: function(*arguments, **named))


def _storing(name, make, data, store):
    def prepare():
        model = make().fit(*data[:2])
        return lambda: store(model)

    return Contender(name, prepare)


def _through_file(model):
    with tempfile.TemporaryDirectory() as folder:
        pqsvm.save(model, Path(folder) / "model")
        return pqsvm.load(Path(folder) / "model")


def _with_peers(data):
    X, y, X_test, y_test = data
    as_sparse = sparse.csr_matrix(X), y, sparse.csr_matrix(X_test), y_test
    fits = {name: (data, pqsvm.SVC, libsvm, own) for name, own in SHARED.items()}
    fits["sparse rbf"] = as_sparse, pqsvm.SVC, libsvm, {}
    for prefix, given in (("", data), ("sparse ", as_sparse)):
        for penalty in ("l2", "l1"):
            case = f"{prefix}LinearSVC {penalty}"
            fits[case] = given, pqsvm.LinearSVC, svm.LinearSVC, {"penalty": penalty}
    for case, (given, ours, peer, own) in fits.items():
        yield (
            case,
            fitting("pqsvm", partial(ours, **own), given),
            fitting("sklearn", partial(peer, **own), given),
        )
    yield (
        "probabilities",
        fitting("pqsvm", partial(pqsvm.SVC, probability=True), data),
        fitting("sklearn", lambda: CalibratedClassifierCV(libsvm(), ensemble=False, cv=2), data),
    )
    yield (
        "ovr",
        fitting("pqsvm", partial(pqsvm.SVC, multiclass="ovr"), data),
        fitting("sklearn", lambda: OneVsRestClassifier(libsvm()), data),
    )
    weights = np.random.default_rng(0).lognormal(size=len(y))
    yield (
        "sample weights",
        _calling("pqsvm", pqsvm.SVC().fit, X, y, weights),
        _calling("sklearn", libsvm().fit, X, y, weights),
    )
    yield (
        "cross_val_score",
        _calling("pqsvm", pqsvm.model_selection.cross_val_score, pqsvm.SVC(), X, y, cv=2),
        _calling("sklearn", model_selection.cross_val_score, libsvm(), X, y, cv=2),
    )
    for case, given, rows in (("predict", data, 1000), ("sparse predict", as_sparse, 1000)):
        measure = partial(predicting, data=given, rows=rows, dtype=np.float64)
        yield case, measure("pqsvm", pqsvm.SVC), measure("sklearn", libsvm)


def _with_plain(data):
    for kernel, variants in OURS_ALONE.items():
        plain = fitting("plain", partial(pqsvm.SVC, kernel=kernel), data)
        for own in variants:
            if kernel == "rbf" and "p" in own and len(data[1]) > 4000:
                continue  # past the limit on kernel features
            ours = fitting("pqsvm", partial(pqsvm.SVC, **{"kernel": kernel} | own), data)
            yield f"{kernel}, {own}", ours, plain
    pickled = _storing("pickle", pqsvm.SVC, data, lambda model: pickle.loads(pickle.dumps(model)))
    yield "save and load", _storing("pqsvm", pqsvm.SVC, data, _through_file), pickled


def survey(sets):
    for sample in sets.samples(KINDS, (200, 2000, 20_000), [False]):
        for table, cases in (("survey", _with_peers), ("plain survey", _with_plain)):
            for case, ours, peer in cases(sets.load(sample)):
                yield table, f"{sample}, {case}", ours, [peer]
