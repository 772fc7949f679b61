"""Figures that are not a race against a peer. Each function prints a Markdown table or a line."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn import svm
from sklearn.model_selection import RepeatedKFold

import pqsvm
from benchmarks.data import Sample


def _seconds(call):
    began = time.perf_counter()
    call()
    return time.perf_counter() - began


def _python(program, **variables):
    result = subprocess.run(
        [sys.executable, "-c", program], env=os.environ | variables, capture_output=True, check=True
    )
    return result.stdout.decode().strip()


def support(load):
    print(
        "| 1,000 rows of | vectors, p = 2 | p = inf | accuracy, p = 2 | p = inf |\n"
        + "| --- " * 5
        + "|"
    )
    for name in ("magic", "spambase", "adult", "satimage"):
        X, y, X_test, y_test = load(Sample(name, 1000))
        models = [pqsvm.SVC(p=p).fit(X, y) for p in (2, np.inf)]
        cells = [len(m.support_) for m in models] + [
            f"{m.score(X_test, y_test):.1%}" for m in models
        ]
        print("|", " | ".join(map(str, [name, *cells])), "|")


def noise(load):
    print(
        "| 2,000 rows of | linear hinge | linear 0/1 | RBF hinge | RBF 0/1 |\n" + "| --- " * 5 + "|"
    )
    for name in ("magic", "spambase", "adult", "skin"):
        X, y, X_test, y_test = load(Sample(name, 2000))
        labels = [y ^ (np.random.default_rng(seed).random(len(y)) < 0.1) for seed in range(3)]
        models = [
            pqsvm.SVC(kernel=k, loss=loss)
            for k in ("linear", "rbf")
            for loss in ("hinge", "zero_one")
        ]
        means = [np.mean([m.fit(X, own).score(X_test, y_test) for own in labels]) for m in models]
        print("|", " | ".join([name, *(f"{mean:.1%}" for mean in means)]), "|")
    X, y, *_ = load(Sample("adult", 20_000))
    for kernel in ("linear", "rbf"):
        fits = [pqsvm.SVC(kernel=kernel, loss=loss).fit for loss in ("hinge", "zero_one")]
        hinge, search = (_seconds(lambda fit=fit: fit(X, y)) for fit in fits)
        print(f"0/1 loss on 20,000 rows of adult, {kernel}: {search / hinge:.0f} hinge fits")


def compiling(load):
    program = (
        "import time; from pqsvm import SVC; began = time.time(); "
        "SVC(kernel='{}').fit([[0.0], [1.0]], [0, 1]); print(f'{{time.time() - began:.2f}}')"
    )
    for kernel in ("linear", "rbf"):
        with tempfile.TemporaryDirectory() as cache:
            first, later = (
                _python(program.format(kernel), NUMBA_CACHE_DIR=cache) for _ in range(2)
            )
        print(f"first {kernel} fit: {first} s with nothing compiled, then {later} s")


def growth(load):
    for kernel, extra in (("linear", {}), ("rbf", {"n_landmarks": 1000, "gamma": 0.05})):
        for n in (10_000, 100_000, 1_000_000):
            X, y, X_test, y_test = load(Sample("smooth", n))
            model = pqsvm.SVC(kernel=kernel, **extra)
            seconds = _seconds(lambda X=X, y=y, model=model: model.fit(X, y))
            print(
                f"{kernel} {extra}, {n:,} rows: {seconds:.3f} s, {model.score(X_test, y_test):.1%}"
            )
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(f"peak memory of the process: {peak / 2**20:.1f} GB")


def dask(load):
    import dask.array as da
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for n in (2000, 2000, 400_000, 4_000_000):
            X = da.random.default_rng(0).standard_normal((n, 20), chunks=(n // 4, 20)).persist()
            y = (X[:, 0] + X[:, 1] * X[:, 2] > 0.3).persist()
            model = pqsvm.SVC(kernel="linear")
            seconds = _seconds(lambda X=X, y=y, model=model: model.fit(X, y))
            steps = model.n_iter_[0]
            print(f"Dask, {n:,} rows in 4 blocks: {steps} steps of {seconds / steps:.2f} s")


def _command(arguments):
    command = [sys.executable, "-m", "pqsvm", *arguments.split()]
    return _seconds(lambda: subprocess.run(command, capture_output=True, check=True))


def reproduce(load):
    """LIBSVM does the first of the 20 repeats, on one core, and is credited with two."""
    ours, theirs = _command("reproduce"), 0.0
    for name in ("glass", "iris", "thyroid", "ecoli"):
        X, y = pqsvm.datasets.load(name, return_X_y=True)
        for train, _ in RepeatedKFold(n_splits=3, n_repeats=1, random_state=0).split(X):
            for label in np.unique(y[train]):
                began = time.perf_counter()
                for C in 2.0 ** np.arange(-2, 11):
                    svm.SVC(kernel="linear", C=C).fit(X[train], y[train] == label)
                theirs += (time.perf_counter() - began) * 20 / 2
    print(
        f"pqsvm reproduce: {ours:.2f} s as a process; LIBSVM {theirs:.0f} s; {theirs / ours:.0f}x"
    )


_SCRIPT = """
import numpy as np, pandas as pd
from sklearn.model_selection import GridSearchCV, ShuffleSplit, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
X = pd.read_csv({path!r})
y, model = X.pop("label"), make_pipeline(StandardScaler(), SVC(cache_size=2000))
gammas = np.array([1 / 16, 1 / 4, 1, 4]) / X.shape[1]
grid = [
    dict(svc__kernel=["linear"], svc__C=[0.01, 0.1, 1, 10, 100]),
    dict(svc__C=[0.1, 1, 10, 100], svc__gamma=gammas),
]
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.2, random_state=0)
search = GridSearchCV(model, grid, cv=ShuffleSplit(1, test_size=0.2, random_state=0), n_jobs=2)
print(search.fit(X_train, y_train).score(X_test, y_test))
search.best_estimator_.fit(X, y)
"""


def commands(load):
    """Whole processes. The tables are in a folder `tables` beside the benchmark sets."""
    tables = Path(load.args[0]).parent / "tables"
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (
            "--help",
            f"fit {tables}/penguins.csv -t species -o {folder}/model",
            f"fit {tables}/hypothyroid.csv -t diagnosis -o {folder}/model",
            "compare glass",
        ):
            print(f"pqsvm {arguments}: {_command(arguments):.2f} s")
        for name in ("letter", "magic"):
            X, y, *_ = load(Sample(name, scaled=False))
            path = f"{folder}/{name}.csv"
            pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False)
            ours = _command(f"fit {path} -t label -o {folder}/model")
            theirs = _seconds(lambda path=path: _python(_SCRIPT.format(path=path)))
            print(
                f"pqsvm fit, {name}: {ours:.1f} s; the script {theirs:.1f} s; {theirs / ours:.1f}x"
            )


STUDIES = {
    study.__name__: study
    for study in (support, noise, compiling, growth, dask, reproduce, commands)
}
