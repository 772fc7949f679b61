"""The cases. A suite yields (table, case, ours, peers); `quick` keeps the smaller ones."""

import itertools
from functools import partial

import numpy as np
from sklearn import model_selection, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.kernel_approximation import Nystroem
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import pqsvm
from benchmarks.contenders import by_columns, convex, fitting, libsvm, one_dal, predicting, rehline
from benchmarks.data import MULTICLASS, TWO_CLASS, Sample
from benchmarks.survey import survey
from benchmarks.timing import Contender

DENSE = TWO_CLASS + MULTICLASS
EXPONENTS = (1, 1.5, 3, np.inf)


def _samples(names, sizes, quick, scalings=(False, True), **fields):
    sizes = [size for size in sizes if not quick or (size or np.inf) <= 3000]
    names = [name for name in names if not quick or name != "fashion20k"]
    return [Sample(*values, **fields) for values in itertools.product(names, sizes, scalings)]


def linear(load, quick):
    for sample, C in itertools.product(_samples(DENSE, (300, 3000, None), quick), (1, 100)):
        data, judged = load(sample), {"C": C}
        ours = partial(pqsvm.SVC, kernel="linear", C=C, multiclass="ovr")
        peers = [
            fitting("LIBLINEAR", partial(svm.LinearSVC, loss="hinge", C=C), data, judged),
            fitting("ReHLine", partial(rehline, C, len(set(data[1]))), data, judged),
        ]
        yield "linear fit, p = 2", f"{sample}, C={C}", fitting("pqsvm", ours, data, judged), peers


def _against_convex(table, sample, data, C, p):
    ours = fitting("pqsvm", partial(pqsvm.SVC, kernel="linear", C=C, p=p), data, {"C": C, "p": p})
    solvers = ["CLARABEL", "HIGHS"] if p in (1, np.inf) else ["CLARABEL"]
    return table, f"{sample}, C={C}, p={p}", ours, [convex(s, data, C, p) for s in solvers]


def norms(load, quick):
    # Every set and size meets every exponent; scaling and C take turns.
    turns = itertools.cycle([(True, 1), (False, 100), (False, 1), (True, 100), (True, 1)])
    for sample, p in itertools.product(_samples(DENSE, (3000, None), quick, [True]), EXPONENTS):
        scaled, C = next(turns)
        own = sample._replace(scaled=scaled, binary=True)
        yield _against_convex("linear fit, p = 1, 1.5, 3, inf", own, load(own), C, p)


def wide(load, quick):
    for name, p in itertools.product(["khan", "wide5000", "wide50000"][: 3 - 2 * quick], EXPONENTS):
        sample = Sample(name, binary=True)
        yield _against_convex("wide data, p = 1, 1.5, 3, inf", sample, load(sample), 1, p)


def _linear_svc(table, sample, data, penalty="l2", loss="squared_hinge"):
    judged = {"C": 0.5, "p": np.inf} if penalty == "l1" else {"C": 1}
    judged["squared"] = loss == "squared_hinge"
    ours, peer = (
        fitting(name, partial(module.LinearSVC, penalty, loss), data, judged)
        for name, module in (("pqsvm", pqsvm), ("LIBLINEAR", svm))
    )
    return table, f"{sample}, {penalty} {loss}", ours, [peer]


def linear_svc(load, quick):
    for sample in _samples(DENSE, (300, 3000, None), quick):
        yield _linear_svc("LinearSVC, dense", sample, load(sample))


def text(load, quick):
    settings = [("l2", "squared_hinge"), ("l2", "hinge"), ("l1", "squared_hinge")]
    for sample in _samples(["imdb", "imdb-x10"][: 2 - quick], [None], False):
        for setting in settings[: 3 - quick]:
            yield _linear_svc("LinearSVC, sparse text", sample, load(sample), *setting)


def _kernel_peers(measure, data, **parameters):
    return [
        measure("oneDAL", partial(one_dal, **parameters), data),
        measure("LIBSVM", partial(libsvm, **parameters), data),
    ]


def _kernel_samples(quick):
    return _samples([name for name in DENSE if name != "skin"], (300, 3000, None), quick, [True])


def kernel(load, quick):
    for sample, name, C in itertools.product(_kernel_samples(quick), ("rbf", "poly"), (1, 100)):
        data, parameters = load(sample), {"kernel": name, "C": C}
        peers = _kernel_peers(fitting, data, **parameters)
        peers.insert(0, fitting("oneDAL32", partial(one_dal, **parameters), data, dtype=np.float32))
        ours = fitting("pqsvm", partial(pqsvm.SVC, **parameters), data)
        yield "kernel fit", f"{sample}, {name}, C={C}", ours, peers


def predict(load, quick):
    tables = [
        ("predict a batch, float32", 5000, np.float32),
        ("predict a batch, float64", 5000, np.float64),
        ("predict one row", 1, np.float32),
    ]
    for sample in _kernel_samples(quick):
        # Fitting the peers comes first and is not timed, so the largest sets are cut.
        sample = sample._replace(rows=sample.rows or (5000 if "fashion" in sample.name else 12000))
        for table, rows, dtype in tables:
            measure, data = partial(predicting, rows=rows, dtype=dtype), load(sample)
            yield (
                table,
                str(sample),
                measure("pqsvm", pqsvm.SVC, data),
                _kernel_peers(measure, data),
            )


def codes(load, quick):
    designs = {"satimage": ("ovr", "ordinal", "binary_complete", "ternary_complete")}
    designs["letter"] = ("ovr", "dense_random", "sparse_random")
    for name, own in designs.items():
        sample = Sample(name, 1000 if quick else None)
        for design in own:
            data, ours = load(sample), partial(pqsvm.SVC, multiclass=design)
            firsts = np.unique(data[1], return_index=True)[1]
            code = ours().fit(data[0][firsts], data[1][firsts]).code_matrix_
            peer = by_columns(libsvm(gamma=1 / data[0].shape[1]), code, data)
            yield "codes", f"{sample}, {design}", fitting("pqsvm", ours, data), [peer]


def probability(load, quick):
    names = [name for name in DENSE if name != "shuttle"]
    for sample in _samples(names, (300, 3000), quick, [True]):
        _, _, X_test, y_test = data = load(sample)

        def judge(model, X_test=X_test[:2000], y_test=y_test[:2000]):
            return {
                "log_loss": log_loss(y_test, model.predict_proba(X_test), labels=model.classes_)
            }

        ours = fitting("pqsvm", partial(pqsvm.SVC, probability=True), data)
        peer = fitting("LIBSVM", lambda: CalibratedClassifierCV(libsvm(), ensemble=False), data)
        yield "probabilities", str(sample), ours._replace(judge=judge), [peer._replace(judge=judge)]


def _selection(call, data, piped, **parameters):
    """The same call in our module around our SVC, and in scikit-learn's around its own."""

    def contender(name, module, model, **extra):
        model = make_pipeline(StandardScaler(), model) if piped else model

        def prepare():
            # Starting scikit-learn's worker processes is not timed.
            module.cross_val_score(model, data[0][:60], np.arange(60) % 2, cv=8, **extra)
            return lambda: call(module, model, *data[:2], **extra)

        return Contender(name, prepare, lambda accuracy: {"accuracy": accuracy})

    ours = contender("pqsvm", pqsvm.model_selection, pqsvm.SVC(**parameters))
    return ours, [contender("LIBSVM", model_selection, libsvm(**parameters), n_jobs=2)]


def _search(module, model, X, y, **extra):
    prefix = "svc__" if hasattr(model, "steps") else ""
    grid = {f"{prefix}C": 2.0 ** np.arange(-3, 6)}
    if model.get_params()[f"{prefix}kernel"] == "rbf":
        grid[f"{prefix}gamma"] = np.array([0.25, 1, 4]) / X.shape[1]
    return module.GridSearchCV(model, grid, **extra).fit(X, y).best_score_


def _leave_one_out(module, model, X, y, **extra):
    return module.cross_val_score(model, X, y, cv=model_selection.LeaveOneOut(), **extra).mean()


def selection(load, quick):
    names = ("magic", "spambase", "satimage", "letter")
    for call, table, sizes in (
        (_search, "grid search", (300, 2000, 10_000)),
        (_leave_one_out, "leave-one-out", (300, 2000)),
    ):
        for sample in _samples(names, sizes[: 1 if quick else 3], False, [True]):
            for name, piped in itertools.product(("rbf", "linear"), (False, True)):
                data = load(sample._replace(scaled=not piped))
                pair = _selection(call, data, piped, kernel=name, gamma=1 / data[0].shape[1])
                yield "with a scaler" if piped else table, f"{table}, {sample}, {name}", *pair


def landmarks(load, quick):
    data = load(Sample("smooth", 10_000 if quick else 200_000))
    ours = fitting("pqsvm", partial(pqsvm.SVC, gamma=0.05, n_landmarks=1000), data)
    peer = partial(make_pipeline, Nystroem(gamma=0.05, n_components=1000), svm.LinearSVC())
    yield "landmarks", f"{len(data[1]):,} rows", ours, [fitting("Nystroem", peer, data)]


SUITES = {
    suite.__name__: suite
    for suite in (
        linear,
        norms,
        linear_svc,
        text,
        wide,
        kernel,
        predict,
        codes,
        probability,
        selection,
        survey,
        landmarks,
    )
}
