"""Print the table of docs/gpu.md: python -m benchmarks.gpu DATA_FOLDER [WORD ...]"""

import sys
import time
from functools import partial

import joblib
import numpy as np
from sklearn.base import clone

from benchmarks.data import Sample, load
from pqsvm import SVC, SVR
from pqsvm.model_selection import GridSearchCV


def clusters(n, d, n_classes=2):
    """Overlapping clusters in 12 dimensions, spread over d columns with some noise."""
    random = np.random.default_rng(0)
    cluster = random.integers(40, size=n)
    hidden = 1.2 * random.normal(size=(40, 12))[cluster] + random.normal(size=(n, 12))
    X = hidden @ random.normal(size=(12, d)) + random.normal(size=(n, d))
    return X, cluster % n_classes


def cases(folder):
    def real(*sample, **options):
        return lambda: load(folder, Sample(*sample, **options))[:2]

    yield "clusters", SVC(), partial(clusters, 1000, 20)
    for n in (20_000, 200_000):
        for d in (20, 100, 784):
            yield "clusters", SVC(), partial(clusters, n, d)
    yield "clusters, 10 classes", SVC(), partial(clusters, 100_000, 784, 10)
    yield "clusters, polynomial", SVC(kernel="poly"), partial(clusters, 50_000, 100)
    yield "clusters, Laplacian", SVC(kernel="laplacian"), partial(clusters, 50_000, 100)
    yield "clusters, regression", SVR(), partial(clusters, 50_000, 100)
    yield "clusters, probabilities", SVC(probability=True), partial(clusters, 50_000, 100)
    grid = GridSearchCV(SVC(), {"C": [0.3, 1, 3]}, cv=3)
    yield "clusters, 3 C × 3 folds", grid, partial(clusters, 50_000, 100)
    yield "adult", SVC(), real("adult")
    yield "letter, 26 classes", SVC(), real("letter")
    yield "fashion, 10 classes", SVC(), real("fashion20k")
    yield "imdb, sparse", SVC(), real("imdb")


def best_time(call):
    """Of three runs, or of fewer once they have taken two seconds."""
    times = []
    while len(times) < 3 and sum(times) < 2:
        began = time.perf_counter()
        call()
        times.append(time.perf_counter() - began)
    return min(times)


def on_device(model, device):
    name = "estimator__device" if isinstance(model, GridSearchCV) else "device"
    return clone(model).set_params(**{name: device})


def main(folder, *words):
    import cupy

    card = cupy.cuda.runtime.getDeviceProperties(0)["name"].decode()
    print(f"{card}, and {joblib.cpu_count()} threads of the CPU\n")
    print("| data | rows | columns | fit: CPU, s | GPU, s | gain ", end="")
    print("| predict: CPU, s | GPU, s | gain | same labels |\n|" + " --- |" * 10)
    for device in ("cpu", "cuda"):  # loads the libraries and the compiled code
        X, y = clusters(20_000, 100)
        SVC(device=device).fit(X, y).predict(X)
    for name, model, make in cases(folder):
        if words and not any(word in name for word in words):
            continue
        (X, y), models = make(), [on_device(model, device) for device in ("cpu", "cuda")]
        cells = [name, *(f"{size:,}" for size in X.shape)]
        for method, arguments in (("fit", (X, y)), ("predict", (X,))):
            cpu, gpu = (best_time(partial(getattr(own, method), *arguments)) for own in models)
            cells += [f"{cpu:.3g}", f"{gpu:.3g}", f"{cpu / gpu:.1f}×"]
        agreement = np.isclose(*(own.predict(X[:20_000]) for own in models), atol=0.01).mean()
        print("|", " | ".join(cells), f"| {agreement:.2%} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
