"""The benchmark sets: files in a folder, and a few synthetic ones."""

from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import StandardScaler

TWO_CLASS = ("spambase", "magic", "adult", "skin")
MULTICLASS = ("satimage", "letter", "shuttle", "fashion20k")
TEST_ROWS = 5000


class Sample(NamedTuple):
    """`rows=None` is the whole set. Accuracy is then on training rows, and else on other rows."""

    name: str
    rows: int | None = None
    scaled: bool = True
    binary: bool = False  # the commonest class against the rest

    def __str__(self):
        size = "all" if self.rows is None else f"{self.rows:,}"
        return f"{self.name} {size}{'' if self.scaled else ' raw'}"


def _text(folder, copies):
    X, y = load_svmlight_file(Path(folder) / "imdb.svm.gz")
    if copies > 1:
        # Each new document is half of the words of two real ones that share a label.
        generator, parts = np.random.default_rng(0), []
        for _ in range(copies):
            partner = np.empty(len(y), int)
            for label in (-1, 1):
                partner[y == label] = generator.permutation(np.flatnonzero(y == label))
            part = X + X[partner]
            part.data = generator.binomial(part.data.astype(int), 0.5).astype(float)
            part.eliminate_zeros()
            parts.append(part)
        X, y = sparse.vstack(parts, format="csr"), np.tile(y, copies)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X, y


def _synthetic(name, n, generator):
    if name.startswith("wide"):
        X = generator.standard_normal((200, int(name[4:])))
        return X, (X[:, :20].sum(axis=1) > 0).astype(int)
    X = generator.standard_normal((n, 20))
    signal = np.sin(X[:, 0] * 2) + X[:, 1] * X[:, 2] + X[:, 3] + 0.5 * generator.standard_normal(n)
    y = (signal > 0).astype(int)
    if name == "duplicates":
        picks = generator.integers(0, (n - TEST_ROWS) // 10, n)
        X, y = X[picks], y[picks] ^ (generator.random(n) < 0.05)
    elif name == "heavy-tails":
        X = X / np.sqrt(generator.chisquare(2, X.shape) / 2)
    elif name == "one-hot":
        X = np.eye(6)[np.digitize(X, [-1, -0.4, 0, 0.4, 1])].reshape(n, -1)
    elif name == "imbalanced":
        trained = signal[: n - TEST_ROWS]
        y = (signal >= np.sort(trained)[-max(4, len(trained) // 1000)]).astype(int)
    elif name == "100-classes":
        y = np.arange(n) % 100
        X += generator.standard_normal((100, 20))[y]
    return X, y


@lru_cache(maxsize=1)
def load(folder, sample):
    """Return X and y to train on, and X and y to test on."""
    generator, path = np.random.default_rng(0), Path(folder) / f"{sample.name}.npz"
    if sample.name.startswith("imdb"):
        X, y = _text(folder, 10 if sample.name.endswith("x10") else 1)
        X = TfidfTransformer().fit_transform(X) if sample.scaled else X
        return X, y, X[:TEST_ROWS], y[:TEST_ROWS]
    if path.exists():
        with np.load(path) as file:
            X, y = file["X"], file["y"].astype(int)
        order = generator.permutation(len(y))
        X, y = X[order], y[order]
    else:
        X, y = _synthetic(sample.name, (sample.rows or 0) + TEST_ROWS, generator)
    if sample.binary:
        y = (y == np.bincount(y).argmax()).astype(int)
    n = min(sample.rows or len(y), len(y))
    train, test = slice(n), slice(n, n + TEST_ROWS) if n < len(y) else slice(TEST_ROWS)
    X_train, X_test = X[train].astype(np.float64), X[test].astype(np.float64)
    if sample.scaled:
        scaler = StandardScaler().fit(X_train)
        X_train, X_test = scaler.transform(X_train), scaler.transform(X_test)
    return X_train, y[train], X_test, y[test]
