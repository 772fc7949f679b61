"""Figures that are not a race against a peer. Each function prints a Markdown table or a line."""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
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


def support(sets):
    print(
        "| 1,000 rows of | vectors, p = 2 | p = inf | accuracy, p = 2 | p = inf |\n"
        + "| --- " * 5
        + "|"
    )
    for name in ("magic", "spambase", "adult", "satimage"):
        X, y, X_test, y_test = sets.load(Sample(name, 1000))
        models = [pqsvm.SVC(p=p).fit(X, y) for p in (2, np.inf)]
        cells = [len(m.support_) for m in models] + [
            f"{m.score(X_test, y_test):.1%}" for m in models
        ]
        print("|", " | ".join(map(str, [name, *cells])), "|")


def noise(sets):
    print(
        "| 2,000 rows of | linear hinge | linear 0/1 | RBF hinge | RBF 0/1 |\n" + "| --- " * 5 + "|"
    )
    for name in ("magic", "spambase", "adult", "skin"):
        X, y, X_test, y_test = sets.load(Sample(name, 2000))
        labels = [y ^ (np.random.default_rng(seed).random(len(y)) < 0.1) for seed in range(3)]
        models = [
            pqsvm.SVC(kernel=k, loss=loss)
            for k in ("linear", "rbf")
            for loss in ("hinge", "zero_one")
        ]
        means = [np.mean([m.fit(X, own).score(X_test, y_test) for own in labels]) for m in models]
        print("|", " | ".join([name, *(f"{mean:.1%}" for mean in means)]), "|")
    X, y, *_ = sets.load(Sample("adult", 20_000))
    for kernel in ("linear", "rbf"):
        fits = [pqsvm.SVC(kernel=kernel, loss=loss).fit for loss in ("hinge", "zero_one")]
        hinge, search = (_seconds(lambda fit=fit: fit(X, y)) for fit in fits)
        print(f"0/1 loss on 20,000 rows of adult, {kernel}: {search / hinge:.0f} hinge fits")


def building(sets):
    """Time the build of a wheel, and the first fits of a process that uses it."""
    root = Path(__file__).parents[1]
    program = """
import time, pqsvm
X, y = pqsvm.datasets.load_iris(return_X_y=True)
model, times = pqsvm.SVC(kernel={!r}), [time.perf_counter()]
for _ in range(2):
    model.fit(X, y)
    times.append(time.perf_counter())
print(f"{{times[1] - times[0]:.3f}} s, then {{times[2] - times[1]:.3f}} s")
"""
    with tempfile.TemporaryDirectory() as folder:
        # A clone has none of the code that this checkout may have compiled.
        subprocess.run(["git", "clone", "-q", root, f"{folder}/clone"], check=True)
        install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps"]
        install += ["--no-build-isolation", "--target", f"{folder}/site", f"{folder}/clone"]
        variables = {"NUMBA_CACHE_DIR": f"{folder}/cache", "PYTHONPATH": f"{folder}/site"}
        build = partial(subprocess.run, install, env=os.environ | variables, check=True)
        print(f"building and installing: {_seconds(build):.0f} s")
        for kernel in ("linear", "rbf"):
            print(f"first {kernel} fits: {_python(program.format(kernel), **variables)}")


def cores(sets):
    """The serial share is the part of the work that, by Amdahl's law, a second core cannot help."""
    print("| one machine | one core | two cores | gain | serial share |\n" + "| --- " * 5 + "|")
    for kernel, sample in (
        ("rbf", Sample("magic")),
        ("rbf", Sample("adult", 20_000)),
        ("rbf", Sample("fashion20k", binary=True)),
        ("linear", Sample("adult")),
        ("linear", Sample("fashion20k", binary=True)),
        ("linear", Sample("smooth", 500_000)),
    ):
        X, y, *_ = sets.load(sample)
        fits = [partial(pqsvm.SVC(kernel=kernel, n_jobs=n).fit, X, y) for n in (1, 2)]
        one, two = np.min([[_seconds(fit) for fit in fits] for _ in range(2)], axis=0)
        figures = f"{one:.2f} s | {two:.2f} s | {one / two:.2f}× | {2 * two / one - 1:.0%}"
        print(f"| {kernel}, {sample} | {figures} |")


def growth(sets):
    for kernel, extra in (("linear", {}), ("rbf", {"n_landmarks": 1000, "gamma": 0.05})):
        for n in (10_000, 100_000, 1_000_000)[: 3 if kernel == "linear" else 2]:
            X, y, X_test, y_test = sets.load(Sample("smooth", n))
            model = pqsvm.SVC(kernel=kernel, **extra)
            seconds = _seconds(lambda X=X, y=y, model=model: model.fit(X, y))
            print(
                f"{kernel} {extra}, {n:,} rows: {seconds:.3f} s, {model.score(X_test, y_test):.1%}"
            )
    peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0])
    print(f"peak memory of the process: {peak / 2**20:.1f} GB")


def dask(sets):
    import dask.array as da
    from distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        for n in (2000, 2000, 400_000):
            X = da.random.default_rng(0).standard_normal((n, 20), chunks=(n // 4, 20)).persist()
            y = (X[:, 0] + X[:, 1] * X[:, 2] > 0.3).persist()
            model = pqsvm.SVC(kernel="linear")
            seconds = _seconds(lambda X=X, y=y, model=model: model.fit(X, y))
            steps = model.n_iter_[0]
            print(f"Dask, {n:,} rows in 4 blocks: {steps} steps of {seconds / steps:.2f} s")


def _command(arguments):
    command = [sys.executable, "-m", "pqsvm", *arguments.split()]
    return _seconds(lambda: subprocess.run(command, capture_output=True, check=True))


def reproduce(sets):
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


def commands(sets):
    """Whole processes. The tables are in a folder `tables` beside the benchmark sets."""
    tables = Path(sets.folder).parent / "tables"
    with tempfile.TemporaryDirectory() as folder:
        for arguments in (
            "--help",
            f"fit {tables}/penguins.csv -t species -o {folder}/model",
            f"fit {tables}/hypothyroid.csv -t diagnosis -o {folder}/model",
            f"fit concrete -o {folder}/model",
            "compare glass",
        ):
            print(f"pqsvm {arguments}: {_command(arguments):.2f} s")
        for sample in sets.samples(("letter", "magic"), [None], [False]):
            X, y, *_ = sets.load(sample)
            path = f"{folder}/{sample.name}.csv"
            pd.DataFrame(X).add_prefix("x").assign(label=y).to_csv(path, index=False)
            ours = _command(f"fit {path} -t label -o {folder}/model")
            theirs = _seconds(lambda path=path: _python(_SCRIPT.format(path=path)))
            print(f"fit {sample}: {ours:.1f} s; the script {theirs:.1f} s; {theirs / ours:.1f}x")


STUDIES = {
    study.__name__: study
    for study in (support, noise, building, cores, growth, dask, reproduce, commands)
}
